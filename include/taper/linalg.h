/* Matrix products and linear algebra. */
#ifndef TAPER_LINALG_H
#define TAPER_LINALG_H

#include "ops.h"

TAPER_BEGIN_API

/* The product of vectors, matrices, or batches of matrices, whose batch dimensions broadcast. */
Tensor *tensor_matmul(Tensor *a, Tensor *b, OutOptions options);

TAPER_END_API

#ifndef __cplusplus
#define tensor_matmul(a, b, ...)                                                                   \
    TAPER_CALL(tensor_matmul(a, b, TAPER_OPTIONS(OutOptions, __VA_ARGS__)))
#endif

#endif
