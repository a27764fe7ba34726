/* The formulas of formulas.h, each expanded into loops that the compiler vectorises. */
#ifndef TAPER_KERNELS_ELEMENTWISE_H
#define TAPER_KERNELS_ELEMENTWISE_H

#include "engine/cpu/kernels.h"
#include "engine/cpu/kernels/element.h"

/* Before a loop whose turns are independent. One that calls libm stays scalar, and that is fine. */
#define SIMD _Pragma("omp simd")
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

#define DEFINE_MAP(name, input_count, expression)                                                  \
    static void map_##name(void *result, const void *const *inputs, int64_t count, double scale) { \
        const Element *as = inputs[0], *bs = inputs[(input_count) > 1];                            \
        const Element *cs = inputs[(input_count)-1], alpha = element_of(scale);                    \
        Element *out = result;                                                                     \
        SIMD for (int64_t i = 0; i < count; i++) {                                                 \
            Element a = as[i], b = bs[i], c = cs[i];                                               \
            (void)b, (void)c, (void)alpha;                                                         \
            out[i] = (Element)(expression);                                                        \
        }                                                                                          \
    }

FOR_EACH_NUMERIC_MAP(DEFINE_MAP)
#if ELEMENT_IS_FLOAT
FOR_EACH_FLOAT_MAP(DEFINE_MAP)
#endif

/* Both folds start from a fresh total and add that to the running one, which makes sums blocked.
 * A long run is folded as STRANDS columns, so that its additions need not wait for each other. */
enum { STRANDS = 32 };

#define DEFINE_REDUCTION(name, start, expression)                                                  \
    static ALWAYS_INLINE Total combine_##name(Total a, Total b) { return expression; }             \
                                                                                                   \
    static void start_##name(void *totals, int64_t count) {                                        \
        for (int64_t i = 0; i < count; i++) ((Total *)totals)[i] = start;                          \
    }                                                                                              \
                                                                                                   \
    static ALWAYS_INLINE void columns_##name(Total *totals, const Element *x, int64_t count,       \
                                             int64_t rows, int64_t row_stride) {                   \
        Total block[STRANDS];                                                                      \
        start_##name(block, count);                                                                \
        for (int64_t row = 0; row < rows; row++)                                                   \
            for (int64_t i = 0; i < count; i++)                                                    \
                block[i] = combine_##name(block[i], x[row * row_stride + i]);                      \
        for (int64_t i = 0; i < count; i++) totals[i] = combine_##name(totals[i], block[i]);       \
    }                                                                                              \
                                                                                                   \
    static void fold_columns_##name(void *totals, const void *x, int64_t count, int64_t rows,      \
                                    int64_t row_stride) {                                          \
        int64_t first = 0;                                                                         \
        for (; first + STRANDS <= count; first += STRANDS)                                         \
            columns_##name((Total *)totals + first, (const Element *)x + first, STRANDS, rows,     \
                           row_stride);                                                            \
        columns_##name((Total *)totals + first, (const Element *)x + first, count - first, rows,   \
                       row_stride);                                                                \
    }                                                                                              \
                                                                                                   \
    static void fold_##name(void *total, const void *run, int64_t count) {                         \
        const Element *x = run;                                                                    \
        Total block = start, strands[STRANDS];                                                     \
        int64_t rows = count / STRANDS;                                                            \
        if (rows > 0) {                                                                            \
            start_##name(strands, STRANDS);                                                        \
            columns_##name(strands, x, STRANDS, rows, STRANDS);                                    \
            for (int i = 0; i < STRANDS; i++) block = combine_##name(block, strands[i]);           \
        }                                                                                          \
        for (int64_t i = rows * STRANDS; i < count; i++) block = combine_##name(block, x[i]);      \
        *(Total *)total = combine_##name(*(Total *)total, block);                                  \
    }

FOR_EACH_REDUCTION(DEFINE_REDUCTION)

#endif
