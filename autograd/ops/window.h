/* The geometry that convolution and pooling share. */
#ifndef TAPER_AUTOGRAD_OPS_WINDOW_H
#define TAPER_AUTOGRAD_OPS_WINDOW_H

#include <taper/pooling.h>

#include "autograd/tape.h"

/* An option given as one number, or per axis. */
typedef struct {
    int64_t both;
    Shape per_axis;
} WindowOption;

/* Reads and checks the four options. */
bool window_init(const char *caller, Window *window, WindowOption size, WindowOption stride,
                 WindowOption padding, WindowOption dilation);
/* Replaces the height and width of a batch of images by the number of windows along each. */
bool window_fit(const char *caller, const Window *window, bool ceil_mode, Shape *images);
/* A pooling window from its options. */
bool window_for_pooling(const char *caller, Window *window, int64_t kernel_size,
                        MaxPool2dOptions options);

/* x as [N, C, H, W]: one image is a batch of one. */
Tensor *as_image_batch(const char *caller, Tensor *x);
/* Undoes that for the result of an op on `input`, and lets it escape the scope. */
Tensor *escape_image_batch(Tensor *result, const Tensor *input);

#endif
