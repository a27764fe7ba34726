/* Convolution. Its three passes each compute one of input, weight and output from the other two,
 * and are linear in both. So the derivative of any pass is another pass, to any order. */
#include <taper/convolution.h>

#include "autograd/checks.h"
#include "autograd/ops/activation.h"
#include "autograd/ops/window.h"

DEFINE_DEFAULTS(TensorConv2dOptions, taper_tensor_conv2d_options)

enum { CONV_BIAS = CONV_OUTPUT + 1 };

typedef struct {
    ConvRole result;
    Window window;
    int64_t groups;
} Geometry;

static const Operation conv_op;

/* `operands` are in the order of ConvRole, with TENSOR_NONE for the result, and then the bias. */
static Tensor *convolve(Geometry geometry, const Shape *shape, Tensor *operands[4],
                        Activation activation) {
    const Tensor *like = operands[geometry.result == CONV_INPUT ? CONV_WEIGHT : CONV_INPUT];
    Layout layout =
        geometry.result == CONV_WEIGHT ? layout_contiguous(shape) : layout_channels_last(shape);
    Tensor *result = tensor_new_strided(conv_op.name, &layout, like->dtype, device_of(like));
    if (!result) return NULL;

    const Tensor *bias = operands[CONV_BIAS] == TENSOR_NONE ? NULL : operands[CONV_BIAS];
    Convolution conv = {geometry.result,
                        {operands[0], operands[1], operands[2]},
                        bias,
                        geometry.window,
                        geometry.groups,
                        activation};
    conv.tensors[geometry.result] = result;
    if (!backend_of(result)->convolution(conv_op.name, &conv)) return NULL;
    return record_activation(RECORD(&conv_op, result, operands, 4, STATE(geometry)), activation);
}

static Tensor *conv_backward(const Backward *b, int input) {
    if (input == CONV_BIAS) return tensor_sum(b->grad, .dims = DIMS(0, 2, 3));
    Geometry geometry = *(const Geometry *)b->state;
    Tensor *operands[] = {b->input[0], b->input[1], b->input[2], TENSOR_NONE};
    operands[geometry.result] = b->grad;
    operands[input] = TENSOR_NONE;
    geometry.result = (ConvRole)input;
    return convolve(geometry, b->shape, operands, ACTIVATION_NONE);
}

static const Operation conv_op = {"tensor_conv2d",
                                  "ConvolutionBackward0",
                                  conv_backward,
                                  {INPUT(1) | INPUT(2), INPUT(0) | INPUT(2), INPUT(0) | INPUT(1)}};

static bool check_channels(const char *caller, const Tensor *x, const Tensor *weight,
                           int64_t groups) {
    int64_t channels = x->shape.size[1];
    if (groups < 1 || weight->shape.size[0] % groups != 0)
        return FAIL_IN(caller, "the weight %s cannot be split into %" PRId64 " groups",
                       SHOW(weight->shape), groups);
    if (channels % groups == 0 && channels / groups == weight->shape.size[1]) return true;
    return FAIL_IN(caller,
                   "the input %s has %" PRId64
                   " channels, but the weight %s with .groups = %" PRId64 " needs %.0f",
                   SHOW(x->shape), channels, SHOW(weight->shape), groups,
                   (double)weight->shape.size[1] * (double)groups);
}

Tensor *(tensor_conv2d)(Tensor *x, Tensor *weight, TensorConv2dOptions options) {
    CAST_INPUTS(CAST_LOW, &x, &weight, &options.bias);
    if (!PRESENT(x, weight) || !check_activation(__func__, options.activation)) return NULL;
    if (weight->shape.ndim != 4)
        return FAIL("expected a weight [out, in / groups, kH, kW], but got %s",
                    SHOW(weight->shape));
    if (!check_alike(__func__, "the input", x, "the weight", weight) || !check_float(__func__, x) ||
        !check_bias(__func__, weight, options.bias))
        return NULL;
    Geometry geometry = {CONV_OUTPUT, .groups = options.groups};
    if (!window_init(__func__, &geometry.window,
                     (WindowOption){0, shape_slice(&weight->shape, 2, 4)},
                     (WindowOption){options.stride, options.stride_hw},
                     (WindowOption){options.padding, options.padding_hw},
                     (WindowOption){options.dilation, options.dilation_hw}))
        return NULL;

    TENSOR_SCOPE;
    Tensor *images = as_image_batch(__func__, x);
    if (!images || !check_channels(__func__, images, weight, options.groups)) return NULL;
    Shape shape = images->shape;
    if (!window_fit(__func__, &geometry.window, false, &shape)) return NULL;
    shape.size[1] = weight->shape.size[0];
    if (!shape_check(__func__, &shape)) return NULL;
    return escape_image_batch(convolve(geometry, &shape,
                                       (Tensor *[]){images, weight, TENSOR_NONE, options.bias},
                                       options.activation),
                              x);
}
