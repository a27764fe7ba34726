/* The optimizers' step, for many tensors in one launch. */
#ifndef TAPER_CUDA_KERNELS_UPDATE_H
#define TAPER_CUDA_KERNELS_UPDATE_H

#include <taper/types.h>

#include "cuda/kernels/queue.h"

/* A batch is the kernel's argument, and so has at most 4 KiB. A block takes one chunk. */
enum { UPDATE_BATCH = 60, UPDATE_CHUNK = 2048 };

typedef enum { RULE_SGD, RULE_ADAMW, RULE_UNSCALE } UpdateRule;

/* What the tensors of a batch have in common. The fields are those of an Update. */
typedef struct {
    UpdateRule rule;
    DType dtype; /* Of weights and gradients. */
    double lr, weight_decay, momentum, dampening, beta2, eps;
    bool nesterov;
    const float *scale;
    bool *overflowed;
} UpdateSettings;

/* Arrays of `count` elements. */
typedef struct {
    void *weight, *state[2];
    const void *grad;
    int64_t *skipped;
    int64_t count, step;
    int64_t first_block; /* It has at least one, even if it is empty. */
} UpdateItem;

typedef struct {
    UpdateSettings settings;
    int count;
    int64_t blocks;
    UpdateItem items[UPDATE_BATCH];
} UpdateBatch;

LAUNCHER launch_update(const Queue *queue, const UpdateBatch *batch);

#endif
