/* The functions of formulas.h on one float. math_vector.h has the transcendental ones. */
#ifndef TAPER_KERNELS_MATH_FLOAT_H
#define TAPER_KERNELS_MATH_FLOAT_H

#define ELEMENT_IS_FLOAT 1
#define ELEMENT_LOWEST (-INFINITY)
#define ELEMENT_HIGHEST INFINITY

static inline Element element_of(double value) { return (Element)value; }

#define math_scale(x, alpha) ((alpha) * (x))
#define math_isnan(x) ((x) != (x))
#define math_isinf(x) (math_abs(x) == INFINITY)
#define math_is_negative(x) ((x) < 0)
#define math_signbit(x) (math_copysign(1, x) < 0)
#define math_sign(x) (((x) > 0) - ((x) < 0))
#define math_conj(x) (x)
#define math_angle(x) (math_isnan(x) ? (x) : (x) < 0 ? (Element)M_PI : 0)
#define math_abs LIBM(fabs)
#define math_copysign LIBM(copysign)
#define math_sqrt LIBM(sqrt)
#define math_floor LIBM(floor)
#define math_ceil LIBM(ceil)
#define math_round LIBM(rint) /* Halves go to the even neighbour. */
#define math_trunc LIBM(trunc)
#define math_fmod LIBM(fmod)
#define math_div_trunc(a, b) math_trunc((a) / (b))

/* With the sign of b, as in Python. */
static inline Element math_remainder(Element a, Element b) {
    Element rest = math_fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Not floor(a / b), whose quotient may have been rounded up to a whole number. */
static inline Element math_div_floor(Element a, Element b) {
    if (b == 0) return a / b;
    Element rest = math_fmod(a, b), quotient = (a - rest) / b;
    if (rest != 0 && (rest < 0) != (b < 0)) quotient -= 1;
    return quotient == 0 ? math_copysign(0, a / b) : math_round(quotient);
}

/* Winitzki's approximation, good to three digits, and then Halley's iteration, which triples them.
 */
static inline Element math_erfinv(Element y) {
    double target = math_abs(y), logarithm = log1p(-target) + log1p(target);
    if (!(target < 1)) return target == 1 ? y * INFINITY : NAN;
    double half_sum = 2 / (M_PI * 0.147) + logarithm / 2;
    double x = sqrt(fmax(sqrt(half_sum * half_sum - logarithm / 0.147) - half_sum, 0));
    for (int i = 0; i < 3; i++) {
        double excess = target < 0.5 ? erf(x) - target : 1 - target - erfc(x);
        x -= excess / (M_2_SQRTPI * exp(-x * x) + x * excess);
    }
    return math_copysign((Element)x, y);
}

#endif
