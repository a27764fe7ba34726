/* The built-in layers, initialised as PyTorch initialises them. */
#ifndef TAPER_NN_H
#define TAPER_NN_H

#include "functional.h"
#include "module.h"

TAPER_BEGIN_API

/* Runs layers in order, naming them "0", "1" and so on. Takes them over, even on failure. */
Module *nn_sequential(Module *const *layers, int count);

typedef struct {
    bool bias;
    char end;
} LinearOptions;
#define LinearOptions_DEFAULTS .bias = true
LinearOptions taper_linear_options(void);

/* tensor_linear, with the parameters "weight" and "bias". */
Module *nn_linear(int64_t in_features, int64_t out_features, LinearOptions options);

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
/* tensor_max_pool2d as a layer. */
Module *nn_max_pool2d(int64_t kernel_size, MaxPool2dOptions options);
/* tensor_relu as a layer. */
Module *nn_relu(void);
/* Flattens all dimensions but the first. */
Module *nn_flatten(void);
/* tensor_dropout in training mode; nothing in evaluation mode. */
Module *nn_dropout(double p);

TAPER_END_API

#ifndef __cplusplus
#define nn_sequential(...) TAPER_WITH_ARRAY(Module *, nn_sequential, __VA_ARGS__)
#define nn_linear(in, out, ...)                                                                    \
    TAPER_CALL(nn_linear(in, out, TAPER_OPTIONS(LinearOptions, __VA_ARGS__)))
#define nn_conv2d(in, out, kernel, ...)                                                            \
    TAPER_CALL(nn_conv2d(in, out, kernel, TAPER_OPTIONS(Conv2dOptions, __VA_ARGS__)))
#define nn_max_pool2d(kernel, ...)                                                                 \
    TAPER_CALL(nn_max_pool2d(kernel, TAPER_OPTIONS(MaxPool2dOptions, __VA_ARGS__)))
#endif

#endif
