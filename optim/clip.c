/* Gradient clipping. */
#include <taper/optim.h>

#include "autograd/tape.h"

static bool is_repeat(TensorList list, int position) {
    for (int i = 0; i < position; i++)
        if (list.items[i] == list.items[position]) return true;
    return false;
}

/* All in ops, so that the host never waits for the norm. */
Tensor *optim_clip_grad_norm_(TensorList parameters, double max_norm) {
    if (!list_present(__func__, parameters)) return NULL;
    if (!(max_norm >= 0)) return FAIL("max_norm must not be negative, but is %g", max_norm);
    TENSOR_SCOPE;
    NO_GRAD;
    Tensor *squares = tensor_zeros(SHAPE());
    for (int i = 0; i < parameters.count; i++) {
        Tensor *grad = grad_of(parameters.items[i]), *before = squares;
        if (!grad || is_repeat(parameters, i)) continue;
        TENSOR_SCOPE;
        grad = tensor_type(grad, dtype_for_compute(grad->dtype));
        squares = tensor_escape(tensor_add(before, tensor_sum(tensor_mul(grad, grad))));
    }
    Tensor *norm = tensor_sqrt(squares), *ratio = tensor_div(max_norm, tensor_add(norm, 1e-6));
    Tensor *factor = tensor_where(tensor_gt(ratio, 1), 1, ratio);
    for (int i = 0; i < parameters.count; i++)
        if (grad_of(parameters.items[i]) && !is_repeat(parameters, i) &&
            !tensor_mul_(grad_of(parameters.items[i]), factor))
            return NULL;
    return tensor_escape(norm);
}
