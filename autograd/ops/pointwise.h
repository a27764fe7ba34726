/* What all elementwise ops share: broadcasting, promotion, `.out` and writing in place. An op is
 * then a formula in engine/formulas.h, a Pointwise that names it, and its derivative. */
#ifndef TAPER_AUTOGRAD_OPS_POINTWISE_H
#define TAPER_AUTOGRAD_OPS_POINTWISE_H

#include "autograd/checks.h"

typedef enum {
    TYPES_PROMOTE, /* The result has the inputs' common dtype. */
    TYPES_NUMERIC, /* The same, but bools are refused. */
    TYPES_FLOAT,   /* Integers become float32. */
    TYPES_COMPARE, /* The result is bool. */
    TYPES_SELECT,  /* The first input is a condition, and takes no part in promotion. */
} TypeRule;

/* The derivative's state is alpha, a double. */
typedef struct {
    Operation operation;
    MapOp formula;
    TypeRule types;
} Pointwise;

typedef struct {
    Tensor *inputs[MAX_OPERANDS - 1];
    int count;
    double alpha;
    Tensor *out; /* TENSOR_NONE for a new tensor. */
    bool in_place;
} PointwiseCall;

Tensor *pointwise(const char *caller, const Pointwise *op, PointwiseCall call);

static inline Tensor *unary(const Pointwise *op, Tensor *x) {
    return pointwise(op->operation.name, op, (PointwiseCall){{x}, 1, 1, TENSOR_NONE, false});
}

static inline Tensor *binary(const Pointwise *op, Tensor *a, Tensor *b, Tensor *out) {
    return pointwise(op->operation.name, op, (PointwiseCall){{a, b}, 2, 1, out, false});
}

/* PyTorch's result_type: tensors with dimensions outrank 0-d ones, which outrank numbers, and a
 * lower rank counts only if it is of a higher kind. */
DType result_dtype(Tensor *const *inputs, int count);

#endif
