/* Max pooling picks from `values` at the places where x is largest; the forward pass has x for
 * both. Picking and its reverse, spreading, are linear in `values`, and each other's derivative. */
#include "autograd/checks.h"
#include "autograd/ops/window.h"

DEFINE_DEFAULTS(MaxPool2dOptions, taper_max_pool2d_options)

typedef struct {
    Window window;
    bool spreads;
} Pooling;

static const Operation pool_op;

static Tensor *pool(Pooling pooling, const Shape *shape, Tensor *values, Tensor *x) {
    Layout layout = layout_channels_last(shape);
    Tensor *result = tensor_new_strided(pool_op.name, &layout, x->dtype, device_of(x));
    __auto_type kernel = pooling.spreads ? backend_of(x)->max_unpool : backend_of(x)->max_pool;
    if (!result || !kernel(pool_op.name, result, values, x, &pooling.window)) return NULL;
    return RECORD(&pool_op, result, INPUTS(values, x), STATE(pooling));
}

static Tensor *pool_backward(const Backward *b, int input) {
    const Pooling *pooling = b->state;
    return input == 0
               ? pool((Pooling){pooling->window, !pooling->spreads}, b->shape, b->grad, b->input[1])
               : TENSOR_NONE;
}

static const Operation pool_op = {
    "tensor_max_pool2d", "MaxPool2DWithIndicesBackward0", pool_backward, {INPUT(1)}};

Tensor *(tensor_max_pool2d)(Tensor *x, int64_t kernel_size, MaxPool2dOptions options) {
    Pooling pooling = {.spreads = false};
    if (!PRESENT(x) || !check_float(__func__, x) ||
        !window_for_pooling(__func__, &pooling.window, kernel_size, options))
        return NULL;
    TENSOR_SCOPE;
    Tensor *images = as_image_batch(__func__, x);
    if (!images) return NULL;
    Shape shape = images->shape;
    if (!window_fit(__func__, &pooling.window, options.ceil_mode, &shape)) return NULL;
    Tensor *pooled = pool(pooling, &shape, images, images);
    /* The kernel's result is channels-last, but a contiguous input's must allow a view. */
    return escape_image_batch(layout_is_contiguous(&x->layout) ? tensor_contiguous(pooled) : pooled,
                              x);
}
