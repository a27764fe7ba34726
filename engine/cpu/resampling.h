/* What the CPU's resampling asks of its kernels. */
#ifndef TAPER_ENGINE_CPU_RESAMPLING_H
#define TAPER_ENGINE_CPU_RESAMPLING_H

#include "engine/resampling.h"

/* Some rows of a map. Each has `width` places for its weights, which are of the compute dtype. */
typedef struct {
    const Band *bands;
    const void *weights;
    int64_t count, width;
    double bias;
} BandTable;

struct ResamplingKernels {
    /* Each row of out is the bias plus a weighted band of the rows of x, which starts with the
     * first row of the first band. Rows have `length` elements. */
    void (*combine)(void *out, const void *x, int64_t length, BandTable table);
};

#endif
