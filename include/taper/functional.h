/* The ops that layers and losses are made of: PyTorch's torch.nn.functional. */
#ifndef TAPER_FUNCTIONAL_H
#define TAPER_FUNCTIONAL_H

#include "runtime.h"
#include "tensor.h"

TAPER_BEGIN_API

/* ---- Activations ---- */

/* An activation that an op applies to its result in the same pass over memory. */
typedef enum { ACTIVATION_NONE, ACTIVATION_RELU } Activation;

/* max(x, 0) */
Tensor *tensor_relu(Tensor *x);
/* x = max(x, 0) */
Tensor *tensor_relu_(Tensor *x);
/* exp(x), scaled to sum to 1 along `dim`. */
Tensor *tensor_softmax(Tensor *x, int dim);
/* The logarithm of softmax, computed without overflow. */
Tensor *tensor_log_softmax(Tensor *x, int dim);

typedef struct {
    bool training;
    Generator *generator;
    char end;
} DropoutOptions;
#define DropoutOptions_DEFAULTS .training = true
DropoutOptions taper_dropout_options(void);

/* Zeroes each element with probability p, and scales the others by 1 / (1 - p). */
Tensor *tensor_dropout(Tensor *x, double p, DropoutOptions options);

/* ---- Layers ---- */

typedef struct {
    Tensor *bias;
    Activation activation;
    char end;
} TensorLinearOptions;
#define TensorLinearOptions_DEFAULTS .bias = TENSOR_NONE
TensorLinearOptions taper_tensor_linear_options(void);

/* x [..., in] times the transpose of weight [out, in], plus `.bias` [out]. */
Tensor *tensor_linear(Tensor *x, Tensor *weight, TensorLinearOptions options);

/* A size per axis, such as .stride_hw = SHAPE(2, 1), overrides the single number. */
typedef struct {
    Tensor *bias;
    int64_t stride, padding, dilation, groups;
    Shape stride_hw, padding_hw, dilation_hw;
    Activation activation;
    char end;
} TensorConv2dOptions;
#define TensorConv2dOptions_DEFAULTS .bias = TENSOR_NONE, .stride = 1, .dilation = 1, .groups = 1
TensorConv2dOptions taper_tensor_conv2d_options(void);

/* Correlates x, [N, C, H, W] or [C, H, W], with weight [out, C / groups, kH, kW]. The result has
 * channels-last strides. */
Tensor *tensor_conv2d(Tensor *x, Tensor *weight, TensorConv2dOptions options);

/* A stride left out is the kernel's size. */
typedef struct {
    int64_t stride, padding, dilation;
    bool ceil_mode;
    Shape kernel_hw, stride_hw, padding_hw, dilation_hw;
    char end;
} MaxPool2dOptions;
#define MaxPool2dOptions_DEFAULTS .stride = -1, .dilation = 1
MaxPool2dOptions taper_max_pool2d_options(void);

/* The largest element in each window of x, [N, C, H, W] or [C, H, W]. Of ties, the first gets the
 * gradient. */
Tensor *tensor_max_pool2d(Tensor *x, int64_t kernel_size, MaxPool2dOptions options);

/* ---- Losses ---- */

typedef enum { REDUCTION_MEAN, REDUCTION_SUM, REDUCTION_NONE } Reduction;

typedef struct {
    Tensor *weight;
    int64_t ignore_index;
    Reduction reduction;
    double label_smoothing;
    char end;
} CrossEntropyOptions;
#define CrossEntropyOptions_DEFAULTS .weight = TENSOR_NONE, .ignore_index = -100
CrossEntropyOptions taper_cross_entropy_options(void);

/* The cross-entropy of logits, [C], [N, C] or [N, C, ...], against int64 class numbers that have
 * the same shape less C, or against probabilities of the same shape. `.weight` [C] weighs the
 * classes. */
Tensor *tensor_cross_entropy(Tensor *logits, Tensor *targets, CrossEntropyOptions options);

/* `.weight` scales each loss, and `.pos_weight` the part of it that a target of 1 gives. */
typedef struct {
    Tensor *weight, *pos_weight;
    Reduction reduction;
    char end;
} BceWithLogitsOptions;
#define BceWithLogitsOptions_DEFAULTS .weight = TENSOR_NONE, .pos_weight = TENSOR_NONE
BceWithLogitsOptions taper_bce_with_logits_options(void);

/* The cross-entropy of sigmoid(logits) against probabilities of the same shape. */
Tensor *tensor_binary_cross_entropy_with_logits(Tensor *logits, Tensor *targets,
                                                BceWithLogitsOptions options);

TAPER_END_API

#ifndef __cplusplus
#define tensor_binary_cross_entropy_with_logits(logits, targets, ...)                              \
    TAPER_CALL(tensor_binary_cross_entropy_with_logits(                                            \
        logits, targets, TAPER_OPTIONS(BceWithLogitsOptions, __VA_ARGS__)))
#define tensor_dropout(x, p, ...)                                                                  \
    TAPER_CALL(tensor_dropout(x, p, TAPER_OPTIONS(DropoutOptions, __VA_ARGS__)))
#define tensor_linear(x, weight, ...)                                                              \
    TAPER_CALL(tensor_linear(x, weight, TAPER_OPTIONS(TensorLinearOptions, __VA_ARGS__)))
#define tensor_conv2d(x, weight, ...)                                                              \
    TAPER_CALL(tensor_conv2d(x, weight, TAPER_OPTIONS(TensorConv2dOptions, __VA_ARGS__)))
#define tensor_max_pool2d(x, kernel_size, ...)                                                     \
    TAPER_CALL(tensor_max_pool2d(x, kernel_size, TAPER_OPTIONS(MaxPool2dOptions, __VA_ARGS__)))
#define tensor_cross_entropy(logits, targets, ...)                                                 \
    TAPER_CALL(                                                                                    \
        tensor_cross_entropy(logits, targets, TAPER_OPTIONS(CrossEntropyOptions, __VA_ARGS__)))
#endif

#endif
