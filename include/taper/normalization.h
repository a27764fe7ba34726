/* Normalisation, as ops and as layers.
 *
 * Parameters and running statistics have the input's dtype or, for a 16-bit input, float32. The
 * result has the input's dtype. Batch and group norm keep channels-last strides, and are fastest
 * with them. */
#ifndef TAPER_NORMALIZATION_H
#define TAPER_NORMALIZATION_H

#include "module.h"
#include "options.h"

TAPER_BEGIN_API

/* ---- Batch norm ---- */

/* `.residual` has the shape and dtype of the input. */
typedef struct {
    Tensor *weight, *bias;
    bool training;
    double momentum, eps;
    Activation activation;
    Tensor *residual;
    char end;
} TensorBatchNormOptions;
#define TensorBatchNormOptions_DEFAULTS                                                            \
    .weight = TENSOR_NONE, .bias = TENSOR_NONE, .momentum = 0.1, .eps = 1e-5,                      \
    .residual = TENSOR_NONE
TensorBatchNormOptions taper_tensor_batch_norm_options(void);

/* activation((x - mean) / sqrt(variance + eps) * weight + bias + residual), for each channel of x
 * [N, C, ...]. The mean and variance are the running ones [C]. With `.training` they are the
 * batch's, and the running ones, unless TENSOR_NONE, move toward those by `.momentum`. */
Tensor *tensor_batch_norm(Tensor *x, Tensor *running_mean, Tensor *running_var,
                          TensorBatchNormOptions options);

/* A `.momentum` of NAN is PyTorch's None: the running statistics average all batches alike. */
typedef struct {
    double eps, momentum;
    bool affine, track_running_stats, bias;
    char end;
} BatchNormOptions;
#define BatchNormOptions_DEFAULTS                                                                  \
    .eps = 1e-5, .momentum = 0.1, .affine = true, .track_running_stats = true, .bias = true
BatchNormOptions taper_batch_norm_options(void);

/* tensor_batch_norm on [N, C] or [N, C, L], with the parameters "weight" and "bias", and the
 * buffers "running_mean", "running_var" and "num_batches_tracked". */
Module *nn_batch_norm1d(int64_t num_features, BatchNormOptions options);
/* The same on [N, C, H, W]. */
Module *nn_batch_norm2d(int64_t num_features, BatchNormOptions options);

typedef struct {
    Activation activation;
    Tensor *residual;
    char end;
} BatchNormForwardOptions;
#define BatchNormForwardOptions_DEFAULTS .residual = TENSOR_NONE
BatchNormForwardOptions taper_batch_norm_forward_options(void);

/* module_forward for a batch norm layer, with those two options of tensor_batch_norm. */
Tensor *nn_batch_norm_forward(Module *self, Tensor *x, BatchNormForwardOptions options);

/* ---- Layer norm ---- */

typedef struct {
    Tensor *weight, *bias;
    double eps;
    char end;
} TensorNormalizationOptions;
#define TensorNormalizationOptions_DEFAULTS .weight = TENSOR_NONE, .bias = TENSOR_NONE, .eps = 1e-5
TensorNormalizationOptions taper_tensor_normalization_options(void);

/* (x - mean) / sqrt(variance + eps) * weight + bias, over the last dimensions of x. Those and the
 * parameters have `normalized_shape`, for which this and the next macros take an integer too. */
Tensor *tensor_layer_norm(Tensor *x, Shape normalized_shape, TensorNormalizationOptions options);

typedef struct {
    double eps;
    bool elementwise_affine, bias;
    char end;
} LayerNormOptions;
#define LayerNormOptions_DEFAULTS .eps = 1e-5, .elementwise_affine = true, .bias = true
LayerNormOptions taper_layer_norm_options(void);

/* tensor_layer_norm, with the parameters "weight" and "bias". */
Module *nn_layer_norm(Shape normalized_shape, LayerNormOptions options);

/* ---- RMS norm. Its default `.eps`, NAN, is PyTorch's None: the machine epsilon of float32, or of
 * float64 for such an input. ---- */

typedef struct {
    Tensor *weight;
    double eps;
    char end;
} TensorRmsNormOptions;
#define TensorRmsNormOptions_DEFAULTS .weight = TENSOR_NONE, .eps = __builtin_nan("")
TensorRmsNormOptions taper_tensor_rms_norm_options(void);

