/* Elementwise functions of one tensor: each beside its derivative. */
#include "autograd/ops/pointwise.h"

/* Defines tensor_<name> from its formula, its type rule, what its derivative reads, and that
 * derivative as an expression in x, y = name(x) and the gradient of y. */
#define DEFINE_UNARY(name, grad_fn, formula, types, reads, derivative)                             \
    static Tensor *name##_backward(const Backward *b, int input) {                                 \
        Tensor *grad = b->grad, *x = b->input[input], *y = b->output;                              \
        (void)grad, (void)x, (void)y;                                                              \
        return derivative;                                                                         \
    }                                                                                              \
    static const Pointwise name##_op = {                                                           \
        {"tensor_" #name, grad_fn, name##_backward, {reads}}, formula, types};                     \
    Tensor *tensor_##name(Tensor *x) { return unary(&name##_op, x); }

/* clang-format off */
DEFINE_UNARY(neg,  "NegBackward0",  MAP_NEG,  TYPES_NUMERIC, 0,        tensor_neg(grad))
DEFINE_UNARY(abs,  "AbsBackward0",  MAP_ABS,  TYPES_NUMERIC, INPUT(0), tensor_mul(grad, tensor_sign(x)))
DEFINE_UNARY(sign, "SignBackward0", MAP_SIGN, TYPES_PROMOTE, 0,        TENSOR_NONE)
DEFINE_UNARY(exp,  "ExpBackward0",  MAP_EXP,  TYPES_FLOAT,   OUTPUT,   tensor_mul(grad, y))
DEFINE_UNARY(log,  "LogBackward0",  MAP_LOG,  TYPES_FLOAT,   INPUT(0), tensor_div(grad, x))
DEFINE_UNARY(sqrt, "SqrtBackward0", MAP_SQRT, TYPES_FLOAT,   OUTPUT,   tensor_div(grad, tensor_mul(y, 2)))
/* clang-format on */
