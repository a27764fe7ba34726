/* Elementwise functions of one tensor. Those with fractional results give float32 for integers. */
#ifndef TAPER_UNARY_H
#define TAPER_UNARY_H

#include "options.h"

TAPER_BEGIN_API

/* ---- Signs and bits ---- */

/* -x */
Tensor *tensor_neg(Tensor *x);
Tensor *tensor_neg_(Tensor *x);
/* |x|, which is real for a complex x. */
Tensor *tensor_abs(Tensor *x);
Tensor *tensor_abs_(Tensor *x);
/* -1, 0 or 1. */
Tensor *tensor_sign(Tensor *x);
Tensor *tensor_sign_(Tensor *x);
/* The same for a real x, and x / |x| for a complex one. */
Tensor *tensor_sgn(Tensor *x);
Tensor *tensor_sgn_(Tensor *x);
/* ~x, or for bools, !x. */
Tensor *tensor_bitwise_not(Tensor *x);
Tensor *tensor_bitwise_not_(Tensor *x);

/* ---- Rounding ---- */

/* Rounds down. */
Tensor *tensor_floor(Tensor *x);
Tensor *tensor_floor_(Tensor *x);
/* Rounds up. */
Tensor *tensor_ceil(Tensor *x);
Tensor *tensor_ceil_(Tensor *x);
/* Rounds towards 0. */
Tensor *tensor_trunc(Tensor *x);
Tensor *tensor_trunc_(Tensor *x);
/* x - trunc(x) */
Tensor *tensor_frac(Tensor *x);
Tensor *tensor_frac_(Tensor *x);

#define RoundOptions_FIELDS(FIELD) FIELD(int, decimals, 0)
TAPER_DEFINE_OPTIONS(RoundOptions);
RoundOptions taper_round_options(void);

/* Rounds to `.decimals` places, which may be negative. Halves go to the even neighbour. */
Tensor *tensor_round(Tensor *x, RoundOptions options);
Tensor *tensor_round_(Tensor *x, RoundOptions options);

/* An infinite replacement stands for the dtype's largest or lowest number. */
#define NanToNumOptions_FIELDS(FIELD)                                                              \
    FIELD(double, nan, 0)                                                                          \
    FIELD(double, posinf, __builtin_inf())                                                         \
    FIELD(double, neginf, -__builtin_inf())
TAPER_DEFINE_OPTIONS(NanToNumOptions);
NanToNumOptions taper_nan_to_num_options(void);

/* Replaces NaN and the two infinities. */
Tensor *tensor_nan_to_num(Tensor *x, NanToNumOptions options);
Tensor *tensor_nan_to_num_(Tensor *x, NanToNumOptions options);

/* ---- Powers and logarithms ---- */

/* x * x */
Tensor *tensor_square(Tensor *x);
Tensor *tensor_square_(Tensor *x);
/* The square root. */
Tensor *tensor_sqrt(Tensor *x);
Tensor *tensor_sqrt_(Tensor *x);
/* 1 / sqrt(x) */
Tensor *tensor_rsqrt(Tensor *x);
Tensor *tensor_rsqrt_(Tensor *x);
/* 1 / x */
Tensor *tensor_reciprocal(Tensor *x);
Tensor *tensor_reciprocal_(Tensor *x);
/* e to the power x. */
Tensor *tensor_exp(Tensor *x);
Tensor *tensor_exp_(Tensor *x);
/* 2 to the power x. */
Tensor *tensor_exp2(Tensor *x);
Tensor *tensor_exp2_(Tensor *x);
/* exp(x) - 1, exact near 0. */
Tensor *tensor_expm1(Tensor *x);
Tensor *tensor_expm1_(Tensor *x);
/* The natural logarithm. */
Tensor *tensor_log(Tensor *x);
Tensor *tensor_log_(Tensor *x);
/* The logarithm to base 2. */
Tensor *tensor_log2(Tensor *x);
Tensor *tensor_log2_(Tensor *x);
/* The logarithm to base 10. */
Tensor *tensor_log10(Tensor *x);
Tensor *tensor_log10_(Tensor *x);
/* log(1 + x), exact near 0. */
Tensor *tensor_log1p(Tensor *x);
Tensor *tensor_log1p_(Tensor *x);
/* 1 / (1 + exp(-x)) */
Tensor *tensor_sigmoid(Tensor *x);
Tensor *tensor_sigmoid_(Tensor *x);

