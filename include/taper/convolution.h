/* Convolutions, as ops and as layers. */
#ifndef TAPER_CONVOLUTION_H
#define TAPER_CONVOLUTION_H

#include "module.h"
#include "options.h"

TAPER_BEGIN_API

/* ---- Images ---- */

/* A size per axis, such as .stride_hw = SHAPE(2, 1), overrides the single number. */
#define TensorConv2dOptions_FIELDS(FIELD)                                                          \
    FIELD(Tensor *, bias, TENSOR_NONE)                                                             \
    FIELD(int64_t, stride, 1)                                                                      \
    FIELD(int64_t, padding, 0)                                                                     \
    FIELD(int64_t, dilation, 1)                                                                    \
    FIELD(int64_t, groups, 1)                                                                      \
    FIELD(Shape, stride_hw, {})                                                                    \
    FIELD(Shape, padding_hw, {})                                                                   \
    FIELD(Shape, dilation_hw, {})                                                                  \
    FIELD(Activation, activation, ACTIVATION_NONE)
TAPER_DEFINE_OPTIONS(TensorConv2dOptions);
TensorConv2dOptions taper_tensor_conv2d_options(void);

/* Correlates x, [N, C, H, W] or [C, H, W], with weight [out, C / groups, kH, kW]. The result has
 * channels-last strides. */
Tensor *tensor_conv2d(Tensor *x, Tensor *weight, TensorConv2dOptions options);

/* A size per axis, such as .stride_hw = SHAPE(2, 1), overrides the single number. */
#define Conv2dOptions_FIELDS(FIELD)                                                                \
    FIELD(int64_t, stride, 1)                                                                      \
    FIELD(int64_t, padding, 0)                                                                     \
    FIELD(int64_t, dilation, 1)                                                                    \
    FIELD(int64_t, groups, 1)                                                                      \
    FIELD(bool, bias, true)                                                                        \
    FIELD(Shape, kernel_hw, {})                                                                    \
    FIELD(Shape, stride_hw, {})                                                                    \
    FIELD(Shape, padding_hw, {})                                                                   \
    FIELD(Shape, dilation_hw, {})
TAPER_DEFINE_OPTIONS(Conv2dOptions);
Conv2dOptions taper_conv2d_options(void);

/* tensor_conv2d, with the parameters "weight" and "bias". */
Module *nn_conv2d(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
                  Conv2dOptions options);

/* ---- Sequences ---- */

#define TensorConv1dOptions_FIELDS(FIELD)                                                          \
    FIELD(Tensor *, bias, TENSOR_NONE)                                                             \
    FIELD(int64_t, stride, 1)                                                                      \
    FIELD(int64_t, padding, 0)                                                                     \
    FIELD(int64_t, dilation, 1)                                                                    \
    FIELD(int64_t, groups, 1)                                                                      \
    FIELD(Activation, activation, ACTIVATION_NONE)
TAPER_DEFINE_OPTIONS(TensorConv1dOptions);
TensorConv1dOptions taper_tensor_conv1d_options(void);

/* Correlates x, [N, C, L] or [C, L], with weight [out, C / groups, k]. The result has its channels
 * innermost. */
Tensor *tensor_conv1d(Tensor *x, Tensor *weight, TensorConv1dOptions options);

#define Conv1dOptions_FIELDS(FIELD)                                                                \
    FIELD(int64_t, stride, 1)                                                                      \
    FIELD(int64_t, padding, 0)                                                                     \
    FIELD(int64_t, dilation, 1)                                                                    \
    FIELD(int64_t, groups, 1)                                                                      \
    FIELD(bool, bias, true)
TAPER_DEFINE_OPTIONS(Conv1dOptions);
Conv1dOptions taper_conv1d_options(void);

/* tensor_conv1d, with the parameters "weight" and "bias". */
Module *nn_conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
                  Conv1dOptions options);

/* ---- Transposed ---- */

/* `.output_padding` adds rows at the bottom and columns at the right. It is less than the stride
 * or the dilation. */
