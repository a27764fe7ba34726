/* Pooling and interpolation, as ops and as layers. */
#ifndef TAPER_POOLING_H
#define TAPER_POOLING_H

#include "module.h"
#include "options.h"

TAPER_BEGIN_API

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

/* tensor_max_pool2d as a layer. */
Module *nn_max_pool2d(int64_t kernel_size, MaxPool2dOptions options);

TAPER_END_API

#ifndef __cplusplus
#define tensor_max_pool2d(x, kernel_size, ...)                                                     \
    TAPER_CALL(tensor_max_pool2d(x, kernel_size, TAPER_OPTIONS(MaxPool2dOptions, __VA_ARGS__)))
#define nn_max_pool2d(kernel, ...)                                                                 \
    TAPER_CALL(nn_max_pool2d(kernel, TAPER_OPTIONS(MaxPool2dOptions, __VA_ARGS__)))
#endif

#endif
