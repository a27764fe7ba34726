#include "autograd/ops/window.h"

#include "autograd/ops/internal.h"

static bool read_pair(const char *caller, const char *name, int64_t pair[2], WindowOption option,
                      int64_t lowest) {
    if (option.per_axis.ndim != 0 && option.per_axis.ndim != 2)
        return FAIL_IN(caller, ".%s_hw needs a height and a width, but is %s", name,
                       SHOW(option.per_axis));
    for (int axis = 0; axis < 2; axis++) {
        pair[axis] = option.per_axis.ndim ? option.per_axis.size[axis] : option.both;
        if (pair[axis] < lowest || pair[axis] > UINT16_MAX)
            return FAIL_IN(caller, "the %s must be from %" PRId64 " to %d, but is %" PRId64, name,
                           lowest, UINT16_MAX, pair[axis]);
    }
    return true;
}

bool window_init(const char *caller, Window *window, WindowOption size, WindowOption stride,
                 WindowOption padding, WindowOption dilation) {
    return read_pair(caller, "kernel", window->size, size, 1) &&
           read_pair(caller, "stride", window->stride, stride, 1) &&
           read_pair(caller, "padding", window->padding, padding, 0) &&
           read_pair(caller, "dilation", window->dilation, dilation, 1);
}

bool window_for_pooling(const char *caller, Window *window, int64_t kernel_size,
                        MaxPool2dOptions options) {
    WindowOption size = {kernel_size, options.kernel_hw},
                 stride = {options.stride, options.stride_hw};
    if (options.stride == -1 && options.stride_hw.ndim == 0) stride = size;
    if (!window_init(caller, window, size, stride,
                     (WindowOption){options.padding, options.padding_hw},
                     (WindowOption){options.dilation, options.dilation_hw}))
        return false;
    if (window->padding[0] <= window->size[0] / 2 && window->padding[1] <= window->size[1] / 2)
        return true;
    return FAIL_IN(caller, "the padding %s is more than half of the kernel %s",
                   SHOW(shape_from(window->padding, 2)), SHOW(shape_from(window->size, 2)));
}

bool window_fit(const char *caller, const Window *w, bool ceil_mode, Shape *images) {
    Shape input = *images;
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = input.size[2 + axis], reach = (w->size[axis] - 1) * w->dilation[axis] + 1;
        int64_t room = size + 2 * w->padding[axis] - reach + (ceil_mode ? w->stride[axis] - 1 : 0);
        if (room < 0 || size == 0)
            return FAIL_IN(caller,
                           "the input %s is too small for a kernel that spans %" PRId64
                           " with a padding of %" PRId64,
                           SHOW(input), reach, w->padding[axis]);
        int64_t count = room / w->stride[axis] + 1;
        if (ceil_mode && (count - 1) * w->stride[axis] >= size + w->padding[axis])
            count--; /* It would start in the padding. */
        images->size[2 + axis] = count;
    }
    return shape_check(caller, images);
}

Tensor *as_image_batch(const char *caller, Tensor *x) {
    if (x->shape.ndim == 4) return x;
    if (x->shape.ndim == 3) return tensor_unsqueeze(x, 0);
    return FAIL_IN(caller, "expected images [N, C, H, W] or one image [C, H, W], but got %s",
                   SHOW(x->shape));
}

Tensor *escape_image_batch(Tensor *result, const Tensor *input) {
    if (!result || input->shape.ndim == 4) return tensor_escape(result);
    return tensor_escape(relayout_result(result, layout_select(&result->layout, 0, 0)));
}
