#include "autograd/view_gradient.h"

#include "autograd/tape.h"

Region region_of(const Tensor *view, const Tensor *base) {
    Region region = {view->layout, base->layout};
    region.view.offset -= base->offset;
    region.base.offset = 0;
    return region;
}

/* `value` in new memory with the strides of the base, where the region means the same elements. */
static Tensor *laid_out_as_base(const Region *region, const Tensor *like, Tensor *value) {
    if (layout_repeats(&region->base))
        return FAIL_IN("tensor_backward", "a view of a tensor with overlapping memory was changed "
                                          "in place; clone that tensor first");
    return tensor_copy_(
        tensor_new_strided("tensor_backward", &region->base, like->dtype, device_of(like)), value);
}

static Tensor *view_of_region(Tensor *x, Region region) {
    return x ? RECORD_VIEW(&region_view, &region.view, INPUTS(x), STATE(region)) : NULL;
}

static Tensor *region_view_backward(const Backward *b, int input) {
    (void)input;
    Region region = *(const Region *)b->state;
    Tensor *grad = b->grad;
    for (int d = 0; d < region.view.shape.ndim; d++) {
        if (region.view.stride[d] != 0 || region.view.shape.size[d] == 1) continue;
        grad = tensor_sum(grad, .dim = d, .keepdim = true); /* The view was expanded. */
        region.view.shape.size[d] = 1;
    }
    Tensor *whole = laid_out_as_base(&region, b->grad, tensor_wrap_int(0));
    if (numel_of(b->grad) == 0) return whole;
    return tensor_copy_(view_of_region(whole, region), grad) ? whole : NULL;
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
