/* Parts of datasets, and the choice of a validation set. */
#include <inttypes.h>
#include <math.h>

#include <taper/creation.h>

#include "data/dataset.h"
#include "engine/generator.h"
#include "engine/memory.h"
#include "engine/tensor.h"

DEFINE_DEFAULTS(SplitIndicesOptions, taper_split_indices_options)

/* A copy of a vector of integers, as int64 on the CPU. */
static Tensor *copy_integers(const char *name, Tensor *x) {
    if (!PRESENT(x)) return NULL;
    if (x->shape.ndim != 1 || x->dtype == DTYPE_BOOL || dtype_kind(x->dtype) >= KIND_FLOAT)
        return FAIL("the %s must be a vector of integers, but are %s %s", name,
                    dtype_name(x->dtype), SHOW(x->shape));
    return tensor_copy_(tensor_new(__func__, x->shape, DTYPE_I64, DEVICE_CPU), x);
}

/* ---- Subsets ---- */

typedef struct {
    Dataset *source;
    Tensor *indices;
} Subset;

static TensorList get_sample(void *user, int64_t index) {
    const Subset *subset = user;
    return dataset_get(subset->source, ((const int64_t *)data_of(subset->indices))[index]);
}

static TensorList get_samples(void *user, Tensor *indices) {
    const Subset *subset = user;
    return subset->source->get_batch(subset->source->user,
                                     tensor_index(subset->indices, IX(indices)));
}

static void free_subset(void *user) {
    Subset *subset = user;
    dataset_free(subset->source);
    tensor_release(subset->indices);
    free(subset);
}

Dataset *dataset_subset(Dataset *dataset, Tensor *indices) {
    TAKE_BLAME;
    TENSOR_SCOPE;
    if (!PRESENT(dataset) || !(indices = copy_integers("indices", indices))) return NULL;
    int64_t *index = data_of(indices);
    for (int64_t i = 0; i < numel_of(indices); i++) {
        if (index[i] < -dataset->length || index[i] >= dataset->length)
            return FAIL("index %" PRId64 " is out of range for %" PRId64 " samples", index[i],
                        dataset->length);
        if (index[i] < 0) index[i] += dataset->length;
    }
    Subset *subset = memory_allocate(sizeof *subset);
    if (!subset) return NULL;
    references_add(&dataset->references);
    *subset = (Subset){dataset, tensor_keep(indices)};
    Dataset *part = dataset_new(numel_of(indices), get_sample, subset, .destroy = free_subset);
    if (!part) return NULL;
    part->get_batch = dataset->get_batch ? get_samples : NULL;
    part->class_names = dataset->class_names;
    part->class_count = dataset->class_count;
    return part;
}

/* ---- Splitting ---- */

typedef struct {
    int64_t label, rank, index;
} Ticket;

static int by_label_and_rank(const void *left, const void *right) {
    const Ticket *a = left, *b = right;
    return a->label != b->label ? (a->label > b->label) - (a->label < b->label)
                                : (a->rank > b->rank) - (a->rank < b->rank);
}

/* Marks the first of each class's sorted tickets, and returns how many. What rounding takes from
 * one class is made up for by the next ones. */
static int64_t hold_out(const Ticket *tickets, int64_t length, double fraction, bool *is_held) {
    int64_t held = 0, spare = -1;
    for (int64_t start = 0, end = 0; start < length; start = end) {
        while (end < length && tickets[end].label == tickets[start].label) end++;
        int64_t most = min_i64((int64_t)ceil((double)(end - start) * fraction), end - start - 1),
                share = clamp_i64(llround((double)end * fraction) - held, 0, most);
        for (int64_t i = 0; i < share; i++) is_held[tickets[start + i].index] = true;
        held += share;
        if (most > 0) spare = tickets[start].index;
    }
    if (held == 0 && spare >= 0) is_held[spare] = true, held = 1;
    return held;
}

TensorList(dataset_split_indices)(int64_t length, double fraction, SplitIndicesOptions options) {
    TAKE_BLAME;
    TENSOR_SCOPE;
    if (length < 0)
        return error_raise(__func__, "the length %" PRId64 " is negative", length), LIST_FAILED;
    if (!(fraction >= 0 && fraction < 1))
        return error_raise(__func__, "the fraction must be at least 0 and under 1"), LIST_FAILED;
    Tensor *labels = options.labels == TENSOR_NONE ? tensor_zeros(SHAPE(length), .dtype = DTYPE_I64)
                                                   : copy_integers("labels", options.labels);
    if (!labels) return LIST_FAILED;
    if (numel_of(labels) != length)
        return error_raise(__func__, "there are %" PRId64 " labels for %" PRId64 " samples",
                           numel_of(labels), length),
               LIST_FAILED;

    Generator generator = GENERATOR_INITIALIZER;
    generator_manual_seed(&generator, options.seed);
    Tensor *ranks = tensor_randperm(length, .generator = &generator);
    Ticket *tickets = ranks ? scope_allocate(length, sizeof *tickets) : NULL;
    bool *is_held = tickets ? scope_allocate(length, sizeof *is_held) : NULL;
    if (!is_held) return LIST_FAILED;
    const int64_t *label = data_of(labels), *rank = data_of(ranks);
    for (int64_t i = 0; i < length; i++) tickets[i] = (Ticket){label[i], rank[i], i};
    qsort(tickets, length, sizeof *tickets, by_label_and_rank);
    int64_t held = hold_out(tickets, length, fraction, is_held);

    Tensor *train = tensor_new(__func__, SHAPE(length - held), DTYPE_I64, DEVICE_CPU),
           *val = train ? tensor_new(__func__, SHAPE(held), DTYPE_I64, DEVICE_CPU) : NULL;
    if (!val) return LIST_FAILED;
    int64_t *next[2] = {data_of(train), data_of(val)};
    for (int64_t i = 0; i < length; i++) *next[is_held[i]]++ = i;
    return tensor_list_escape(TENSORS(train, val));
}
