#include "distributed/buckets.h"

#include <math.h>

#include "autograd/tape.h"
#include "engine/compute.h"

/* The first is small, so that sending starts early in backward. */
#define FIRST_BUCKET_BYTES 0x1p20

static DType dtype_to_sum(const Tensor *parameter) { return dtype_for_compute(parameter->dtype); }

/* Each place starts on a cache line. */
static int64_t room_for(const Tensor *parameter) {
    return round_up(numel_of(parameter), CACHE_LINE / dtype_size(dtype_to_sum(parameter)));
}

bool buckets_fit(const Buckets *buckets, TensorList parameters) {
    int count = 0;
    for (int i = parameters.count - 1; i >= 0; i--) {
        const Tensor *x = parameters.items[i];
        if (!requires_grad(x)) continue;
        if (count == buckets->place_count) return false;
        const Place *place = &buckets->places[count++];
        if (place->parameter != x || place->sum->dtype != dtype_to_sum(x) ||
            !device_equal(device_of(place->sum), device_of(x)))
            return false;
    }
    return count == buckets->place_count;
}

/* Makes the next bucket, for the places from `first` on that it has room for. Returns their end, or
 * -1 on failure. */
static int add_bucket(const char *caller, Buckets *buckets, int first, double most_bytes) {
    Place *places = buckets->places;
    DType dtype = dtype_to_sum(places[first].parameter);
    int64_t length = 0;
    int end = first;
    do length += room_for(places[end++].parameter);
    while (end < buckets->place_count && dtype_to_sum(places[end].parameter) == dtype &&
           (double)(length * dtype_size(dtype)) < most_bytes);

    TENSOR_SCOPE;
    Bucket *bucket = &buckets->items[buckets->count++];
    Tensor *sums = tensor_new(caller, SHAPE(length), dtype, device_of(places[first].parameter));
    if (!tensor_assign(&bucket->sums, compute_fill(caller, sums, scalar_int(0)))) return -1;
    int64_t offset = 0;
    for (Place *place = places + first; place < places + end; place++) {
        Layout layout = layout_dense(&place->parameter->layout);
        layout.offset = offset;
        offset += room_for(place->parameter);
        place->bucket = bucket;
        if (!(place->sum = tensor_alias_kept(sums, &layout))) return -1;
    }
    return end;
}

bool buckets_plan(const char *caller, Buckets *buckets, TensorList parameters, double most_bytes) {
    buckets_free(buckets);
    buckets->items = memory_zeroed(parameters.count + 1, sizeof(Bucket));
    buckets->places = memory_zeroed(parameters.count + 1, sizeof(Place));
    if (!buckets->items || !buckets->places) return false;
    for (int i = parameters.count - 1; i >= 0; i--)
        if (requires_grad(parameters.items[i]))
            buckets->places[buckets->place_count++].parameter = parameters.items[i];
    for (int first = 0; first < buckets->place_count;) {
        first = add_bucket(caller, buckets, first,
                           first == 0 ? fmin(most_bytes, FIRST_BUCKET_BYTES) : most_bytes);
        if (first < 0) return buckets_free(buckets), false;
    }
    return true;
}

void buckets_free(Buckets *buckets) {
    for (int i = 0; i < buckets->place_count; i++) tensor_release(buckets->places[i].sum);
    for (int i = 0; i < buckets->count; i++) tensor_release(buckets->items[i].sums);
    free(buckets->places);
    free(buckets->items);
    *buckets = (Buckets){0};
}
