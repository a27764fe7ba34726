/* The op table: layers and losses. */
#include "tests/op_table.h"

static Tensor *after(Tensor *whole, Tensor *written) { return written ? whole : NULL; }

/* Writes through one view, and reads through another that was made before. */
static Tensor *write_through_views(Tensor *x, Tensor *y) {
    Tensor *base = tensor_clone(x);
    Tensor *earlier = tensor_expand(tensor_narrow(tensor_t(base), 1, 1, 1), SHAPE(-1, 3));
    Tensor *written = tensor_mul_(tensor_index(base, IX_ALL, IX_STEP(1, IX_END, 2)), y);
    return tensor_cat(
        TENSORS(tensor_flatten(earlier), tensor_flatten(written), tensor_flatten(base)), 0);
}

static Tensor *square_in_place(Tensor *x) { return tensor_mul_(x, x); }

static Tensor *same_dropout(Tensor *x) {
    taper_manual_seed(1);
    return tensor_dropout(tensor_contiguous(x), 0.25);
}

#define PUT(value, ...)                                                                            \
    ({                                                                                             \
        Tensor *target = COPY;                                                                     \
        after(target, tensor_index_put_(target, value, __VA_ARGS__));                              \
    })

/* clang-format off */

/* ---- Elementwise ---- */
POINTWISE(tensor_add, tensor_add(x[0], x[1]), a + b, REALS, BINARY, MISMATCHED)
POINTWISE(tensor_add, tensor_add(x[0], x[1], .alpha = 3), a + 3 * b, REALS, BINARY, NULL)
POINTWISE(tensor_add, tensor_add(0.1, x[0]), 0.1 + a, REALS, UNARY, NULL)
POINTWISE(tensor_add_, tensor_add_(COPY, x[1], .alpha = 2), a + 2 * b, REALS, IN_PLACE, GROWING)
POINTWISE(tensor_sub, tensor_sub(x[0], x[1], .alpha = 2), a - 2 * b, NUMBERS, BINARY, MISMATCHED)
POINTWISE(tensor_sub_, tensor_sub_(COPY, x[1]), a - b, NUMBERS, IN_PLACE, GROWING)
POINTWISE(tensor_mul, tensor_mul(x[0], x[1]), a * b, REALS, BINARY, MISMATCHED)
POINTWISE(tensor_mul_, tensor_mul_(COPY, x[1]), a * b, REALS, IN_PLACE, GROWING)
POINTWISE(tensor_mul_, square_in_place(COPY), a * a, REALS, UNARY, NULL)
OP(tensor_mul_, write_through_views(x[0], x[1]), REALS, "3x5 2; 2x4 2x1", "3x5 3")
POINTWISE(tensor_div, tensor_div(x[0], x[1]), a / b, REALS, BINARY, MISMATCHED)
POINTWISE(tensor_div_, tensor_div_(COPY, x[1]), a / b, FLOATS, IN_PLACE, GROWING)
POINTWISE(tensor_pow, tensor_pow(x[0], x[1]), pow(a, b), REALS, "+() (); +0 0; +2x3 3; +257x301 301", MISMATCHED)
POINTWISE(tensor_pow, tensor_pow(x[0], 2), a * a, REALS, UNARY, NULL)
POINTWISE(tensor_pow, tensor_pow(x[0], 0.3), pow(a, 0.3), REALS, POSITIVE, NULL)
POINTWISE(tensor_pow, tensor_pow(1.7, x[0]), pow(1.7, a), REALS, UNARY, NULL)
POINTWISE(tensor_maximum, tensor_maximum(x[0], x[1]), fmax(a, b), REALS, BINARY, MISMATCHED)
POINTWISE(tensor_neg, tensor_neg(x[0]), -a, NUMBERS, UNARY, NULL)
POINTWISE(tensor_abs, tensor_abs(x[0]), fabs(a), NUMBERS, UNARY, NULL)
POINTWISE(tensor_sign, tensor_sign(x[0]), copysign(1, a), REALS, UNARY, NULL)
POINTWISE(tensor_exp, tensor_exp(x[0]), exp(a), REALS, UNARY, NULL)
POINTWISE(tensor_log, tensor_log(x[0]), log(a), REALS, POSITIVE, NULL)
POINTWISE(tensor_sqrt, tensor_sqrt(x[0]), sqrt(a), REALS, POSITIVE, NULL)
POINTWISE(tensor_relu, tensor_relu(x[0]), fmax(a, 0), NUMBERS, UNARY, NULL)
POINTWISE(tensor_relu_, tensor_relu_(COPY), fmax(a, 0), NUMBERS, UNARY, NULL)
POINTWISE(tensor_eq, tensor_eq(x[0], x[1]), a == b, REALS, BINARY, MISMATCHED)
POINTWISE(tensor_ne, tensor_ne(x[0], x[1]), a != b, REALS, BINARY, MISMATCHED)
POINTWISE(tensor_lt, tensor_lt(x[0], x[1]), a < b, REALS, BINARY, MISMATCHED)
POINTWISE(tensor_le, tensor_le(x[0], x[1]), a <= b, REALS, BINARY, MISMATCHED)
POINTWISE(tensor_gt, tensor_gt(x[0], x[1]), a > b, REALS, BINARY, MISMATCHED)
POINTWISE(tensor_ge, tensor_ge(x[0], x[1]), a >= b, REALS, BINARY, MISMATCHED)
POINTWISE(tensor_where, tensor_where(x[0], x[1], x[2]), a != 0 ? b : c, REALS,
          "?() () (); ?0 1 1; ?2x3 3 2x1; ?257x301 301 ()", "?2 3 3; 3 3 3")