/* x / sqrt(mean(x * x) + eps) * weight, over the last dimensions of x. The weight may have any
 * float dtype. */
Tensor *tensor_rms_norm(Tensor *x, Shape normalized_shape, TensorRmsNormOptions options);

typedef struct {
    double eps;
    bool elementwise_affine;
    char end;
} RmsNormOptions;
#define RmsNormOptions_DEFAULTS .eps = __builtin_nan(""), .elementwise_affine = true
RmsNormOptions taper_rms_norm_options(void);

/* tensor_rms_norm, with the parameter "weight". */
Module *nn_rms_norm(Shape normalized_shape, RmsNormOptions options);

/* ---- Group norm ---- */

/* As tensor_layer_norm, but over each group of neighbouring channels of each sample of x
 * [N, C, ...], with parameters [C]. */
Tensor *tensor_group_norm(Tensor *x, int64_t num_groups, TensorNormalizationOptions options);

typedef struct {
    double eps;
    bool affine, bias;
    char end;
} GroupNormOptions;
#define GroupNormOptions_DEFAULTS .eps = 1e-5, .affine = true, .bias = true
GroupNormOptions taper_group_norm_options(void);

/* tensor_group_norm, with the parameters "weight" and "bias". */
Module *nn_group_norm(int64_t num_groups, int64_t num_channels, GroupNormOptions options);

TAPER_END_API

#ifndef __cplusplus
/* A Shape as it is, or an integer n as SHAPE(n). */
/* clang-format off */
#define TAPER_SHAPE_OR_SIZE(x)                                                                     \
    __extension__({                                                                                \
        __auto_type taper_sizes = (x);                                                             \
        _Generic(taper_sizes, Shape: taper_sizes,                                                  \
                 default: (Shape){1, {_Generic(taper_sizes, Shape: 0, default: taper_sizes)}});    \
    })
/* clang-format on */

#define tensor_batch_norm(x, running_mean, running_var, ...)                                       \
    TAPER_CALL(tensor_batch_norm(x, running_mean, running_var,                                     \
                                 TAPER_OPTIONS(TensorBatchNormOptions, __VA_ARGS__)))
#define nn_batch_norm1d(features, ...)                                                             \
    TAPER_CALL(nn_batch_norm1d(features, TAPER_OPTIONS(BatchNormOptions, __VA_ARGS__)))
#define nn_batch_norm2d(features, ...)                                                             \
    TAPER_CALL(nn_batch_norm2d(features, TAPER_OPTIONS(BatchNormOptions, __VA_ARGS__)))
#define nn_batch_norm_forward(self, x, ...)                                                        \
    TAPER_CALL(nn_batch_norm_forward(self, x, TAPER_OPTIONS(BatchNormForwardOptions, __VA_ARGS__)))
#define tensor_layer_norm(x, shape, ...)                                                           \
    TAPER_CALL(tensor_layer_norm(x, TAPER_SHAPE_OR_SIZE(shape),                                    \
                                 TAPER_OPTIONS(TensorNormalizationOptions, __VA_ARGS__)))
#define nn_layer_norm(shape, ...)                                                                  \
    TAPER_CALL(                                                                                    \
        nn_layer_norm(TAPER_SHAPE_OR_SIZE(shape), TAPER_OPTIONS(LayerNormOptions, __VA_ARGS__)))
#define tensor_rms_norm(x, shape, ...)                                                             \
    TAPER_CALL(tensor_rms_norm(x, TAPER_SHAPE_OR_SIZE(shape),                                      \
                               TAPER_OPTIONS(TensorRmsNormOptions, __VA_ARGS__)))
#define nn_rms_norm(shape, ...)                                                                    \
    TAPER_CALL(nn_rms_norm(TAPER_SHAPE_OR_SIZE(shape), TAPER_OPTIONS(RmsNormOptions, __VA_ARGS__)))
#define tensor_group_norm(x, groups, ...)                                                          \
    TAPER_CALL(tensor_group_norm(x, groups, TAPER_OPTIONS(TensorNormalizationOptions, __VA_ARGS__)))
#define nn_group_norm(groups, channels, ...)                                                       \
    TAPER_CALL(nn_group_norm(groups, channels, TAPER_OPTIONS(GroupNormOptions, __VA_ARGS__)))
#endif

#endif
