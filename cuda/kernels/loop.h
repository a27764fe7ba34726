/* An Iterator as a kernel's argument. */
#ifndef TAPER_CUDA_KERNELS_LOOP_H
#define TAPER_CUDA_KERNELS_LOOP_H

#include <taper/types.h>

#include "cuda/kernels/queue.h"

/* A thread moves at most WIDEST_ACCESS bytes at once, and computes FLOAT_PACK floats together. */
enum { LOOP_OPERANDS = 4, WIDEST_ACCESS = 16, FLOAT_PACK = 8 };

/* A positive number, and the multiplication and shift that divide by it. */
typedef struct {
    int64_t value;
    uint64_t multiplier;
    int shift;
} Divisor;

/* Dimension 0 is the innermost, and strides are in bytes. An operand on the CPU has no data. */
typedef struct {
    int count, ndim;
    int64_t numel;
    Divisor size[TENSOR_MAX_DIMS];
    int64_t stride[TENSOR_MAX_DIMS][LOOP_OPERANDS];
    char *data[LOOP_OPERANDS];
    DType dtype[LOOP_OPERANDS];
} Loop;

/* Lines along one dimension. Each is cut into `pieces` of `span` elements, the last maybe shorter,
 * and `lanes` neighbouring threads of a warp share a piece. */
typedef struct {
    Loop starts;
    int64_t length, stride[LOOP_OPERANDS];
    int64_t span, pieces;
    int lanes;
} LineLoop;

#endif
