/* Running totals. */
#ifndef TAPER_CUDA_KERNELS_SCAN_H
#define TAPER_CUDA_KERNELS_SCAN_H

#include "cuda/kernels/loop.h"
#include "engine/formulas.h"

typedef struct {
    ReduceOp op;
    bool takes_totals; /* Those that an earlier pass left. */
    LineLoop lines;    /* Of x and out, which is totalled as its own dtype is. */
    /* [lines][pieces]. A pass that is `totals_only` writes each piece's total here. Any other finds
     * the running totals of those here, and starts each piece from the one before. */
    void *totals;
    bool totals_only;
} ScanPass;

LAUNCHER launch_scan(const Queue *queue, const ScanPass *pass);

#endif
