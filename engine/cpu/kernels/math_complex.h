/* The functions of formulas.h on complex numbers. */
#ifndef TAPER_KERNELS_MATH_COMPLEX_H
#define TAPER_KERNELS_MATH_COMPLEX_H

#include <complex.h>

#define ELEMENT_IS_COMPLEX 1

/* A real factor, so that an infinite part does not make the other one NaN. */
static inline Element element_of(double value) { return (Element)value; }
#define math_scale(x, alpha) (__real__(alpha) * (x))

#define math_isnan(x) (isnan(__real__(x)) || isnan(__imag__(x)))
#define math_isinf(x) (isinf(__real__(x)) || isinf(__imag__(x)))
#define math_sign(x) ((x) == 0 ? 0 : (x) / math_abs(x))
#define math_conj(x) (~(x))
#define math_abs LIBM(abs)
#define math_angle LIBM(arg)
#define math_sqrt LIBM(sqrt)
#define math_exp LIBM(exp)
#define math_exp2(x) cexp((x)*M_LN2)
#define math_log LIBM(log)
#define math_log2(x) (clog(x) / M_LN2)
#define math_log10(x) (clog(x) / M_LN10)
#define math_sin LIBM(sin)
#define math_cos LIBM(cos)
#define math_tan LIBM(tan)
#define math_asin LIBM(asin)
#define math_acos LIBM(acos)
#define math_atan LIBM(atan)
#define math_sinh LIBM(sinh)
#define math_cosh LIBM(cosh)
#define math_tanh LIBM(tanh)
#define math_asinh LIBM(asinh)
#define math_acosh LIBM(acosh)
#define math_atanh LIBM(atanh)

static inline Total math_pow(Total base, Total exponent) {
    return exponent == 0 ? 1 : cpow(base, exponent);
}

/* Near 0, these two avoid adding or subtracting 1, which would lose the digits. */
static inline Total math_expm1(Total x) {
    return cabs(x) < 1 ? 2 * cexp(x / 2) * csinh(x / 2) : cexp(x) - 1;
}

static inline Total math_log1p(Total x) {
    return cabs(x) < 0.5 ? 2 * catanh(x / (2 + x)) : clog(1 + x);
}

#endif
