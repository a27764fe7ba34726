/* The model zoo. */
#ifndef TAPER_MODELS_H
#define TAPER_MODELS_H

#include "module.h"

TAPER_BEGIN_API

/* `.hidden` lists the widths of the hidden layers. */
typedef struct {
    Shape hidden;
    char end;
} MlpOptions;
#define MlpOptions_DEFAULTS .hidden = {2, {512, 512}}
MlpOptions taper_mlp_options(void);

/* A sequence of linear layers with ReLU between them, for inputs [..., in_features]. */
Module *model_mlp(int64_t in_features, int64_t out_features, MlpOptions options);

typedef struct {
    double dropout;
    char end;
} CnnOptions;
#define CnnOptions_DEFAULTS .dropout = 0.25
CnnOptions taper_cnn_options(void);

/* A small classifier of images of the shape [channels, height, width]: two 3x3 convolutions of 32
 * and 64 channels, each with ReLU and 2x2 pooling, then a hidden layer of 128 with dropout. */
Module *model_cnn(Shape image, int64_t num_classes, CnnOptions options);

TAPER_END_API

#ifndef __cplusplus
#define model_mlp(in, out, ...)                                                                    \
    TAPER_CALL(model_mlp(in, out, TAPER_OPTIONS(MlpOptions, __VA_ARGS__)))
#define model_cnn(image, num_classes, ...)                                                         \
    TAPER_CALL(model_cnn(image, num_classes, TAPER_OPTIONS(CnnOptions, __VA_ARGS__)))
#endif

#endif
