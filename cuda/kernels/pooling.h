/* Max pooling and its reverse, on channels-last images of a float dtype. */
#ifndef TAPER_CUDA_KERNELS_POOLING_H
#define TAPER_CUDA_KERNELS_POOLING_H

#include <taper/types.h>

#include "cuda/kernels/queue.h"

/* Along the height or the width: the sizes of the image and of the result, and the window. */
typedef struct {
    int64_t image, pooled;
    int64_t size, stride, padding, dilation;
} PoolingAxis;

typedef struct {
    void *out;
    const void *values, *x;
    DType dtype;
    int64_t images, channels;
    PoolingAxis axis[2];
} Pooling;

/* The two entries of the same names in engine/backend.h. `winners` is room for a number for each
 * pooled element. */
LAUNCHER launch_max_pool(const Queue *queue, const Pooling *pooling);
LAUNCHER launch_max_unpool(const Queue *queue, const Pooling *pooling, uint32_t *winners);

#endif