/* ---- Reductions ---- */
OP(tensor_sum, tensor_sum(x[0]), REALS, UNARY, NULL)
OP(tensor_sum, tensor_sum(x[0], .dim = 1), REALS, "2x0x3; 0x2; " REDUCIBLE, "3")
OP(tensor_sum, tensor_sum(x[0], .dims = DIMS(0, -1), .keepdim = true), REALS, REDUCIBLE, "3")
OP(tensor_mean, tensor_mean(x[0]), FLOATS, "(); 7; 257x301", NULL)
OP(tensor_mean, tensor_mean(x[0], .dim = 0), FLOATS, "(); " REDUCIBLE, NULL)
OP(tensor_max, tensor_max(x[0]), REALS, "(); 7; 2x3x4; 257x301", "0; 3x0")
OP(tensor_max_dim, tensor_max_dim(x[0], 1).values, REALS, "0x2; " REDUCIBLE, "3; 2x0")
OP(tensor_max_dim, tensor_max_dim(x[0], -1, .keepdim = true).indices, REALS, "(); " REDUCIBLE, "0")
OP(tensor_argmax, tensor_argmax(x[0]), REALS, "(); " REDUCIBLE, "0")
OP(tensor_argmax, tensor_argmax(x[0], .dim = 0), REALS, REDUCIBLE, "0x2")

/* ---- Copies and views ---- */
POINTWISE(tensor_to, tensor_to(x[0], .dtype = DTYPE_F64, .copy = true), a, ANY_DTYPE, UNARY, NULL)
POINTWISE(tensor_to, tensor_to(x[0], .memory_format = MEMORY_CHANNELS_LAST), a, ANY_DTYPE, "2x3x4x2; 5x37x23x21", "2x3")
POINTWISE(tensor_to_like, tensor_to_like(x[0], T("0.", .dtype = DTYPE_F64)), a, ANY_DTYPE, UNARY, NULL)
POINTWISE(tensor_type, tensor_type(tensor_type(x[0], DTYPE_C128), DTYPE_F64), a, ANY_DTYPE, UNARY, NULL)
POINTWISE(tensor_contiguous, tensor_contiguous(x[0]), a, ANY_DTYPE, UNARY, NULL)
POINTWISE(tensor_clone, tensor_clone(x[0]), a, ANY_DTYPE, UNARY, NULL)
POINTWISE(tensor_copy_, tensor_copy_(COPY, x[1]), b, ANY_DTYPE, IN_PLACE, GROWING)
OP(tensor_view, tensor_view(tensor_contiguous(x[0]), SHAPE(2, -1)), ANY_DTYPE, "4; 3x2x2; 0", "3")
OP(tensor_reshape, tensor_reshape(x[0], SHAPE(-1, 3)), ANY_DTYPE, "3; 3x2x2; 0x2; 300x257", "4")
OP(tensor_flatten, tensor_flatten(x[0], .start_dim = 1), ANY_DTYPE, "2x3; 2x3x4; 0x2x2; 5x37x23x21", "3")
OP(tensor_unsqueeze, tensor_unsqueeze(x[0], -2), ANY_DTYPE, "0; 3; 2x3", "(); 1x1x1x1x1x1x1x1x1x1x1x1")
OP(tensor_transpose, tensor_transpose(x[0], 0, -2), ANY_DTYPE, "2x3; 2x3x4; 2x0x4", "3")
OP(tensor_t, tensor_t(x[0]), ANY_DTYPE, "(); 3; 2x3; 0x2; 257x301", "2x3x4")
OP(tensor_permute, tensor_permute(x[0], DIMS(1, -1, 0)), ANY_DTYPE, "2x3x4; 2x0x1", "2x3; 2x2x2x2")
OP(tensor_expand, tensor_expand(x[0], SHAPE(2, -1, 3)), ANY_DTYPE, "4x1; 1x0x3; 2x1x1", "4x2; 3")
OP(tensor_select, tensor_select(x[0], -1, -2), ANY_DTYPE, "2; 3x4; 0x2", "(); 1")
OP(tensor_narrow, tensor_narrow(x[0], 0, 1, 2), ANY_DTYPE, "3; 4x2; 3x0", "(); 2")
OP(tensor_cat, tensor_cat(TENSORS(x[0], x[1], x[0]), 1), ANY_DTYPE, "2x3 2x1; 2x0x2 2x3x2; 0 2x2; 257x301 257x3", "2x3 3x3; 2 2; () ()")
OP(tensor_stack, tensor_stack(TENSORS(x[0], x[1]), -1), ANY_DTYPE, "() (); 0 0; 2x3 2x3", "2 3")

