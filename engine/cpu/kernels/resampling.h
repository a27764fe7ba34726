/* Weighted sums of neighbouring rows. */
#ifndef TAPER_KERNELS_RESAMPLING_H
#define TAPER_KERNELS_RESAMPLING_H

#include "engine/cpu/kernels/vector.h"
#include "engine/cpu/resampling.h"

enum { BAND_VECTORS = 4 };

static ALWAYS_INLINE void combine_band(Element *out, const Element *x, int64_t length,
                                       const Element *weights, int64_t taps, Vector bias) {
    int64_t c = 0;
    for (; c + (int64_t)BAND_VECTORS * LANES <= length; c += (int64_t)BAND_VECTORS * LANES) {
        Vector sums[BAND_VECTORS] = {bias, bias, bias, bias};
        for (int64_t k = 0; k < taps; k++)
            UNROLLED for (int64_t v = 0; v < BAND_VECTORS; v++) sums[v] +=
                weights[k] * vector_load(x + k * length + c + v * LANES, LANES);
        UNROLLED for (int64_t v = 0; v < BAND_VECTORS; v++)
            vector_store(out + c + v * LANES, sums[v], LANES);
    }
    for (; c < length; c += LANES) {
        Vector sum = bias;
        for (int64_t k = 0; k < taps; k++)
            sum += weights[k] * vector_load(x + k * length + c, length - c);
        vector_store(out + c, sum, length - c);
    }
}

static void combine_bands(void *out, const void *x, int64_t length, BandTable table) {
    int64_t origin = table.bands[0].first;
    for (int64_t row = 0; row < table.count; row++) {
        Band band = table.bands[row];
        combine_band((Element *)out + row * length,
                     (const Element *)x + (band.first - origin) * length, length,
                     (const Element *)table.weights + row * table.width, band.end - band.first,
                     vector_of((Element)table.bias));
    }
}

static const struct ResamplingKernels resampling_kernels = {combine_bands};

#endif
