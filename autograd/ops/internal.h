/* Ops that other ops are built from, and that are not public. */
#ifndef TAPER_AUTOGRAD_OPS_INTERNAL_H
#define TAPER_AUTOGRAD_OPS_INTERNAL_H

#include "autograd/tape.h"

/* The derivative of a copy or a broadcast, all of which the backward pass undoes by itself. */
Tensor *pass_through(const Backward *b, int input);

/* tensor_copy_, with its errors in the name of `caller`. */
Tensor *write_copy(const char *caller, Tensor *x, Tensor *source);
/* A view of `length` positions along `dim`, `step` apart. The caller has checked them. */
Tensor *slice_view(Tensor *x, int dim, int64_t start, int64_t length, int64_t step);
/* tensor_select, with its errors in the name of `caller`. */
Tensor *select_view(const char *caller, Tensor *x, int dim, int64_t index);
/* Reshapes an op's contiguous result before anyone else has seen it. The outcome does not count as
 * a view, so writing it in place stays cheap. */
Tensor *reshape_result(Tensor *result, Shape shape);
/* The same for any layout that has the elements in their row-major order. */
Tensor *relayout_result(Tensor *result, Layout layout);

#endif