/* ---- Indexing ---- */
OP(tensor_index, tensor_index(x[0], IX(-1), IX_NEWAXIS, IX_ELLIPSIS, IX_STEP(1, IX_END, 2)), ANY_DTYPE, "2x5; 2x3x4; 1x0", "3; 0x2")
OP(tensor_index, tensor_index(x[0], IX(x[1])), ANY_DTYPE, "3 3#7; 3x2 3#2x2; 3x2 3#(); 3 3#0; 2x3x2 ?2x3; 3 ?(); 99x301 99#257", "() 1#1; 2 99#9; 3 ?2; 3 3")
OP(tensor_index, tensor_index(x[0], IX(x[1]), IX_ALL, IX(x[2])), ANY_DTYPE, "3x2x4 3#5 4#2x1", "3x2x4 3#5 4#2")
OP(tensor_index_put_, PUT(x[1], IX_ALL, IX_SLICE(1, 3)), ANY_DTYPE, "2x4 (); 2x4 2; 2x4x2 1x1x2x1", "2x4 3; 3 ()")
OP(tensor_index_put_, PUT(x[1], IX(1), IX(T("[2, 0]"))), ANY_DTYPE, "2x3 (); 2x3 2; 2x3x4 4; 2x3x4 2x1", "2x2 (); 2x3 3")
OP(tensor_index_put_, PUT(x[1], IX(x[2])), ANY_DTYPE, "5 () ?5; 4x3 3 ?4; 257x301 () ?257x301", "5 () ?4")

/* ---- Linear layers ---- */
OP(tensor_linear, tensor_linear(x[0], x[1]), NUMBERS, "3 2x3; 0x3 2x3; 2x2x3 4x3", "2x3 3x2; () 1x1; 3 3")
OP(tensor_linear, tensor_linear(x[0], x[1], .bias = x[2]), NUMBERS, "2x3 4x3 4; 2x0 3x0 3; 67x301 83x301 83", "2x3 4x3 3")
OP(tensor_linear, tensor_linear(x[0], x[1], .bias = x[2], .activation = ACTIVATION_RELU), NUMBERS, "2x2x3 4x3 4; 7x300 19x300 19", NULL)

/* ---- Images ---- */
OP(tensor_conv2d, tensor_conv2d(x[0], x[1], .bias = x[2], .padding = 1), FLOATS,
   "2x2x4x3 3x2x3x3 3; 1x3x3 2x1x2x1 2; 0x2x3x3 2x2x3x3 2; 9x5x17x16 19x5x3x3 19", "2x3x4x4 3x2x3x3 3; 2x1x1 3x2x4x4 3; 4x4 1x1x3x3 1; 1x4x4 2x1x3x3 1")
OP(tensor_conv2d, tensor_conv2d(x[0], x[1], .stride_hw = SHAPE(2, 3), .dilation_hw = SHAPE(2, 1), .padding_hw = SHAPE(1, 3), .groups = 2), FLOATS,
   "1x4x6x5 2x2x3x2; 1x2x5x4 4x1x1x1; 7x6x21x23 34x3x3x4", "1x4x6x5 3x2x3x2")
OP(tensor_conv2d, tensor_conv2d(x[0], x[1], .stride = 2, .activation = ACTIVATION_RELU), FLOATS, "2x2x6x5 3x2x3x3", NULL)
OP(tensor_max_pool2d, tensor_max_pool2d(x[0], 2), FLOATS, IMAGES, "4x4; 1x1x4")
OP(tensor_max_pool2d, tensor_max_pool2d(x[0], 3, .stride = 2, .padding = 1, .dilation_hw = SHAPE(1, 2), .ceil_mode = true), FLOATS, IMAGES, NULL)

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

/* clang-format on */
