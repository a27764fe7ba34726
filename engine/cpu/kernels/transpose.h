/* Transposition, a square of LANES by LANES at a time, in registers. */
#ifndef TAPER_KERNELS_TRANSPOSE_H
#define TAPER_KERNELS_TRANSPOSE_H

#include "engine/cpu/kernels/vector.h"

/* Zipping row i with row i + LANES / 2 rotates the bits of each element's (row, lane) by one.
 * Doing so log2(LANES) times swaps row and lane. */
static ALWAYS_INLINE void transpose_square(Element *out, int64_t out_stride, const Element *x,
                                           int64_t x_stride, int64_t rows, int64_t columns) {
    Vector square[LANES], zipped[LANES];
    UNROLLED for (int j = 0; j < LANES; j++) square[j] =
        j < columns ? vector_load(x + j * x_stride, rows) : vector_of(0);
    UNROLLED for (int round = 0; round < __builtin_ctz(LANES); round++) {
        UNROLLED for (int i = 0; i < LANES; i += 2) {
            zipped[i] = VECTOR_ZIP(square[i / 2], square[(i + LANES) / 2], 0);
            zipped[i + 1] = VECTOR_ZIP(square[i / 2], square[(i + LANES) / 2], 1);
        }
        UNROLLED for (int i = 0; i < LANES; i++) square[i] = zipped[i];
    }
    UNROLLED for (int i = 0; i < LANES; i++) if (i < rows)
        vector_store(out + i * out_stride, square[i], columns);
}

static void transpose(void *out, int64_t out_stride, const void *x, int64_t x_stride, int64_t rows,
                      int64_t columns) {
    for (int64_t j = 0; j < columns; j += LANES) {
        for (int64_t i = 0; i < rows; i += LANES) {
            Element *to = (Element *)out + i * out_stride + j;
            const Element *from = (const Element *)x + j * x_stride + i;
            if (i + LANES <= rows && j + LANES <= columns)
                transpose_square(to, out_stride, from, x_stride, LANES, LANES);
            else transpose_square(to, out_stride, from, x_stride, rows - i, columns - j);
        }
    }
}

#endif
