/* The functions of formulas.h on complex numbers, in double precision. On a branch cut, the sign of
 * zero says which side is meant. */
#ifndef TAPER_CUDA_KERNELS_MATH_COMPLEX_CUH
#define TAPER_CUDA_KERNELS_MATH_COMPLEX_CUH

#include "cuda/kernels/math.cuh"

using C128 = Complex<double>;

__device__ inline C128 math_conj(C128 z) { return {z.re, -z.im}; }
__device__ inline C128 math_scale(C128 z, C128 alpha) { return alpha.re * z; }
__device__ inline bool math_isinf(C128 z) { return math_isinf(z.re) || math_isinf(z.im); }
__device__ inline double math_abs(C128 z) { return math_hypot(z.re, z.im); }
__device__ inline double math_angle(C128 z) { return math_atan2(z.im, z.re); }
__device__ inline C128 math_sign(C128 z) { return z == 0 ? C128(0) : z / math_abs(z); }

__device__ inline C128 times_i(C128 z) { return {-z.im, z.re}; }
__device__ inline C128 over_i(C128 z) { return {z.im, -z.re}; }
__device__ inline C128 one_plus(C128 z) { return {1 + z.re, z.im}; }

/* a * cos(angle) + i * b * sin(angle). With no angle, an infinite b still gives a real number. */
__device__ inline C128 turned(double a, double b, double angle) {
    return {a * math_cos(angle), angle == 0 ? copysign(1.0, b) * angle : b * math_sin(angle)};
}

__device__ inline NEVER_INLINE C128 math_sqrt(C128 z) {
    if (z == 0 || math_isinf(z.im)) return {fabs(z.im), z.im};
    double larger = sqrt(fabs(z.re) / 2 + math_abs(z) / 2), smaller = fabs(z.im) / (2 * larger);
    return z.re < 0 ? C128(smaller, copysign(larger, z.im)) : C128(larger, copysign(smaller, z.im));
}

__device__ inline NEVER_INLINE C128 math_exp(C128 z) {
    double magnitude = exp(z.re);
    return z.re == -INFINITY ? C128(0) : turned(magnitude, magnitude, z.im);
}

__device__ inline C128 math_log(C128 z) { return {math_log(math_abs(z)), math_angle(z)}; }
__device__ inline C128 math_exp2(C128 z) { return math_exp(M_LN2 * z); }
__device__ inline C128 math_log2(C128 z) { return math_log(z) / M_LN2; }
__device__ inline C128 math_log10(C128 z) { return math_log(z) / M_LN10; }

__device__ inline C128 math_pow(C128 base, C128 exponent) {
    return exponent == 0 ? C128(1) : math_exp(exponent * math_log(base));
}

__device__ inline C128 math_sinh(C128 z) { return turned(math_sinh(z.re), math_cosh(z.re), z.im); }
__device__ inline C128 math_cosh(C128 z) { return turned(math_cosh(z.re), math_sinh(z.re), z.im); }

/* This and the inverses are Kahan's forms, in which nothing cancels. */
__device__ inline NEVER_INLINE C128 math_tanh(C128 z) {
    double t = math_tan(z.im), beta = 1 + t * t, s = math_sinh(z.re);
    if (fabs(z.re) > 20) return {copysign(1.0, z.re), t / (beta * s * s)};
    return C128(beta * s * math_cosh(z.re), t) / (1 + beta * s * s);
}

__device__ inline NEVER_INLINE C128 math_asin(C128 z) {
    C128 a = math_sqrt(one_plus(-z)), b = math_sqrt(one_plus(z));
    return {math_atan2(z.re, a.re * b.re - a.im * b.im), math_asinh(a.re * b.im - a.im * b.re)};
}

__device__ inline NEVER_INLINE C128 math_acos(C128 z) {
    C128 a = math_sqrt(one_plus(-z)), b = math_sqrt(one_plus(z));
    return {2 * math_atan2(a.re, b.re), math_asinh(a.im * b.re - a.re * b.im)};
}

__device__ inline NEVER_INLINE C128 math_atanh(C128 z) {
    double x = fabs(z.re), y = z.im;
    return {copysign(math_log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4, z.re),
            math_atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}

__device__ inline C128 math_acosh(C128 z) {
    C128 angle = math_acos(z);
    return {fabs(angle.im), copysign(angle.re, z.im)};
}

__device__ inline C128 math_sin(C128 z) { return over_i(math_sinh(times_i(z))); }
__device__ inline C128 math_cos(C128 z) { return math_cosh(times_i(z)); }
__device__ inline C128 math_tan(C128 z) { return over_i(math_tanh(times_i(z))); }
__device__ inline C128 math_asinh(C128 z) { return over_i(math_asin(times_i(z))); }
__device__ inline C128 math_atan(C128 z) { return over_i(math_atanh(times_i(z))); }

/* Near 0, these two avoid adding or subtracting 1, which would lose the digits. */
__device__ inline C128 math_expm1(C128 z) {
    return math_abs(z) < 1 ? 2 * math_exp(z / 2) * math_sinh(z / 2) : math_exp(z) - 1;
}

__device__ inline C128 math_log1p(C128 z) {
    return math_abs(z) < 0.5 ? 2 * math_atanh(z / (2 + z)) : math_log(one_plus(z));
}

#endif
