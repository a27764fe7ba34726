/* Activation functions, as ops and as layers. */
#ifndef TAPER_ACTIVATIONS_H
#define TAPER_ACTIVATIONS_H

#include "module.h"
#include "options.h"

TAPER_BEGIN_API

/* ---- Made of straight lines ---- */

/* max(x, 0) */
Tensor *tensor_relu(Tensor *x);
/* x = max(x, 0) */
Tensor *tensor_relu_(Tensor *x);
/* tensor_relu as a layer. */
Module *nn_relu(void);

#define LeakyReluOptions_FIELDS(FIELD) FIELD(double, negative_slope, 0.01)
TAPER_DEFINE_OPTIONS(LeakyReluOptions);
LeakyReluOptions taper_leaky_relu_options(void);

/* x where it is positive, and `.negative_slope` times x elsewhere. */
Tensor *tensor_leaky_relu(Tensor *x, LeakyReluOptions options);
/* tensor_leaky_relu as a layer. */
Module *nn_leaky_relu(LeakyReluOptions options);

/* tensor_leaky_relu, where `weight` holds one slope, or one for each position in dimension 1. */
Tensor *tensor_prelu(Tensor *x, Tensor *weight);

#define PreluOptions_FIELDS(FIELD)                                                                 \
    FIELD(int64_t, num_parameters, 1)                                                              \
    FIELD(double, init, 0.25)
TAPER_DEFINE_OPTIONS(PreluOptions);
PreluOptions taper_prelu_options(void);

/* tensor_prelu, with the parameter "weight". */
Module *nn_prelu(PreluOptions options);

#define HardtanhOptions_FIELDS(FIELD)                                                              \
    FIELD(double, min_val, -1)                                                                     \
    FIELD(double, max_val, 1)
TAPER_DEFINE_OPTIONS(HardtanhOptions);
HardtanhOptions taper_hardtanh_options(void);

/* x, kept from `.min_val` up to `.max_val`. Its gradient at those two is 0. */
Tensor *tensor_hardtanh(Tensor *x, HardtanhOptions options);
/* tensor_hardtanh as a layer. */
Module *nn_hardtanh(HardtanhOptions options);

/* tensor_hardtanh from 0 to 6. */
Tensor *tensor_relu6(Tensor *x);
/* tensor_relu6 as a layer. */
Module *nn_relu6(void);

/* relu6(x + 3) / 6 */
Tensor *tensor_hardsigmoid(Tensor *x);
/* tensor_hardsigmoid as a layer. */
Module *nn_hardsigmoid(void);

/* ---- Curved ---- */

typedef enum { GELU_NONE, GELU_TANH } GeluApproximation;
#define GeluOptions_FIELDS(FIELD) FIELD(GeluApproximation, approximate, GELU_NONE)
TAPER_DEFINE_OPTIONS(GeluOptions);
GeluOptions taper_gelu_options(void);

/* x (1 + erf(x / sqrt(2))) / 2. GELU_TANH puts tanh(sqrt(2 / pi) (x + 0.044715 x^3)) for erf. */
Tensor *tensor_gelu(Tensor *x, GeluOptions options);
/* tensor_gelu as a layer. */
Module *nn_gelu(GeluOptions options);

/* x sigmoid(x) */
Tensor *tensor_silu(Tensor *x);
/* tensor_silu as a layer. */
Module *nn_silu(void);

/* x hardsigmoid(x) */
Tensor *tensor_hardswish(Tensor *x);
/* tensor_hardswish as a layer. */
Module *nn_hardswish(void);

/* x tanh(softplus(x)) */
Tensor *tensor_mish(Tensor *x);
/* tensor_mish as a layer. */
Module *nn_mish(void);

#define EluOptions_FIELDS(FIELD) FIELD(double, alpha, 1)
TAPER_DEFINE_OPTIONS(EluOptions);
EluOptions taper_elu_options(void);

/* x where it is positive, and `.alpha` times exp(x) - 1 elsewhere. */
Tensor *tensor_elu(Tensor *x, EluOptions options);
/* tensor_elu as a layer. */
Module *nn_elu(EluOptions options);

