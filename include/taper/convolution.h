/* Convolutions, as ops and as layers. */
#ifndef TAPER_CONVOLUTION_H
#define TAPER_CONVOLUTION_H

#include "module.h"
#include "options.h"

TAPER_BEGIN_API

/* ---- Images ---- */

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

/* ---- Sequences ---- */

typedef struct {
    Tensor *bias;
    int64_t stride, padding, dilation, groups;
    Activation activation;
    char end;
} TensorConv1dOptions;
#define TensorConv1dOptions_DEFAULTS TensorConv2dOptions_DEFAULTS
TensorConv1dOptions taper_tensor_conv1d_options(void);

/* Correlates x, [N, C, L] or [C, L], with weight [out, C / groups, k]. The result has its channels
 * innermost. */
Tensor *tensor_conv1d(Tensor *x, Tensor *weight, TensorConv1dOptions options);

typedef struct {
    int64_t stride, padding, dilation, groups;
    bool bias;
    char end;
} Conv1dOptions;
#define Conv1dOptions_DEFAULTS Conv2dOptions_DEFAULTS
Conv1dOptions taper_conv1d_options(void);

/* tensor_conv1d, with the parameters "weight" and "bias". */
Module *nn_conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
                  Conv1dOptions options);

/* ---- Transposed ---- */

/* `.output_padding` adds rows at the bottom and columns at the right. It is less than the stride
 * or the dilation. */
typedef struct {
    Tensor *bias;
    int64_t stride, padding, output_padding, groups, dilation;
    Shape stride_hw, padding_hw, output_padding_hw, dilation_hw;
    char end;
} TensorConvTranspose2dOptions;
#define TensorConvTranspose2dOptions_DEFAULTS TensorConv2dOptions_DEFAULTS
TensorConvTranspose2dOptions taper_tensor_conv_transpose2d_options(void);

/* The transpose of tensor_conv2d, for x [N, C, H, W] or [C, H, W] and weight [C, out / groups, kH,
 * kW]. The result has channels-last strides, and the height (H - 1) * stride - 2 * padding +
 * (kH - 1) * dilation + output_padding + 1. */
Tensor *tensor_conv_transpose2d(Tensor *x, Tensor *weight, TensorConvTranspose2dOptions options);

typedef struct {
    int64_t stride, padding, output_padding, groups, dilation;
    bool bias;
    Shape kernel_hw, stride_hw, padding_hw, output_padding_hw, dilation_hw;
    char end;
} ConvTranspose2dOptions;
#define ConvTranspose2dOptions_DEFAULTS Conv2dOptions_DEFAULTS
ConvTranspose2dOptions taper_conv_transpose2d_options(void);

/* tensor_conv_transpose2d, with the parameters "weight" and "bias". */
Module *nn_conv_transpose2d(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
                            ConvTranspose2dOptions options);

TAPER_END_API

#ifndef __cplusplus
#define tensor_conv2d(x, weight, ...)                                                              \
    TAPER_CALL(tensor_conv2d(x, weight, TAPER_OPTIONS(TensorConv2dOptions, __VA_ARGS__)))
#define nn_conv2d(in, out, kernel, ...)                                                            \
    TAPER_CALL(nn_conv2d(in, out, kernel, TAPER_OPTIONS(Conv2dOptions, __VA_ARGS__)))
#define tensor_conv1d(x, weight, ...)                                                              \
    TAPER_CALL(tensor_conv1d(x, weight, TAPER_OPTIONS(TensorConv1dOptions, __VA_ARGS__)))
#define nn_conv1d(in, out, kernel, ...)                                                            \
    TAPER_CALL(nn_conv1d(in, out, kernel, TAPER_OPTIONS(Conv1dOptions, __VA_ARGS__)))
#define tensor_conv_transpose2d(x, weight, ...)                                                    \
    TAPER_CALL(tensor_conv_transpose2d(x, weight,                                                  \
                                       TAPER_OPTIONS(TensorConvTranspose2dOptions, __VA_ARGS__)))
#define nn_conv_transpose2d(in, out, kernel, ...)                                                  \
    TAPER_CALL(                                                                                    \
        nn_conv_transpose2d(in, out, kernel, TAPER_OPTIONS(ConvTranspose2dOptions, __VA_ARGS__)))
#endif

#endif
