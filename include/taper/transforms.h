/* Transforms of samples, after torchvision's. An image is [..., C, H, W]. */
#ifndef TAPER_TRANSFORMS_H
#define TAPER_TRANSFORMS_H

#include "creation.h"
#include "data.h"
#include "pooling.h"

TAPER_BEGIN_API

/* ---- Any transform ---- */

/* A function from a tensor to a tensor. Several threads may apply one at once. */
typedef struct Transform Transform;

/* `destroy` frees `user` once nothing uses the transform, or at once if it cannot be made. */
typedef struct {
    void (*destroy)(void *user);
    char end;
} LambdaOptions;
#define LambdaOptions_DEFAULTS .destroy = NULL
LambdaOptions taper_lambda_options(void);

/* A transform of your own. `apply` may run on several threads at once, and leaves x as it is, since
 * that may be a dataset's own memory. To fail, it calls taper_set_error and returns NULL. */
Transform *transform_lambda(Tensor *(*apply)(void *user, Tensor *x), void *user,
                            LambdaOptions options);
/* Applies transforms in order. Takes them over, even on failure. */
Transform *transform_compose(Transform *const *steps, int count);
/* The transformed x, which may be x itself or a view of it. For one seed, random transforms choose
 * as torchvision's do. */
Tensor *transform_apply(const Transform *transform, Tensor *x, GeneratorOptions options);
/* Frees a transform, once no dataset uses it. */
void transform_free(Transform *transform);

/* ---- Transforms of images ---- */

/* Pixels [H, W, C] or [H, W] become an image [C, H, W]; uint8 becomes float32 in [0, 1]. */
Transform *transform_to_tensor(void);
/* (x - mean) / std, for a floating-point image. Each is a number, or has one for each channel. */
Transform *transform_normalize(Tensor *mean, Tensor *std);

typedef struct {
    double p;
    char end;
} RandomFlipOptions;
#define RandomFlipOptions_DEFAULTS .p = 0.5
RandomFlipOptions taper_random_flip_options(void);

/* Swaps left and right, with the probability `.p`. */
Transform *transform_random_horizontal_flip(RandomFlipOptions options);
/* Swaps top and bottom, with the probability `.p`. */
Transform *transform_random_vertical_flip(RandomFlipOptions options);

/* `.antialias` matters only to BILINEAR and BICUBIC. With `.max_ratio`, a side that is more than
 * that many times the other is first cut down to its middle: before a crop, that spares making the
 * parts of a long strip that the crop would drop. */
typedef struct {
    Interpolation interpolation;
    bool antialias;
    int64_t max_ratio;
    char end;
} ResizeOptions;
#define ResizeOptions_DEFAULTS .interpolation = INTERPOLATION_BILINEAR, .antialias = true
ResizeOptions taper_resize_options(void);

/* Resizes to SHAPE(height, width) or, keeping the proportions, to SHAPE(shorter side). The dtype
 * and the order in memory stay. With antialiasing, uint8 pixels are Pillow's. */
Transform *transform_resize(Shape size, ResizeOptions options);

/* The middle of an image, which is padded with zeros if it is too small. `size` is SHAPE(side) or
 * SHAPE(height, width). */
Transform *transform_center_crop(Shape size);

typedef struct {
    int64_t padding;
    double fill;
    char end;
} RandomCropOptions;
#define RandomCropOptions_DEFAULTS .padding = 0
RandomCropOptions taper_random_crop_options(void);

/* A random part of that size, after `.padding` pixels of `.fill` are added on each side. */
Transform *transform_random_crop(Shape size, RandomCropOptions options);

/* The scales are shares of the image's area, and the ratios are width over height. */
typedef struct {
    double min_scale, max_scale, min_ratio, max_ratio;
    Interpolation interpolation;
    bool antialias;
    char end;
} RandomResizedCropOptions;
#define RandomResizedCropOptions_DEFAULTS                                                          \
    .min_scale = 0.08, .max_scale = 1, .min_ratio = 0.75, .max_ratio = 4.0 / 3,                    \
    .interpolation = INTERPOLATION_BILINEAR, .antialias = true
RandomResizedCropOptions taper_random_resized_crop_options(void);

/* A part of random area and proportions, resized to SHAPE(side) or SHAPE(height, width). */
Transform *transform_random_resized_crop(Shape size, RandomResizedCropOptions options);

/* The first three scale by a factor within that much of 1. `.hue` is in turns, at most 0.5. */
typedef struct {
    double brightness, contrast, saturation, hue;
    char end;
} ColorJitterOptions;
#define ColorJitterOptions_DEFAULTS .brightness = 0
ColorJitterOptions taper_color_jitter_options(void);

