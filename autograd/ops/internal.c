#include "autograd/ops/internal.h"

Tensor *pass_through(const Backward *b, int input) {
    (void)input;
    return b->grad;
}

Tensor *no_slope(const Backward *b, int input) {
    (void)b, (void)input;
    return TENSOR_NONE;
}

ValuesIndices escape_pair(Tensor *values, Tensor *indices) {
    if (!values || !indices || !tensor_escape(values) || !tensor_escape(indices))
        return (ValuesIndices){0};
    return (ValuesIndices){values, indices};
}
