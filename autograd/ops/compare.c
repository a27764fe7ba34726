/* Comparisons, and choosing by their results. */
#include "autograd/ops/pointwise.h"

#define DEFINE_COMPARISON(function, formula)                                                       \
    Tensor *(function)(Tensor * a, Tensor * b, OutOptions options) {                               \
        static const Pointwise op = {{.name = #function}, formula, TYPES_COMPARE};                 \
        return binary(&op, a, b, options.out);                                                     \
    }

DEFINE_COMPARISON(tensor_eq, MAP_EQ)
DEFINE_COMPARISON(tensor_ne, MAP_NE)
DEFINE_COMPARISON(tensor_lt, MAP_LT)
DEFINE_COMPARISON(tensor_le, MAP_LE)
DEFINE_COMPARISON(tensor_gt, MAP_GT)
DEFINE_COMPARISON(tensor_ge, MAP_GE)

static Tensor *where_backward(const Backward *b, int input) {
    return input == 1 ? tensor_where(b->input[0], b->grad, 0)
                      : tensor_where(b->input[0], 0, b->grad);
}

static const Pointwise where_op = {
    {"tensor_where", "WhereBackward0", where_backward, {0, INPUT(0), INPUT(0)}},
    MAP_WHERE,
    TYPES_SELECT};

Tensor *(tensor_where)(Tensor *condition, Tensor *a, Tensor *b, OutOptions options) {
    return pointwise(__func__, &where_op,
                     (PointwiseCall){{condition, a, b}, 3, 1, options.out, .in_place = false});
}
