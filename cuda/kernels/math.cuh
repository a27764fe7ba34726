/* The functions of formulas.h on integers and floats. */
#ifndef TAPER_CUDA_KERNELS_MATH_CUH
#define TAPER_CUDA_KERNELS_MATH_CUH

#include <concepts>

#include "cuda/kernels/element.cuh"

template <class T> __device__ inline T math_conj(T x) { return x; }
template <class T> __device__ inline T math_scale(T x, T alpha) { return alpha * x; }
template <class T> __device__ inline bool math_isnan(T x) { return x != x; }

template <class T> __device__ inline bool math_is_negative([[maybe_unused]] T x) {
    if constexpr (std::is_unsigned_v<T>) return false;
    else return x < 0;
}

template <class T> __device__ inline T math_sign(T x) { return T((x > 0) - math_is_negative(x)); }

/* ---- Integers, which wrap ---- */

template <std::integral T> __device__ inline bool math_isinf(T) { return false; }
template <std::integral T> __device__ inline bool math_signbit(T x) { return math_is_negative(x); }
template <std::integral T> __device__ inline T math_floor(T x) { return x; }
template <std::integral T> __device__ inline T math_ceil(T x) { return x; }
template <std::integral T> __device__ inline T math_round(T x) { return x; }
template <std::integral T> __device__ inline T math_trunc(T x) { return x; }

template <std::integral T> __device__ inline T math_abs(T x) {
    return math_is_negative(x) ? T(-uint64_t(x)) : x;
}

/* The ops refuse a divisor of 0. Neither that nor the lowest integer over -1 may be divided. */
template <std::integral T> __device__ inline T math_div_trunc(T a, T b) {
    return b == 0 || math_abs(b) == 1 ? T(uint64_t(a) * b) : a / b;
}

template <std::integral T> __device__ inline T math_fmod(T a, T b) {
    return T(a - uint64_t(math_div_trunc(a, b)) * b);
}

template <std::integral T> __device__ inline T math_div_floor(T a, T b) {
    bool rounded_up = math_fmod(a, b) != 0 && math_is_negative(a) != math_is_negative(b);
    return math_div_trunc(a, b) - rounded_up;
}

template <std::integral T> __device__ inline T math_pow(T base, T exponent) {
    if (math_is_negative(exponent) && math_abs(base) != 1) return 0;
    uint64_t result = 1;
    for (uint64_t bits = exponent, power = base; bits; bits >>= 1, power *= power)
        if (bits & 1) result *= power;
    return T(result);
}

/* ---- Floats. Long functions that training seldom needs are calls, to keep kernels small. ---- */

#define DEFINE_MATH_1(linkage, name)                                                               \
    template <std::floating_point T> __device__ linkage T math_##name(T x) { return name(x); }
#define DEFINE_MATH_2(linkage, name)                                                               \
    template <std::floating_point T> __device__ linkage T math_##name(T a, T b) {                  \
        return name(a, b);                                                                         \
    }

/* clang-format off */
DEFINE_MATH_1(inline, floor)        DEFINE_MATH_1(inline, ceil)         DEFINE_MATH_1(inline, trunc)
DEFINE_MATH_1(inline, sqrt)         DEFINE_MATH_1(inline, exp)          DEFINE_MATH_1(inline, tanh)
DEFINE_MATH_1(inline, erf)          DEFINE_MATH_2(inline, copysign)
DEFINE_MATH_1(NEVER_INLINE, exp2)   DEFINE_MATH_1(NEVER_INLINE, expm1)
DEFINE_MATH_1(NEVER_INLINE, log)    DEFINE_MATH_1(NEVER_INLINE, log1p)
DEFINE_MATH_1(NEVER_INLINE, log2)   DEFINE_MATH_1(NEVER_INLINE, log10)
DEFINE_MATH_1(NEVER_INLINE, sin)    DEFINE_MATH_1(NEVER_INLINE, asin)
DEFINE_MATH_1(NEVER_INLINE, cos)    DEFINE_MATH_1(NEVER_INLINE, acos)
DEFINE_MATH_1(NEVER_INLINE, tan)    DEFINE_MATH_1(NEVER_INLINE, atan)
DEFINE_MATH_1(NEVER_INLINE, sinh)   DEFINE_MATH_1(NEVER_INLINE, asinh)
DEFINE_MATH_1(NEVER_INLINE, cosh)   DEFINE_MATH_1(NEVER_INLINE, acosh)
DEFINE_MATH_1(NEVER_INLINE, erfc)   DEFINE_MATH_1(NEVER_INLINE, atanh)
DEFINE_MATH_1(NEVER_INLINE, erfinv) DEFINE_MATH_2(NEVER_INLINE, pow)
DEFINE_MATH_2(NEVER_INLINE, atan2)  DEFINE_MATH_2(NEVER_INLINE, hypot)
DEFINE_MATH_2(NEVER_INLINE, fmod)

template <std::floating_point T> __device__ inline T math_abs(T x) { return fabs(x); }
/* clang-format on */
template <std::floating_point T> __device__ inline T math_round(T x) { return rint(x); }
template <std::floating_point T> __device__ inline bool math_isinf(T x) {
    return fabs(x) == INFINITY;
}
template <std::floating_point T> __device__ inline bool math_signbit(T x) {
    return copysign(T(1), x) < 0;
}
template <std::floating_point T> __device__ inline T math_angle(T x) {
    return math_isnan(x) ? x : x < 0 ? T(M_PI) : 0;
}
template <std::floating_point T> __device__ inline T math_normal_cdf(T x) {
    return erfc(x * T(-M_SQRT1_2)) / 2;
}
template <std::floating_point T> __device__ NEVER_INLINE T math_div_trunc(T a, T b) {
    return trunc(a / b);
}

/* Not floor(a / b), whose quotient may have been rounded up to a whole number. */
template <std::floating_point T> __device__ NEVER_INLINE T math_div_floor(T a, T b) {
    if (b == 0) return a / b;
    T rest = math_fmod(a, b), whole = (a - rest) / b;
    if (rest != 0 && (rest < 0) != (b < 0)) whole -= 1;
    return whole == 0 ? copysign(T(0), a / b) : rint(whole);
}

/* With the sign of b, as in Python. */
template <class T> __device__ inline T math_remainder(T a, T b) {
    T rest = math_fmod(a, b);
    return rest != 0 && math_is_negative(rest) != math_is_negative(b) ? rest + b : rest;
}

#endif
