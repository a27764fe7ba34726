/* Max pooling and its reverse. */
#include "cuda/kernels/pooling.h"

#include "cuda/cuda.h"

static const Tensor *channels_last(const char *caller, const Tensor *x, const Tensor *model) {
    Layout layout = layout_channels_last(&x->shape);
    return conformed(caller, x, &layout, model->dtype, device_of(model));
}

static bool run_pooling(const char *caller, Tensor *out, const Tensor *values, const Tensor *x,
                        const Window *window, bool reverse) {
    if (numel_of(out) == 0) return true;
    TENSOR_SCOPE;
    const Queue *queue = queue_for(caller, device_of(out));
    const Tensor *image = queue ? channels_last(caller, x, out) : NULL;
    if (!image || !(values = values == x ? image : channels_last(caller, values, out)))
        return false;

    const Shape *pooled = reverse ? &values->shape : &out->shape;
    Pooling pooling = {.out = data_of(out),
                       .values = data_of(values),
                       .x = data_of(image),
                       .dtype = out->dtype,
                       .images = x->shape.size[0],
                       .channels = x->shape.size[1]};
    for (int d = 0; d < 2; d++)
        pooling.axis[d] =
            (PoolingAxis){x->shape.size[2 + d], pooled->size[2 + d], window->size[d],
                          window->stride[d],    window->padding[d],  window->dilation[d]};
    if (!reverse) return succeeded(caller, launch_max_pool(queue, &pooling));
    Tensor *winners = tensor_new(caller, *pooled, DTYPE_U32, device_of(out));
    return winners && succeeded(caller, launch_max_unpool(queue, &pooling, data_of(winners)));
}

bool cuda_max_pool(const char *caller, Tensor *out, const Tensor *values, const Tensor *x,
                   const Window *window) {
    return run_pooling(caller, out, values, x, window, false);
}

bool cuda_max_unpool(const char *caller, Tensor *out, const Tensor *values, const Tensor *x,
                     const Window *window) {
    return run_pooling(caller, out, values, x, window, true);
}
