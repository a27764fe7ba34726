/* The layers that slide a window over images: convolution and pooling. */
#include <taper/convolution.h>

#include "autograd/ops/window.h"
#include "engine/text.h"
#include "nn/weights.h"

DEFINE_DEFAULTS(Conv2dOptions, taper_conv2d_options)

/* "name=(2, 3)", or with `as_number` "name=2". */
static void write_pair(Text *text, const char *name, const int64_t pair[2], bool as_number) {
    if (as_number) text_append(text, "%s=%" PRId64, name, pair[0]);
    else text_append(text, "%s=(%" PRId64 ", %" PRId64 ")", name, pair[0], pair[1]);
}

static Module *finish_with_repr(Module *self, Text *text) {
    self->extra_repr = text_take(text);
    return module_finish(self);
}

/* ---- Conv2d ---- */

typedef struct {
    Weights weights;
    Window window;
    int64_t groups;
} Conv2d;

static Tensor *conv2d_forward_with(Module *self, Tensor *x, Activation activation) {
    const Conv2d *conv = module_state(self);
    const Window *w = &conv->window;
    return tensor_conv2d(
        x, conv->weights.weight, .bias = conv->weights.bias, .groups = conv->groups,
        .activation = activation, .stride_hw = shape_from(w->stride, 2),
        .padding_hw = shape_from(w->padding, 2), .dilation_hw = shape_from(w->dilation, 2));
}

static Tensor *conv2d_forward(Module *self, Tensor *x) {
    return conv2d_forward_with(self, x, ACTIVATION_NONE);
}

Module *(nn_conv2d)(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
                    Conv2dOptions options) {
    Window w;
    if (!window_init(__func__, &w, (WindowOption){kernel_size, options.kernel_hw},
                     (WindowOption){options.stride, options.stride_hw},
                     (WindowOption){options.padding, options.padding_hw},
                     (WindowOption){options.dilation, options.dilation_hw}))
        return NULL;
    if (options.groups < 1 || in_channels % options.groups != 0 ||
        out_channels % options.groups != 0)
        return FAIL("%" PRId64 " and %" PRId64 " channels cannot be split into %" PRId64 " groups",
                    in_channels, out_channels, options.groups);
    Module *self = module_new("Conv2d", conv2d_forward, sizeof(Conv2d));
    if (!self) return NULL;
    self->forward_with = conv2d_forward_with;
    Shape shape = SHAPE(out_channels, in_channels / options.groups, w.size[0], w.size[1]);
    *(Conv2d *)module_state(self) =
        (Conv2d){add_weights(__func__, self, shape, options.bias), w, options.groups};

    Text text = {0};
    text_append(&text, "%" PRId64 ", %" PRId64, in_channels, out_channels);
    write_pair(&text, ", kernel_size", w.size, false);
    write_pair(&text, ", stride", w.stride, false);
    if (w.padding[0] || w.padding[1]) write_pair(&text, ", padding", w.padding, false);
    if (w.dilation[0] > 1 || w.dilation[1] > 1) write_pair(&text, ", dilation", w.dilation, false);
    if (options.groups > 1) text_append(&text, ", groups=%" PRId64, options.groups);
    if (!options.bias) text_append(&text, ", bias=False");
    return finish_with_repr(self, &text);
}

/* ---- MaxPool2d ---- */

typedef struct {
    int64_t kernel_size;
    MaxPool2dOptions options;
} MaxPool2d;

static Tensor *max_pool2d_forward(Module *self, Tensor *x) {
    const MaxPool2d *pool = module_state(self);
    return (tensor_max_pool2d)(x, pool->kernel_size, pool->options);
}

Module *(nn_max_pool2d)(int64_t kernel_size, MaxPool2dOptions options) {
    Window w;
    if (!window_for_pooling(__func__, &w, kernel_size, options)) return NULL;
    Module *self = module_new("MaxPool2d", max_pool2d_forward, sizeof(MaxPool2d));
    if (!self) return NULL;
    *(MaxPool2d *)module_state(self) = (MaxPool2d){kernel_size, options};

    Text text = {0};
    write_pair(&text, "kernel_size", w.size, w.size[0] == w.size[1]);
    write_pair(&text, ", stride", w.stride, w.stride[0] == w.stride[1]);
    write_pair(&text, ", padding", w.padding, w.padding[0] == w.padding[1]);
    write_pair(&text, ", dilation", w.dilation, w.dilation[0] == w.dilation[1]);
    text_append(&text, ", ceil_mode=%s", options.ceil_mode ? "True" : "False");
    return finish_with_repr(self, &text);
}
