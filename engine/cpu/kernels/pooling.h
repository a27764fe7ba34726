/* Max pooling, a vector of channels at a time. Backward finds the largest element again, which is
 * cheaper than writing and reading its position. */
#ifndef TAPER_KERNELS_POOLING_H
#define TAPER_KERNELS_POOLING_H

#include "engine/cpu/kernels.h"
#include "engine/cpu/kernels/vector.h"

/* The part of one window that lies within the image: its first element, and its extent and
 * strides along the height and the width. */
typedef struct {
    int64_t first, count[2], stride[2];
} Taps;

static ALWAYS_INLINE Taps taps_at(const Pooling *p, int64_t image, int64_t y, int64_t x) {
    const Window *w = &p->window;
    int64_t place[2] = {y, x}, stride[2] = {p->image[1] * p->channels, p->channels};
    Taps taps = {.first = image * p->image[0] * stride[0]};
    UNROLLED for (int axis = 0; axis < 2; axis++) {
        int64_t start = place[axis] * w->stride[axis] - w->padding[axis], count = w->size[axis];
        for (; start < 0; count--) start += w->dilation[axis];
        while (count > 0 && start + (count - 1) * w->dilation[axis] >= p->image[axis]) count--;
        taps.first += start * stride[axis];
        taps.count[axis] = count;
        taps.stride[axis] = stride[axis] * w->dilation[axis];
    }
    return taps;
}

/* Runs the statement that follows for each tap, with its number and its offset. */
#define FOR_EACH_TAP(number, offset, taps)                                                         \
    for (int64_t row = 0, number = 0; row < (taps).count[0]; row++)                                \
        for (int64_t column = 0, offset = (taps).first + row * (taps).stride[0];                   \
             column < (taps).count[1]; column++, (number)++, (offset) += (taps).stride[1])

/* A later tap wins only if it is larger, or NaN. */
static ALWAYS_INLINE Mask beats(Vector candidate, Vector largest) {
    return (candidate > largest) | math_isnan(candidate);
}

static ALWAYS_INLINE void pool_lanes(Element *out, const Element *values, const Element *x,
                                     Taps taps, int64_t lanes) {
    Vector largest = vector_of(-INFINITY), picked = largest;
    if (taps.count[0] > 0 && taps.count[1] > 0) picked = vector_load(values + taps.first, lanes);
    FOR_EACH_TAP(number, offset, taps) {
        Vector candidate = vector_load(x + offset, lanes);
        Mask wins = beats(candidate, largest);
        largest = vector_select(wins, candidate, largest);
        picked = vector_select(wins, vector_load(values + offset, lanes), picked);
    }
    vector_store(out, picked, lanes);
}

static ALWAYS_INLINE void unpool_lanes(Element *out, const Element *value, const Element *x,
                                       Taps taps, int64_t lanes) {
    Vector largest = vector_of(-INFINITY), added = vector_load(value, lanes);
    Mask winner = {0};
    FOR_EACH_TAP(number, offset, taps) {
        Vector candidate = vector_load(x + offset, lanes);
        Mask wins = beats(candidate, largest);
        largest = vector_select(wins, candidate, largest);
        winner = (wins & (Bits)number) | (~wins & winner);
    }
    FOR_EACH_TAP(number, offset, taps) {
        Vector share = vector_select(winner == (Bits)number, added, vector_of(0));
        vector_store(out + offset, vector_load(out + offset, lanes) + share, lanes);
    }
}

static ALWAYS_INLINE void pool_image(const Pooling *p, int64_t image, bool reverse) {
    Element *out = p->out;
    const Element *values = p->values, *x = p->x;
    int64_t C = p->channels, pixel = image * p->pooled[0] * p->pooled[1] * C;
    for (int64_t i = 0; i < p->pooled[0]; i++) {
        for (int64_t j = 0; j < p->pooled[1]; j++, pixel += C) {
            Taps taps = taps_at(p, image, i, j);
            for (int64_t c = 0; c < C; c += LANES) {
                if (reverse) unpool_lanes(out + c, values + pixel + c, x + c, taps, C - c);
                else pool_lanes(out + pixel + c, values + c, x + c, taps, C - c);
            }
        }
    }
}

static void max_pool(void *pooling, int64_t begin, int64_t end) {
    Pooling p = *(Pooling *)pooling; /* A copy, which the stores cannot alias. */
    for (int64_t image = begin; image < end; image++) pool_image(&p, image, false);
}

static void max_unpool(void *pooling, int64_t begin, int64_t end) {
    Pooling p = *(Pooling *)pooling;
    int64_t size = p.image[0] * p.image[1] * p.channels;
    for (int64_t image = begin; image < end; image++) {
        memset((Element *)p.out + image * size, 0, size * sizeof(Element));
        pool_image(&p, image, true);
    }
}

#endif
