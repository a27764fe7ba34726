/* Arithmetic, comparisons, reductions and matrix products.
 *
 * Operands broadcast and promote as in PyTorch, and an elementwise op's `a` or `b` may be a
 * number. A name that ends in an underscore writes into its first argument and returns it. */
#ifndef TAPER_OPS_H
#define TAPER_OPS_H

#include "tensor.h"

TAPER_BEGIN_API

/* `.out` receives the result. It has the result's shape, or no elements and is then resized. */
typedef struct {
    Tensor *out;
    char end;
} OutOptions;
#define OutOptions_DEFAULTS .out = TENSOR_NONE
OutOptions taper_out_options(void);

/* ---- Arithmetic ---- */

typedef struct {
    double alpha;
    Tensor *out;
    char end;
} AddOptions;
#define AddOptions_DEFAULTS .alpha = 1, .out = TENSOR_NONE
AddOptions taper_add_options(void);

typedef struct {
    Tensor *out;
    char end;
} DivOptions;
#define DivOptions_DEFAULTS .out = TENSOR_NONE
DivOptions taper_div_options(void);

/* a + alpha * b */
Tensor *tensor_add(Tensor *a, Tensor *b, AddOptions options);
/* a += alpha * b */
Tensor *tensor_add_(Tensor *a, Tensor *b, AddOptions options);
/* a - alpha * b */
Tensor *tensor_sub(Tensor *a, Tensor *b, AddOptions options);
/* a -= alpha * b */
Tensor *tensor_sub_(Tensor *a, Tensor *b, AddOptions options);
/* a * b */
Tensor *tensor_mul(Tensor *a, Tensor *b, OutOptions options);
/* a *= b */
Tensor *tensor_mul_(Tensor *a, Tensor *b);
/* a / b, in floating point even for integers. */
Tensor *tensor_div(Tensor *a, Tensor *b, DivOptions options);
/* a /= b */
Tensor *tensor_div_(Tensor *a, Tensor *b, DivOptions options);
/* a to the power b. */
Tensor *tensor_pow(Tensor *a, Tensor *b, OutOptions options);
/* The larger of a and b, or NaN if either is. */
Tensor *tensor_maximum(Tensor *a, Tensor *b, OutOptions options);

/* -x */
Tensor *tensor_neg(Tensor *x);
/* |x| */
Tensor *tensor_abs(Tensor *x);
/* -1, 0 or 1. */
Tensor *tensor_sign(Tensor *x);
/* e to the power x. */
Tensor *tensor_exp(Tensor *x);
/* The natural logarithm. */
Tensor *tensor_log(Tensor *x);
/* The square root. */
Tensor *tensor_sqrt(Tensor *x);

/* ---- Comparisons, which give bool tensors ---- */

/* a == b */
Tensor *tensor_eq(Tensor *a, Tensor *b, OutOptions options);
/* a != b */
Tensor *tensor_ne(Tensor *a, Tensor *b, OutOptions options);
/* a < b */
Tensor *tensor_lt(Tensor *a, Tensor *b, OutOptions options);
/* a <= b */
Tensor *tensor_le(Tensor *a, Tensor *b, OutOptions options);
/* a > b */
Tensor *tensor_gt(Tensor *a, Tensor *b, OutOptions options);
/* a >= b */
Tensor *tensor_ge(Tensor *a, Tensor *b, OutOptions options);
/* a where the bool tensor `condition` is true, and b elsewhere. */
Tensor *tensor_where(Tensor *condition, Tensor *a, Tensor *b, OutOptions options);

/* ---- Reductions ---- */

/* Give `.dim` or `.dims`; with neither, all dimensions are reduced. */
typedef struct {
    int dim;
    Shape dims;
    bool keepdim;
    DType dtype;
    char end;
} ReduceOptions;
#define ReduceOptions_DEFAULTS .dim = DIM_NONE
ReduceOptions taper_reduce_options(void);

/* The sum. Integers and bools add up as int64. */
Tensor *tensor_sum(Tensor *x, ReduceOptions options);
/* The mean; NaN over no elements. */
Tensor *tensor_mean(Tensor *x, ReduceOptions options);
/* The largest of all elements. Ties share the gradient. */
Tensor *tensor_max(Tensor *x);

