/* Moving bits from operand 1 to operand 0, in words of 1, 2, 4, 8 or 16 bytes. */
#ifndef TAPER_CUDA_KERNELS_COPY_H
#define TAPER_CUDA_KERNELS_COPY_H

#include "cuda/kernels/loop.h"

/* If operand 1 has no data, each word is the one at `constant`, on the host. */
LAUNCHER launch_copy(const Queue *queue, const Loop *loop, int64_t word_size, const void *constant);
/* For a loop whose destination is contiguous along dimension 0, and whose source is along 1. */
LAUNCHER launch_transpose(const Queue *queue, const Loop *loop, int64_t word_size);

#endif
