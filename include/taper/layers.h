/* The basic layers: linear, dropout, and those that only arrange. */
#ifndef TAPER_LAYERS_H
#define TAPER_LAYERS_H

#include "module.h"
#include "options.h"
#include "runtime.h"

TAPER_BEGIN_API

/* Runs layers in order, naming them "0", "1" and so on. Takes them over, even on failure. */
Module *nn_sequential(Module *const *layers, int count);

typedef struct {
    Tensor *bias;
    Activation activation;
    char end;
} TensorLinearOptions;
#define TensorLinearOptions_DEFAULTS .bias = TENSOR_NONE
TensorLinearOptions taper_tensor_linear_options(void);

/* x [..., in] times the transpose of weight [out, in], plus `.bias` [out]. */
Tensor *tensor_linear(Tensor *x, Tensor *weight, TensorLinearOptions options);

typedef struct {
    bool bias;
    char end;
} LinearOptions;
#define LinearOptions_DEFAULTS .bias = true
LinearOptions taper_linear_options(void);

/* tensor_linear, with the parameters "weight" and "bias". */
Module *nn_linear(int64_t in_features, int64_t out_features, LinearOptions options);

typedef struct {
    bool training;
    Generator *generator;
    char end;
} DropoutOptions;
#define DropoutOptions_DEFAULTS .training = true
DropoutOptions taper_dropout_options(void);

/* Zeroes each element with probability p, and scales the others by 1 / (1 - p). */
Tensor *tensor_dropout(Tensor *x, double p, DropoutOptions options);

/* tensor_dropout in training mode; nothing in evaluation mode. */
Module *nn_dropout(double p);

/* Flattens all dimensions but the first. */
Module *nn_flatten(void);

TAPER_END_API

#ifndef __cplusplus
#define nn_sequential(...) TAPER_WITH_ARRAY(Module *, nn_sequential, __VA_ARGS__)
#define tensor_linear(x, weight, ...)                                                              \
    TAPER_CALL(tensor_linear(x, weight, TAPER_OPTIONS(TensorLinearOptions, __VA_ARGS__)))
#define nn_linear(in, out, ...)                                                                    \
    TAPER_CALL(nn_linear(in, out, TAPER_OPTIONS(LinearOptions, __VA_ARGS__)))
#define tensor_dropout(x, p, ...)                                                                  \
    TAPER_CALL(tensor_dropout(x, p, TAPER_OPTIONS(DropoutOptions, __VA_ARGS__)))
#endif

#endif