/* Random changes of colour in a random order, for grey or RGB images of uint8, or in [0, 1]. */
Transform *transform_color_jitter(ColorJitterOptions options);

/* The scales are shares of the image's area, and the ratios are height over width. */
typedef struct {
    double p, min_scale, max_scale, min_ratio, max_ratio, value;
    char end;
} RandomErasingOptions;
#define RandomErasingOptions_DEFAULTS                                                              \
    .p = 0.5, .min_scale = 0.02, .max_scale = 0.33, .min_ratio = 0.3, .max_ratio = 3.3
RandomErasingOptions taper_random_erasing_options(void);

/* Sets a random box to `.value`, with the probability `.p`. */
Transform *transform_random_erasing(RandomErasingOptions options);

/* ---- Batches ---- */

/* `.num_classes` is needed if the targets are classes, and not yet their probabilities. */
typedef struct {
    double alpha;
    int64_t num_classes;
    char end;
} MixupOptions;
#define MixupOptions_DEFAULTS .alpha = 1
MixupOptions taper_mixup_options(void);

/* For a loader's `.collate` to call: stacks inputs and targets, and blends each with the one before
 * it, by one share drawn from Beta(alpha, alpha). The targets come out as probabilities. */
TensorList collate_mixup(const TensorList *samples, int count, MixupOptions options);

/* ---- Datasets ---- */

/* A dataset of the same samples and classes, with the transform applied to each first field. It
 * holds both arguments, so free them whenever you like. */
Dataset *dataset_with_transform(Dataset *dataset, Transform *transform);
/* The same for each last field. */
Dataset *dataset_with_target_transform(Dataset *dataset, Transform *transform);

/* ---- Looking at a batch ---- */

/* `.nrow` is the number of images in a row. `.normalize` maps the lowest value to 0 and the highest
 * to 1. */
typedef struct {
    int64_t nrow, padding;
    bool normalize;
    double pad_value;
    char end;
} MakeGridOptions;
#define MakeGridOptions_DEFAULTS .nrow = 8, .padding = 2
MakeGridOptions taper_make_grid_options(void);

/* Images [N, C, H, W] side by side as one, without gradients, for image_save. As in torchvision,
 * one channel becomes three, and a single image gets no border. */
Tensor *image_make_grid(Tensor *images, MakeGridOptions options);

TAPER_END_API

#ifndef __cplusplus
#define transform_lambda(apply, user, ...)                                                         \
    TAPER_CALL(transform_lambda(apply, user, TAPER_OPTIONS(LambdaOptions, __VA_ARGS__)))
#define transform_compose(...) TAPER_WITH_ARRAY(Transform *, transform_compose, __VA_ARGS__)
#define transform_apply(transform, x, ...)                                                         \
    TAPER_CALL(transform_apply(transform, x, TAPER_OPTIONS(GeneratorOptions, __VA_ARGS__)))
#define transform_normalize(mean, std)                                                             \
    TAPER_CALL(transform_normalize(TAPER_OPERAND(mean), TAPER_OPERAND(std)))
#define transform_random_horizontal_flip(...)                                                      \
    TAPER_CALL(transform_random_horizontal_flip(TAPER_OPTIONS(RandomFlipOptions, __VA_ARGS__)))
#define transform_random_vertical_flip(...)                                                        \
    TAPER_CALL(transform_random_vertical_flip(TAPER_OPTIONS(RandomFlipOptions, __VA_ARGS__)))
#define transform_resize(size, ...)                                                                \
    TAPER_CALL(transform_resize(size, TAPER_OPTIONS(ResizeOptions, __VA_ARGS__)))
#define transform_random_crop(size, ...)                                                           \
    TAPER_CALL(transform_random_crop(size, TAPER_OPTIONS(RandomCropOptions, __VA_ARGS__)))
#define transform_random_resized_crop(size, ...)                                                   \
    TAPER_CALL(                                                                                    \
        transform_random_resized_crop(size, TAPER_OPTIONS(RandomResizedCropOptions, __VA_ARGS__)))
#define transform_color_jitter(...)                                                                \
    TAPER_CALL(transform_color_jitter(TAPER_OPTIONS(ColorJitterOptions, __VA_ARGS__)))
#define transform_random_erasing(...)                                                              \
    TAPER_CALL(transform_random_erasing(TAPER_OPTIONS(RandomErasingOptions, __VA_ARGS__)))
#define collate_mixup(samples, count, ...)                                                         \
    TAPER_CALL(collate_mixup(samples, count, TAPER_OPTIONS(MixupOptions, __VA_ARGS__)))
#define image_make_grid(images, ...)                                                               \
    TAPER_CALL(image_make_grid(images, TAPER_OPTIONS(MakeGridOptions, __VA_ARGS__)))
#endif

#endif