/* tensor_elu, with the alpha and the scale that keep a mean of 0 and a variance of 1. */
Tensor *tensor_selu(Tensor *x);
/* tensor_selu as a layer. */
Module *nn_selu(void);

#define SoftplusOptions_FIELDS(FIELD)                                                              \
    FIELD(double, beta, 1)                                                                         \
    FIELD(double, threshold, 20)
TAPER_DEFINE_OPTIONS(SoftplusOptions);
SoftplusOptions taper_softplus_options(void);

/* log(1 + exp(beta x)) / beta, or x where beta x is above `.threshold`. */
Tensor *tensor_softplus(Tensor *x, SoftplusOptions options);
/* tensor_softplus as a layer. */
Module *nn_softplus(SoftplusOptions options);

/* The logarithm of sigmoid, computed without overflow. */
Tensor *tensor_logsigmoid(Tensor *x);
/* tensor_logsigmoid as a layer. */
Module *nn_log_sigmoid(void);

/* tensor_sigmoid as a layer. */
Module *nn_sigmoid(void);
/* tensor_tanh as a layer. */
Module *nn_tanh(void);

/* ---- Along a dimension ---- */

#define GluOptions_FIELDS(FIELD) FIELD(int, dim, -1)
TAPER_DEFINE_OPTIONS(GluOptions);
GluOptions taper_glu_options(void);

/* The first half of x along `.dim`, times the sigmoid of the second. */
Tensor *tensor_glu(Tensor *x, GluOptions options);
/* tensor_glu as a layer. */
Module *nn_glu(GluOptions options);

/* exp(x), scaled to sum to 1 along `dim`. */
Tensor *tensor_softmax(Tensor *x, int dim);
/* tensor_softmax as a layer. */
Module *nn_softmax(int dim);

/* The logarithm of softmax, computed without overflow. */
Tensor *tensor_log_softmax(Tensor *x, int dim);
/* tensor_log_softmax as a layer. */
Module *nn_log_softmax(int dim);

TAPER_END_API

#ifndef __cplusplus
#define tensor_leaky_relu(x, ...)                                                                  \
    TAPER_CALL(tensor_leaky_relu(x, TAPER_OPTIONS(LeakyReluOptions, __VA_ARGS__)))
#define nn_leaky_relu(...) TAPER_CALL(nn_leaky_relu(TAPER_OPTIONS(LeakyReluOptions, __VA_ARGS__)))
#define nn_prelu(...) TAPER_CALL(nn_prelu(TAPER_OPTIONS(PreluOptions, __VA_ARGS__)))
#define tensor_hardtanh(x, ...)                                                                    \
    TAPER_CALL(tensor_hardtanh(x, TAPER_OPTIONS(HardtanhOptions, __VA_ARGS__)))
#define nn_hardtanh(...) TAPER_CALL(nn_hardtanh(TAPER_OPTIONS(HardtanhOptions, __VA_ARGS__)))
#define tensor_gelu(x, ...) TAPER_CALL(tensor_gelu(x, TAPER_OPTIONS(GeluOptions, __VA_ARGS__)))
#define nn_gelu(...) TAPER_CALL(nn_gelu(TAPER_OPTIONS(GeluOptions, __VA_ARGS__)))
#define tensor_elu(x, ...) TAPER_CALL(tensor_elu(x, TAPER_OPTIONS(EluOptions, __VA_ARGS__)))
#define nn_elu(...) TAPER_CALL(nn_elu(TAPER_OPTIONS(EluOptions, __VA_ARGS__)))
#define tensor_softplus(x, ...)                                                                    \
    TAPER_CALL(tensor_softplus(x, TAPER_OPTIONS(SoftplusOptions, __VA_ARGS__)))
#define nn_softplus(...) TAPER_CALL(nn_softplus(TAPER_OPTIONS(SoftplusOptions, __VA_ARGS__)))
#define tensor_glu(x, ...) TAPER_CALL(tensor_glu(x, TAPER_OPTIONS(GluOptions, __VA_ARGS__)))
#define nn_glu(...) TAPER_CALL(nn_glu(TAPER_OPTIONS(GluOptions, __VA_ARGS__)))
#endif

#endif