#define TensorConvTranspose2dOptions_FIELDS(FIELD)                                                 \
    FIELD(Tensor *, bias, TENSOR_NONE)                                                             \
    FIELD(int64_t, stride, 1)                                                                      \
    FIELD(int64_t, padding, 0)                                                                     \
    FIELD(int64_t, output_padding, 0)                                                              \
    FIELD(int64_t, groups, 1)                                                                      \
    FIELD(int64_t, dilation, 1)                                                                    \
    FIELD(Shape, stride_hw, {})                                                                    \
    FIELD(Shape, padding_hw, {})                                                                   \
    FIELD(Shape, output_padding_hw, {})                                                            \
    FIELD(Shape, dilation_hw, {})
TAPER_DEFINE_OPTIONS(TensorConvTranspose2dOptions);
TensorConvTranspose2dOptions taper_tensor_conv_transpose2d_options(void);

/* The transpose of tensor_conv2d, for x [N, C, H, W] or [C, H, W] and weight [C, out / groups, kH,
 * kW]. The result has channels-last strides, and the height (H - 1) * stride - 2 * padding +
 * (kH - 1) * dilation + output_padding + 1. */
Tensor *tensor_conv_transpose2d(Tensor *x, Tensor *weight, TensorConvTranspose2dOptions options);

#define ConvTranspose2dOptions_FIELDS(FIELD)                                                       \
    FIELD(int64_t, stride, 1)                                                                      \
    FIELD(int64_t, padding, 0)                                                                     \
    FIELD(int64_t, output_padding, 0)                                                              \
    FIELD(int64_t, groups, 1)                                                                      \
    FIELD(int64_t, dilation, 1)                                                                    \
    FIELD(bool, bias, true)                                                                        \
    FIELD(Shape, kernel_hw, {})                                                                    \
    FIELD(Shape, stride_hw, {})                                                                    \
    FIELD(Shape, padding_hw, {})                                                                   \
    FIELD(Shape, output_padding_hw, {})                                                            \
    FIELD(Shape, dilation_hw, {})
TAPER_DEFINE_OPTIONS(ConvTranspose2dOptions);
ConvTranspose2dOptions taper_conv_transpose2d_options(void);

/* tensor_conv_transpose2d, with the parameters "weight" and "bias". */
Module *nn_conv_transpose2d(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
                            ConvTranspose2dOptions options);

TAPER_END_API

#ifndef __cplusplus
#define tensor_conv2d(x, weight, ...)                                                              \
    TAPER_CALL(tensor_conv2d(x, weight, TAPER_OPTIONS(TensorConv2dOptions, __VA_ARGS__)))
#define nn_conv2d(in, out, kernel, ...)                                                            \
    TAPER_CALL(nn_conv2d(TAPER_INTEGER(in), TAPER_INTEGER(out), TAPER_INTEGER(kernel),             \
                         TAPER_OPTIONS(Conv2dOptions, __VA_ARGS__)))
#define tensor_conv1d(x, weight, ...)                                                              \
    TAPER_CALL(tensor_conv1d(x, weight, TAPER_OPTIONS(TensorConv1dOptions, __VA_ARGS__)))
#define nn_conv1d(in, out, kernel, ...)                                                            \
    TAPER_CALL(nn_conv1d(TAPER_INTEGER(in), TAPER_INTEGER(out), TAPER_INTEGER(kernel),             \
                         TAPER_OPTIONS(Conv1dOptions, __VA_ARGS__)))
#define tensor_conv_transpose2d(x, weight, ...)                                                    \
    TAPER_CALL(tensor_conv_transpose2d(x, weight,                                                  \
                                       TAPER_OPTIONS(TensorConvTranspose2dOptions, __VA_ARGS__)))
#define nn_conv_transpose2d(in, out, kernel, ...)                                                  \
    TAPER_CALL(nn_conv_transpose2d(TAPER_INTEGER(in), TAPER_INTEGER(out), TAPER_INTEGER(kernel),   \
                                   TAPER_OPTIONS(ConvTranspose2dOptions, __VA_ARGS__)))
#endif

#endif
