/* The element type of this build of the kernels, and its mathematical functions. */
#ifndef TAPER_KERNELS_ELEMENT_H
#define TAPER_KERNELS_ELEMENT_H

#include "engine/scalar.h"

/* `Total` is what reductions add up in. `Bits` is the signed integer of an element's size. */
#if defined(ELEMENT_f32)
typedef float Element;
typedef double Total;
typedef int32_t Bits;
#define ELEMENT_SIZE 4
#define ELEMENT_IS_FLOAT 1
#elif defined(ELEMENT_f64)
typedef double Element, Total;
typedef int64_t Bits;
#define ELEMENT_SIZE 8
#define ELEMENT_IS_FLOAT 1
#elif defined(ELEMENT_i64)
typedef int64_t Element, Total, Bits;
#define ELEMENT_SIZE 8
#define ELEMENT_IS_FLOAT 0
#define ELEMENT_LOWEST INT64_MIN
#define ELEMENT_HIGHEST INT64_MAX
#else
typedef uint64_t Element, Total;
typedef int64_t Bits;
#define ELEMENT_SIZE 8
#define ELEMENT_IS_FLOAT 0
#define ELEMENT_LOWEST 0
#define ELEMENT_HIGHEST UINT64_MAX
#endif

#if ELEMENT_IS_FLOAT

#define ELEMENT_LOWEST (-INFINITY)
#define ELEMENT_HIGHEST INFINITY

/* expf without branches or calls, so that loops over it vectorise. It is good to 1 ulp. */
static ALWAYS_INLINE float vector_expf(float x) {
    const float shifter = 0x1.8p23F; /* Adding it leaves a whole number, in the lowest bits. */
    x = x > 89 ? 89 : x;
    x = x < -104 ? -104 : x;
    /* x = n log 2 + r, with log 2 in two parts, the first of which multiplies exactly. */
    float shifted = x * 1.44269504F + shifter, n = shifted - shifter;
    float r = x - n * 0x1.62e4p-1F - n * 0x1.7f7d1cp-20F;
    float series = 1.0F / 5040;
    series = series * r + 1.0F / 720;
    series = series * r + 1.0F / 120;
    series = series * r + 1.0F / 24;
    series = series * r + 1.0F / 6;
    series = series * r + 0.5F;
    series = series * r * r + r + 1;
    /* 2^n as two factors, so that the result may overflow, or be denormal. */
    int32_t power = (int32_t)(float_bits(shifted) - float_bits(shifter)), half = power >> 1;
    return series * bits_float((uint32_t)(half + 127) << 23) *
           bits_float((uint32_t)(power - half + 127) << 23);
}

#define math_exp(x) _Generic(x, float : vector_expf, double : exp)(x)
#define math_log(x) _Generic(x, float : logf, double : log)(x)
#define math_sqrt(x) _Generic(x, float : sqrtf, double : sqrt)(x)
#define math_abs(x) _Generic(x, float : fabsf, double : fabs)(x)
#define math_pow(x, y) _Generic(x, float : powf, double : pow)(x, y)
#define math_isnan(x) ((x) != (x))
#define math_is_negative(x) ((x) < 0)

#else /* Integers, which wrap: the kernels are built with -fwrapv. */

#define math_isnan(x) false
static inline bool math_is_negative(Element x) { return ELEMENT_LOWEST != 0 && (Bits)x < 0; }
static inline Element math_abs(Element x) { return math_is_negative(x) ? -x : x; }

static inline Element math_pow(Element base, Element exponent) {
    if (math_is_negative(exponent) && math_abs(base) != 1) return 0;
    Element result = 1;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, base *= base)
        if (bits & 1) result *= base;
    return result;
}

#endif

static inline Element element_of(double value) {
#if ELEMENT_IS_FLOAT
    return (Element)value;
#else
    return (Element)scalar_to_signed(scalar_float(value), INT64_MAX);
#endif
}

#endif