typedef struct {
    Tensor *values, *indices;
} ValuesIndices;
typedef struct {
    bool keepdim;
    char end;
} KeepdimOptions;
#define KeepdimOptions_DEFAULTS .keepdim = false
KeepdimOptions taper_keepdim_options(void);

/* The largest elements along `dim` and their positions. Of ties, the first is taken. */
ValuesIndices tensor_max_dim(Tensor *x, int dim, KeepdimOptions options);

typedef struct {
    int dim;
    bool keepdim;
    char end;
} ArgOptions;
#define ArgOptions_DEFAULTS .dim = DIM_NONE
ArgOptions taper_arg_options(void);

/* The position of the first largest element along `.dim`, or in the flattened tensor. */
Tensor *tensor_argmax(Tensor *x, ArgOptions options);

TAPER_END_API

#ifndef __cplusplus
#define TAPER_BINARY(call, Options, a, b, ...)                                                     \
    TAPER_CALL(call(TAPER_OPERAND(a), TAPER_OPERAND(b), TAPER_OPTIONS(Options, __VA_ARGS__)))
#define tensor_add(a, b, ...) TAPER_BINARY(tensor_add, AddOptions, a, b, __VA_ARGS__)
#define tensor_sub(a, b, ...) TAPER_BINARY(tensor_sub, AddOptions, a, b, __VA_ARGS__)
#define tensor_mul(a, b, ...) TAPER_BINARY(tensor_mul, OutOptions, a, b, __VA_ARGS__)
#define tensor_div(a, b, ...) TAPER_BINARY(tensor_div, DivOptions, a, b, __VA_ARGS__)
#define tensor_pow(a, b, ...) TAPER_BINARY(tensor_pow, OutOptions, a, b, __VA_ARGS__)
#define tensor_maximum(a, b, ...) TAPER_BINARY(tensor_maximum, OutOptions, a, b, __VA_ARGS__)
#define tensor_eq(a, b, ...) TAPER_BINARY(tensor_eq, OutOptions, a, b, __VA_ARGS__)
#define tensor_ne(a, b, ...) TAPER_BINARY(tensor_ne, OutOptions, a, b, __VA_ARGS__)
#define tensor_lt(a, b, ...) TAPER_BINARY(tensor_lt, OutOptions, a, b, __VA_ARGS__)
#define tensor_le(a, b, ...) TAPER_BINARY(tensor_le, OutOptions, a, b, __VA_ARGS__)
#define tensor_gt(a, b, ...) TAPER_BINARY(tensor_gt, OutOptions, a, b, __VA_ARGS__)
#define tensor_ge(a, b, ...) TAPER_BINARY(tensor_ge, OutOptions, a, b, __VA_ARGS__)
#define tensor_add_(a, b, ...)                                                                     \
    TAPER_IN_PLACE(tensor_add_, a, b, TAPER_OPTIONS(AddOptions, __VA_ARGS__))
#define tensor_sub_(a, b, ...)                                                                     \
    TAPER_IN_PLACE(tensor_sub_, a, b, TAPER_OPTIONS(AddOptions, __VA_ARGS__))
#define tensor_mul_(a, b) TAPER_IN_PLACE(tensor_mul_, a, b)
#define tensor_div_(a, b, ...)                                                                     \
    TAPER_IN_PLACE(tensor_div_, a, b, TAPER_OPTIONS(DivOptions, __VA_ARGS__))
#define tensor_where(condition, a, b, ...)                                                         \
    TAPER_CALL(tensor_where(condition, TAPER_OPERAND(a), TAPER_OPERAND(b),                         \
                            TAPER_OPTIONS(OutOptions, __VA_ARGS__)))
#define tensor_sum(x, ...) TAPER_CALL(tensor_sum(x, TAPER_OPTIONS(ReduceOptions, __VA_ARGS__)))
#define tensor_mean(x, ...) TAPER_CALL(tensor_mean(x, TAPER_OPTIONS(ReduceOptions, __VA_ARGS__)))
#define tensor_max_dim(x, dim, ...)                                                                \
    TAPER_CALL(tensor_max_dim(x, dim, TAPER_OPTIONS(KeepdimOptions, __VA_ARGS__)))
#define tensor_argmax(x, ...) TAPER_CALL(tensor_argmax(x, TAPER_OPTIONS(ArgOptions, __VA_ARGS__)))
#endif

#endif
