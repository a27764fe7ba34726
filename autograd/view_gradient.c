#include "autograd/view_gradient.h"

#include "autograd/tape.h"

Region region_of(const Tensor *view, const Tensor *base) {
    Region region = {view->layout, base->layout, view->dtype, base->dtype};
    /* Real numbers that start at an odd place keep that, so that pairs of them stay aligned. */
    region.base.offset %= max_i64(dtype_size(view->dtype) / dtype_size(base->dtype), 1);
    region.view.offset -=
        (base->offset - region.base.offset) * dtype_size(base->dtype) / dtype_size(view->dtype);
    return region;
}

/* `value`, or zeros, in new memory with the strides of the base, where the region means the same
 * elements. */
static Tensor *laid_out_as_base(const Region *region, const Tensor *like, Tensor *value) {
    if (layout_may_overlap(&region->base))
        return FAIL_IN("tensor_backward",
                       "a strided or overwritten view of a tensor with overlapping memory has no "
                       "gradient; clone that tensor first");
    Tensor *memory =
        tensor_new("tensor_backward", SHAPE(region->base.offset + layout_span(&region->base)),
                   region->base_dtype, device_of(like));
    memory = compute_fill("tensor_backward", memory, scalar_int(0)); /* The gaps too. */
    Tensor *whole = memory ? tensor_alias(memory, &region->base) : NULL;
    return value == TENSOR_NONE ? whole : tensor_copy_(whole, value);
}

static Tensor *view_of_region(Tensor *x, Region region) {
    if (!x) return NULL;
    return record_view_as(&region_view, &region.view, region.view_dtype,
                          &(Call){INPUTS(x), STATE(region)});
}

/* Adds each element of `grad` at its place in memory, which it may share with others. */
static Tensor *add_by_place(Tensor *whole, Region region, Tensor *grad) {
    int64_t span = layout_span(&region.view);
    Tensor *counting = tensor_arange(0, span, 1, .device = device_of(grad));
    Layout places = region.view;
    places.offset = 0;
    region.view = (Layout){SHAPE(span), {1}, region.view.offset};
    return counting ? tensor_index_add_(view_of_region(whole, region), 0,
                                        tensor_flatten(tensor_alias(counting, &places)),
                                        tensor_flatten(grad))
                    : NULL;
}

static Tensor *region_view_backward(const Backward *b, int input) {
    (void)input;
    Region region = *(const Region *)b->state;
    Tensor *whole = laid_out_as_base(&region, b->grad, TENSOR_NONE);
    if (numel_of(b->grad) == 0) return whole;
    Tensor *written = layout_may_overlap(&region.view)
                          ? add_by_place(whole, region, b->grad)
                          : tensor_copy_(view_of_region(whole, region), b->grad);
    return written ? whole : NULL;
}

const Operation region_view = {"a view", "AsStridedBackward0", .derivative = region_view_backward};

static Tensor *region_replace_backward(const Backward *b, int input) {
    const Region *region = b->state;
    Tensor *whole = laid_out_as_base(region, b->grad, b->grad),
           *part = view_of_region(whole, *region);
    if (input == 1) return part;
    return tensor_copy_(part, 0) ? whole : NULL;
}

const Operation region_replace = {"a write to a view", "CopySlices",
                                  .derivative = region_replace_backward};