/* ---- Trigonometric and hyperbolic functions ---- */

/* The sine. */
Tensor *tensor_sin(Tensor *x);
Tensor *tensor_sin_(Tensor *x);
/* The cosine. */
Tensor *tensor_cos(Tensor *x);
Tensor *tensor_cos_(Tensor *x);
/* The tangent. */
Tensor *tensor_tan(Tensor *x);
Tensor *tensor_tan_(Tensor *x);
/* The inverse sine. */
Tensor *tensor_asin(Tensor *x);
Tensor *tensor_asin_(Tensor *x);
/* The inverse cosine. */
Tensor *tensor_acos(Tensor *x);
Tensor *tensor_acos_(Tensor *x);
/* The inverse tangent. */
Tensor *tensor_atan(Tensor *x);
Tensor *tensor_atan_(Tensor *x);
/* The hyperbolic sine. */
Tensor *tensor_sinh(Tensor *x);
Tensor *tensor_sinh_(Tensor *x);
/* The hyperbolic cosine. */
Tensor *tensor_cosh(Tensor *x);
Tensor *tensor_cosh_(Tensor *x);
/* The hyperbolic tangent. */
Tensor *tensor_tanh(Tensor *x);
Tensor *tensor_tanh_(Tensor *x);
/* The inverse hyperbolic sine. */
Tensor *tensor_asinh(Tensor *x);
Tensor *tensor_asinh_(Tensor *x);
/* The inverse hyperbolic cosine. */
Tensor *tensor_acosh(Tensor *x);
Tensor *tensor_acosh_(Tensor *x);
/* The inverse hyperbolic tangent. */
Tensor *tensor_atanh(Tensor *x);
Tensor *tensor_atanh_(Tensor *x);
/* Degrees to radians. */
Tensor *tensor_deg2rad(Tensor *x);
Tensor *tensor_deg2rad_(Tensor *x);
/* Radians to degrees. */
Tensor *tensor_rad2deg(Tensor *x);
Tensor *tensor_rad2deg_(Tensor *x);

/* ---- The error function ---- */

/* The error function. */
Tensor *tensor_erf(Tensor *x);
Tensor *tensor_erf_(Tensor *x);
/* 1 - erf(x), exact for large x. */
Tensor *tensor_erfc(Tensor *x);
Tensor *tensor_erfc_(Tensor *x);
/* The inverse of erf. */
Tensor *tensor_erfinv(Tensor *x);
Tensor *tensor_erfinv_(Tensor *x);

/* ---- Complex numbers ---- */

/* A view of the real parts; a real x itself. */
Tensor *tensor_real(Tensor *x);
/* A view of the imaginary parts of a complex x. */
Tensor *tensor_imag(Tensor *x);
/* The conjugates, as a copy; a real x itself. */
Tensor *tensor_conj(Tensor *x);
/* The angle from the positive real axis, from -pi to pi. */
Tensor *tensor_angle(Tensor *x);
/* A view of a complex x with a last dimension of 2: the real and the imaginary part. */
Tensor *tensor_view_as_real(Tensor *x);
/* The reverse, for float32 or float64 pairs that lie side by side. */
Tensor *tensor_view_as_complex(Tensor *x);
/* real + i * imag, of two float32 or two float64 tensors. */
Tensor *tensor_complex(Tensor *real, Tensor *imag);
/* abs * exp(i * angle), of two float32 or two float64 tensors. */
Tensor *tensor_polar(Tensor *abs, Tensor *angle);

TAPER_END_API

#ifndef __cplusplus
#define tensor_round(x, ...) TAPER_CALL(tensor_round(x, TAPER_OPTIONS(RoundOptions, __VA_ARGS__)))
#define tensor_round_(x, ...) TAPER_CALL(tensor_round_(x, TAPER_OPTIONS(RoundOptions, __VA_ARGS__)))
#define tensor_nan_to_num(x, ...)                                                                  \
    TAPER_CALL(tensor_nan_to_num(x, TAPER_OPTIONS(NanToNumOptions, __VA_ARGS__)))
#define tensor_nan_to_num_(x, ...)                                                                 \
    TAPER_CALL(tensor_nan_to_num_(x, TAPER_OPTIONS(NanToNumOptions, __VA_ARGS__)))
#endif

#endif
