/* Which elements dropout drops. It is a hash of each one's position, so threads can share the work,
 * and every device makes the same choice. */
#ifndef TAPER_ENGINE_DROPOUT_H
#define TAPER_ENGINE_DROPOUT_H

#include <math.h>

#include "engine/common.h"

typedef struct {
    uint32_t threshold;
    double kept;
} DropoutRule;

static inline DropoutRule dropout_rule(double p) {
    return (DropoutRule){(uint32_t)fmin(p * 0x1p32, UINT32_MAX), p < 1 ? 1 / (1 - p) : 0};
}

static ALWAYS_INLINE uint32_t scramble(uint32_t bits) {
    bits = (bits ^ bits >> 16) * 0x7feb352dU;
    bits = (bits ^ bits >> 15) * 0x846ca68bU;
    return bits ^ bits >> 16;
}

/* What the element at `position` is multiplied by. */
static ALWAYS_INLINE double dropout_factor(DropoutRule rule, uint64_t seed, int64_t position) {
    uint64_t counter = seed + position;
    uint32_t bits = scramble(scramble((uint32_t)counter) ^ (uint32_t)(counter >> 32));
    return bits < rule.threshold ? 0 : rule.kept;
}

#endif
