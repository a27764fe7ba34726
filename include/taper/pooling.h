/* Pooling and interpolation, as ops and as layers. */
#ifndef TAPER_POOLING_H
#define TAPER_POOLING_H

#include "module.h"
#include "options.h"

TAPER_BEGIN_API

/* ---- Maxima ---- */

/* A stride left out is the kernel's size. Here and in averages, a size per axis, such as
 * .stride_hw = SHAPE(2, 1), overrides the single number. */
#define MaxPool2dOptions_FIELDS(FIELD)                                                             \
    FIELD(int64_t, stride, -1)                                                                     \
    FIELD(int64_t, padding, 0)                                                                     \
    FIELD(int64_t, dilation, 1)                                                                    \
    FIELD(bool, ceil_mode, false)                                                                  \
    FIELD(Shape, kernel_hw, {})                                                                    \
    FIELD(Shape, stride_hw, {})                                                                    \
    FIELD(Shape, padding_hw, {})                                                                   \
    FIELD(Shape, dilation_hw, {})
TAPER_DEFINE_OPTIONS(MaxPool2dOptions);
MaxPool2dOptions taper_max_pool2d_options(void);

/* The largest element in each window of x, [N, C, H, W] or [C, H, W]. Of ties, the first gets the
 * gradient. */
Tensor *tensor_max_pool2d(Tensor *x, int64_t kernel_size, MaxPool2dOptions options);

/* tensor_max_pool2d as a layer. */
Module *nn_max_pool2d(int64_t kernel_size, MaxPool2dOptions options);

#define MaxPool1dOptions_FIELDS(FIELD)                                                             \
    FIELD(int64_t, stride, -1)                                                                     \
    FIELD(int64_t, padding, 0)                                                                     \
    FIELD(int64_t, dilation, 1)                                                                    \
    FIELD(bool, ceil_mode, false)
TAPER_DEFINE_OPTIONS(MaxPool1dOptions);
MaxPool1dOptions taper_max_pool1d_options(void);

/* The same for x [N, C, L] or [C, L]. */
Tensor *tensor_max_pool1d(Tensor *x, int64_t kernel_size, MaxPool1dOptions options);
/* tensor_max_pool1d as a layer. */
Module *nn_max_pool1d(int64_t kernel_size, MaxPool1dOptions options);

/* ---- Averages ---- */

/* A stride left out is the kernel's size. A window's sum is divided by `.divisor_override` or, if
 * that is left out, by the number of its elements. */
#define AvgPool2dOptions_FIELDS(FIELD)                                                             \
    FIELD(int64_t, stride, -1)                                                                     \
    FIELD(int64_t, padding, 0)                                                                     \
    FIELD(bool, ceil_mode, false)                                                                  \
    FIELD(bool, count_include_pad, true)                                                           \
    FIELD(int64_t, divisor_override, 0)                                                            \
    FIELD(Shape, kernel_hw, {})                                                                    \
    FIELD(Shape, stride_hw, {})                                                                    \
    FIELD(Shape, padding_hw, {})
TAPER_DEFINE_OPTIONS(AvgPool2dOptions);
AvgPool2dOptions taper_avg_pool2d_options(void);

/* The mean of each window of x, [N, C, H, W] or [C, H, W]. */
Tensor *tensor_avg_pool2d(Tensor *x, int64_t kernel_size, AvgPool2dOptions options);
/* tensor_avg_pool2d as a layer. */
Module *nn_avg_pool2d(int64_t kernel_size, AvgPool2dOptions options);

#define AvgPool1dOptions_FIELDS(FIELD)                                                             \
    FIELD(int64_t, stride, -1)                                                                     \
    FIELD(int64_t, padding, 0)                                                                     \
    FIELD(bool, ceil_mode, false)                                                                  \
    FIELD(bool, count_include_pad, true)
TAPER_DEFINE_OPTIONS(AvgPool1dOptions);
AvgPool1dOptions taper_avg_pool1d_options(void);

/* The same for x [N, C, L] or [C, L]. */
Tensor *tensor_avg_pool1d(Tensor *x, int64_t kernel_size, AvgPool1dOptions options);
/* tensor_avg_pool1d as a layer. */
Module *nn_avg_pool1d(int64_t kernel_size, AvgPool1dOptions options);

/* ---- Pooling to a given size: SHAPE(side) or SHAPE(height, width). -1 keeps the input's. ---- */

/* The means of nearly equal parts of x, [N, C, H, W] or [C, H, W]. */
Tensor *tensor_adaptive_avg_pool2d(Tensor *x, Shape output_size);
/* tensor_adaptive_avg_pool2d as a layer. */
Module *nn_adaptive_avg_pool2d(Shape output_size);
/* The same for x [N, C, L] or [C, L]. */
Tensor *tensor_adaptive_avg_pool1d(Tensor *x, int64_t output_size);
/* tensor_adaptive_avg_pool1d as a layer. */
Module *nn_adaptive_avg_pool1d(int64_t output_size);

