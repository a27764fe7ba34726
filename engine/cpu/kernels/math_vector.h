/* The transcendental functions of formulas.h on vectors of floats. They come from libmvec, the C
 * library's vector mathematics, which is good to 4 ulp. Where it lacks one, libm does each lane. */
#ifndef TAPER_KERNELS_MATH_VECTOR_H
#define TAPER_KERNELS_MATH_VECTOR_H

#include "engine/cpu/kernels.h"
#include "engine/cpu/kernels/vector.h"

#define TEXT_OF(word) #word
#define LIBM_NAME(function) TEXT_OF(function)

/* Defines math_<name>. `arguments` is (x) or (x, y), and `lane` what libm is given for lane i. */
#define DEFINE_MATH(name, parameters, arguments, lane, count)                                      \
    static Vector lanes_##name parameters {                                                        \
        for (int i = 0; i < LANES; i++) x[i] = LIBM(name) lane;                                    \
        return x;                                                                                  \
    }                                                                                              \
    static inline Vector math_##name parameters {                                                  \
        static Vector(*_Atomic found) parameters;                                                  \
        Vector(*function) parameters = found;                                                      \
        if (!function) {                                                                           \
            function = libmvec_function(VECTOR_ABI, LANES, count, LIBM_NAME(LIBM(name)));          \
            found = function = function ? function : lanes_##name;                                 \
        }                                                                                          \
        return function arguments;                                                                 \
    }
#define DEFINE_MATH_1(name) DEFINE_MATH(name, (Vector x), (x), (x[i]), 1)
#define DEFINE_MATH_2(name) DEFINE_MATH(name, (Vector x, Vector y), (x, y), (x[i], y[i]), 2)

/* clang-format off */
DEFINE_MATH_1(exp2)  DEFINE_MATH_1(expm1)
DEFINE_MATH_1(log)   DEFINE_MATH_1(log2)  DEFINE_MATH_1(log10) DEFINE_MATH_1(log1p)
DEFINE_MATH_1(sin)   DEFINE_MATH_1(cos)   DEFINE_MATH_1(tan)
DEFINE_MATH_1(asin)  DEFINE_MATH_1(acos)  DEFINE_MATH_1(atan)
DEFINE_MATH_1(sinh)  DEFINE_MATH_1(cosh)  DEFINE_MATH_1(tanh)
DEFINE_MATH_1(asinh) DEFINE_MATH_1(acosh) DEFINE_MATH_1(atanh)
DEFINE_MATH_1(erf)   DEFINE_MATH_1(erfc)
DEFINE_MATH_2(pow)   DEFINE_MATH_2(atan2) DEFINE_MATH_2(hypot)
/* clang-format on */

#if ELEMENT_SIZE == 4
    /* Ours is as fast, and closer. */
    static ALWAYS_INLINE Vector math_exp(Vector x) {
    Element lanes[LANES];
    memcpy(lanes, &x, sizeof x);
#pragma omp simd
    for (int i = 0; i < LANES; i++) lanes[i] = inline_expf(lanes[i]);
    memcpy(&x, lanes, sizeof x);
    return x;
}
#else
                        DEFINE_MATH_1(exp)
#endif

#endif
