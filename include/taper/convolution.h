/* Convolutions, as ops and as layers. */
#ifndef TAPER_CONVOLUTION_H
#define TAPER_CONVOLUTION_H

#include "module.h"
#include "options.h"

TAPER_BEGIN_API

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

/* A size per axis, such as .stride_hw = SHAPE(2, 1), overrides the single number. */
typedef struct {
    int64_t stride, padding, dilation, groups;
    bool bias;
    Shape kernel_hw, stride_hw, padding_hw, dilation_hw;
    char end;
} Conv2dOptions;
#define Conv2dOptions_DEFAULTS .stride = 1, .dilation = 1, .groups = 1, .bias = true
Conv2dOptions taper_conv2d_options(void);

/* tensor_conv2d, with the parameters "weight" and "bias". */
Module *nn_conv2d(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
                  Conv2dOptions options);

TAPER_END_API

#ifndef __cplusplus
#define tensor_conv2d(x, weight, ...)                                                              \
    TAPER_CALL(tensor_conv2d(x, weight, TAPER_OPTIONS(TensorConv2dOptions, __VA_ARGS__)))
#define nn_conv2d(in, out, kernel, ...)                                                            \
    TAPER_CALL(nn_conv2d(in, out, kernel, TAPER_OPTIONS(Conv2dOptions, __VA_ARGS__)))
#endif

#endif
