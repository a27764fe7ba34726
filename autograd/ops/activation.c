/* ReLU and dropout. */
#include <taper/activations.h>
#include <taper/layers.h>

#include "autograd/ops/activation.h"

#include "autograd/ops/pointwise.h"

/* ---- relu ---- */

/* gate(x, y) is x where y is positive, and 0 elsewhere. It is its own derivative. */
static const Pointwise gate_op;

static Tensor *gate_backward(const Backward *b, int input) {
    return input == 0 ? binary(&gate_op, b->grad, b->input[1], TENSOR_NONE) : TENSOR_NONE;
}

static const Pointwise gate_op = {
    {"tensor_relu", "ThresholdBackwardBackward0", gate_backward, {INPUT(1)}},
    MAP_RELU_BACKWARD,
    TYPES_FLOAT};

static Tensor *relu_backward(const Backward *b, int input) {
    (void)input;
    return binary(&gate_op, b->grad, b->output, TENSOR_NONE);
}

static const Pointwise relu_op = {
    {"tensor_relu", "ReluBackward0", relu_backward, {OUTPUT}}, MAP_RELU, TYPES_NUMERIC};

Tensor *tensor_relu(Tensor *x) { return unary(&relu_op, x); }

Tensor *tensor_relu_(Tensor *x) { return WRITE_IN_PLACE(&relu_op, x); }

bool check_activation(const char *caller, Activation activation) {
    if (activation == ACTIVATION_NONE || activation == ACTIVATION_RELU) return true;
    return FAIL_IN(caller, "%d is not an activation", (int)activation);
}

Tensor *record_activation(Tensor *result, Activation activation) {
    return activation == ACTIVATION_RELU ? RECORD(&relu_op.operation, result, INPUTS(result))
                                         : result;
}

/* ---- dropout ---- */

DEFINE_DEFAULTS(DropoutOptions, taper_dropout_options)

Tensor *(tensor_dropout)(Tensor *x, double p, DropoutOptions options) {
    if (!PRESENT(x)) return NULL;
    if (!(p >= 0 && p <= 1)) return FAIL("the probability must be from 0 to 1, but is %g", p);
    if (!options.training || p == 0) return scope_hold(x);
    if (!check_float(__func__, x)) return NULL;

    TENSOR_SCOPE;
    Layout layout = layout_dense(&x->layout);
    Tensor *mask = tensor_new_strided(__func__, &layout, x->dtype, device_of(x));
    if (!mask || !backend_of(mask)->random(__func__, mask, &(Distribution){RANDOM_DROPOUT, .p = p},
                                           options.generator))
        return NULL;
    return tensor_escape(tensor_mul(x, mask));
}