/* The largest element in each of those parts. Of ties, the first gets the gradient. */
Tensor *tensor_adaptive_max_pool2d(Tensor *x, Shape output_size);
/* tensor_adaptive_max_pool2d as a layer. */
Module *nn_adaptive_max_pool2d(Shape output_size);
/* The same for x [N, C, L] or [C, L]. */
Tensor *tensor_adaptive_max_pool1d(Tensor *x, int64_t output_size);
/* tensor_adaptive_max_pool1d as a layer. */
Module *nn_adaptive_max_pool1d(int64_t output_size);

/* ---- Interpolation ---- */

/* LINEAR is for [N, C, L], BILINEAR and BICUBIC for [N, C, H, W], TRILINEAR for [N, C, D, H, W],
 * and the others for any of those. NEAREST_EXACT is what Pillow calls nearest. */
typedef enum {
    INTERPOLATION_NEAREST,
    INTERPOLATION_NEAREST_EXACT,
    INTERPOLATION_LINEAR,
    INTERPOLATION_BILINEAR,
    INTERPOLATION_BICUBIC,
    INTERPOLATION_TRILINEAR,
    INTERPOLATION_AREA,
} Interpolation;

/* Give a `.size`, with one number or one for each axis, or a `.scale_factor`, or two of those, as
 * in .scale_factor_hw = {2, 1.5}. With `.recompute_scale_factor`, a factor only chooses the size.
 * `.antialias`, for BILINEAR and BICUBIC, filters as Pillow does. */
#define InterpolateOptions_FIELDS(FIELD)                                                           \
    FIELD(Shape, size, {})                                                                         \
    FIELD(double, scale_factor, 0)                                                                 \
    FIELD(Interpolation, mode, INTERPOLATION_NEAREST)                                              \
    FIELD(bool, align_corners, false)                                                              \
    FIELD(bool, recompute_scale_factor, false)                                                     \
    FIELD(bool, antialias, false)                                                                  \
    FIELD(double[2], scale_factor_hw, {})
TAPER_DEFINE_OPTIONS(InterpolateOptions);
InterpolateOptions taper_interpolate_options(void);

/* Resizes the dimensions after N and C. x is floating point, or uint8, which is rounded and clamped
 * after each axis. */
Tensor *tensor_interpolate(Tensor *x, InterpolateOptions options);
/* tensor_interpolate as a layer. */
Module *nn_upsample(InterpolateOptions options);

TAPER_END_API

#ifndef __cplusplus
#define tensor_max_pool2d(x, kernel_size, ...)                                                     \
    TAPER_CALL(tensor_max_pool2d(x, TAPER_INTEGER(kernel_size),                                    \
                                 TAPER_OPTIONS(MaxPool2dOptions, __VA_ARGS__)))
#define nn_max_pool2d(kernel, ...)                                                                 \
    TAPER_CALL(nn_max_pool2d(TAPER_INTEGER(kernel), TAPER_OPTIONS(MaxPool2dOptions, __VA_ARGS__)))
#define tensor_max_pool1d(x, kernel_size, ...)                                                     \
    TAPER_CALL(tensor_max_pool1d(x, TAPER_INTEGER(kernel_size),                                    \
                                 TAPER_OPTIONS(MaxPool1dOptions, __VA_ARGS__)))
#define nn_max_pool1d(kernel, ...)                                                                 \
    TAPER_CALL(nn_max_pool1d(TAPER_INTEGER(kernel), TAPER_OPTIONS(MaxPool1dOptions, __VA_ARGS__)))
#define tensor_avg_pool2d(x, kernel_size, ...)                                                     \
    TAPER_CALL(tensor_avg_pool2d(x, TAPER_INTEGER(kernel_size),                                    \
                                 TAPER_OPTIONS(AvgPool2dOptions, __VA_ARGS__)))
#define nn_avg_pool2d(kernel, ...)                                                                 \
    TAPER_CALL(nn_avg_pool2d(TAPER_INTEGER(kernel), TAPER_OPTIONS(AvgPool2dOptions, __VA_ARGS__)))
#define tensor_avg_pool1d(x, kernel_size, ...)                                                     \
    TAPER_CALL(tensor_avg_pool1d(x, TAPER_INTEGER(kernel_size),                                    \
                                 TAPER_OPTIONS(AvgPool1dOptions, __VA_ARGS__)))
#define nn_avg_pool1d(kernel, ...)                                                                 \
    TAPER_CALL(nn_avg_pool1d(TAPER_INTEGER(kernel), TAPER_OPTIONS(AvgPool1dOptions, __VA_ARGS__)))
#define tensor_interpolate(x, ...)                                                                 \
    TAPER_CALL(tensor_interpolate(x, TAPER_OPTIONS(InterpolateOptions, __VA_ARGS__)))
#define nn_upsample(...) TAPER_CALL(nn_upsample(TAPER_OPTIONS(InterpolateOptions, __VA_ARGS__)))
#endif

#endif
