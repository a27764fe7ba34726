/* The op table: layers and losses. */
#include "tests/op_table.h"

static Tensor *same_dropout(Tensor *x) {
    taper_manual_seed(1);
    return tensor_dropout(tensor_contiguous(x), 0.25);
}

/* clang-format off */

POINTWISE(tensor_relu, tensor_relu(x[0]), fmax(a, 0), NUMBERS, UNARY, NULL)
POINTWISE(tensor_relu_, tensor_relu_(COPY), fmax(a, 0), NUMBERS, UNARY, NULL)

/* ---- Linear layers ---- */
OP(tensor_linear, tensor_linear(x[0], x[1]), ANY_NUMBER, "3 2x3; 0x3 2x3; 2x2x3 4x3", "2x3 3x2; () 1x1; 3 3")
OP(tensor_linear, tensor_linear(x[0], x[1], .bias = x[2]), ANY_NUMBER, "2x3 4x3 4; 2x0 3x0 3; 67x301 83x301 83", "2x3 4x3 3")
OP(tensor_linear, tensor_linear(x[0], x[1], .bias = x[2], .activation = ACTIVATION_RELU), NUMBERS, "2x2x3 4x3 4; 7x300 19x300 19", NULL)

/* ---- Probabilities ---- */
OP(tensor_softmax, tensor_softmax(x[0], -1), FLOATS, UNARY "; 3x1500", NULL)
OP(tensor_softmax, tensor_softmax(x[0], 1), FLOATS, "2x3x4", "3")
OP(tensor_log_softmax, tensor_log_softmax(x[0], 0), FLOATS, UNARY "; 1500", NULL)
OP(tensor_dropout, same_dropout(x[0]), FLOATS, UNARY, NULL)
OP(tensor_cross_entropy, tensor_cross_entropy(x[0], x[1]), FLOATS, LOGITS, "4x5 5#3; 9x2 99#9; 4x5 4; () 1#()")
OP(tensor_cross_entropy, tensor_cross_entropy(x[0], x[1], .reduction = REDUCTION_NONE, .ignore_index = 1), FLOATS, "0x5 5#0; " LOGITS, NULL)
OP(tensor_cross_entropy, tensor_cross_entropy(x[0], x[1], .reduction = REDUCTION_SUM, .label_smoothing = 0.2), FLOATS, LOGITS, NULL)
OP(tensor_cross_entropy, tensor_cross_entropy(x[0], x[1], .weight = x[2], .label_smoothing = 0.1, .ignore_index = 1), FLOATS,
   "9x5 5#9 +5; 2x3x4 3#2x4 +3", "4x5 5#4 +4")
OP(tensor_cross_entropy, tensor_cross_entropy(x[0], x[1], .weight = x[2], .label_smoothing = 0.1), FLOATS, "5 +5 +5; 2x3x4 +2x3x4 +3", "4x5 4x4 +5")
POINTWISE(tensor_binary_cross_entropy_with_logits, tensor_binary_cross_entropy_with_logits(x[0], x[1], .reduction = REDUCTION_NONE),
          b * log1p(exp(-a)) + (1 - b) * log1p(exp(a)), FLOATS, "() <(); 0 <0; 2x3 <2x3; 257x301 <257x301", "2x3 3")
OP(tensor_binary_cross_entropy_with_logits, tensor_binary_cross_entropy_with_logits(x[0], x[1], .weight = x[2], .pos_weight = x[2]), FLOATS,
   "2x3 <2x3 +3", "3 3 2x3")

/* clang-format on */
