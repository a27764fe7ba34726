/* The options and results that ops of several kinds share. */
#ifndef TAPER_OPTIONS_H
#define TAPER_OPTIONS_H

#include "tensor.h"

TAPER_BEGIN_API

/* `.out` receives the result. It has the result's shape, or no elements and is then resized. */
#define OutOptions_FIELDS(FIELD) FIELD(Tensor *, out, TENSOR_NONE)
TAPER_DEFINE_OPTIONS(OutOptions);
OutOptions taper_out_options(void);

#define KeepdimOptions_FIELDS(FIELD) FIELD(bool, keepdim, false)
TAPER_DEFINE_OPTIONS(KeepdimOptions);
KeepdimOptions taper_keepdim_options(void);

/* An activation that an op applies to its result in the same pass over memory. */
typedef enum { ACTIVATION_NONE, ACTIVATION_RELU } Activation;

/* How a loss combines those of its elements. The last is for tensor_kl_div alone. */
typedef enum { REDUCTION_MEAN, REDUCTION_SUM, REDUCTION_NONE, REDUCTION_BATCHMEAN } Reduction;

/* Both are NULL on failure. */
typedef struct {
    Tensor *values, *indices;
} ValuesIndices;

TAPER_END_API

#ifndef __cplusplus
#define TAPER_BINARY(call, Options, a, b, ...)                                                     \
    TAPER_CALL(call(TAPER_OPERAND(a), TAPER_OPERAND(b), TAPER_OPTIONS(Options, __VA_ARGS__)))
#endif

#endif
