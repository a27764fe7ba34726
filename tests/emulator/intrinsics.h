/* The atomics, bit tricks and mathematics that nvcc gives every kernel. */
#ifndef TAPER_TESTS_EMULATOR_INTRINSICS_H
#define TAPER_TESTS_EMULATOR_INTRINSICS_H

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <type_traits>

namespace emulator {

/* The same bytes, cut short or followed by zeros. */
template <class To, class From> To reinterpret(From from) {
    static_assert(sizeof(From) <= 8 && sizeof(To) <= 8);
    To to{};
    memcpy((void *)&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

} // namespace emulator

template <class A, class B, class T = decltype(A() + B())> T min(A a, B b) {
    return T(b) < T(a) || a != a ? T(b) : T(a);
}
template <class A, class B, class T = decltype(A() + B())> T max(A a, B b) {
    return T(b) > T(a) || a != a ? T(b) : T(a);
}

/* ---- Atomics. Threads take turns only at barriers, so a missing atomic goes unseen. ---- */

#define EMULATOR_ATOMIC(name, formula)                                                             \
    template <class T> T name(T *address, std::type_identity_t<T> value) {                         \
        T old = *address;                                                                          \
        *address = (formula);                                                                      \
        return old;                                                                                \
    }
EMULATOR_ATOMIC(atomicAdd, old + value)
EMULATOR_ATOMIC(atomicSub, old - value)
EMULATOR_ATOMIC(atomicExch, value)
EMULATOR_ATOMIC(atomicMin, min(old, value))
EMULATOR_ATOMIC(atomicMax, max(old, value))
EMULATOR_ATOMIC(atomicAnd, (old & value))
EMULATOR_ATOMIC(atomicOr, old | value)
EMULATOR_ATOMIC(atomicXor, old ^ value)
EMULATOR_ATOMIC(atomicInc, old >= value ? 0 : old + 1)

template <class T>
T atomicCAS(T *address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
    return atomicExch(address, *address == expected ? value : *address);
}

/* ---- Bits ---- */

template <class T> T __ldg(const T *address) { return *address; }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(uint64_t x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(int64_t x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(int64_t x) { return __builtin_ffsll(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
inline unsigned long long __umul64hi(uint64_t a, uint64_t b) { return __uint128_t{a} * b >> 64; }

inline int __float_as_int(float x) { return emulator::reinterpret<int>(x); }
inline unsigned __float_as_uint(float x) { return emulator::reinterpret<unsigned>(x); }
inline float __int_as_float(int x) { return emulator::reinterpret<float>(x); }
inline float __uint_as_float(unsigned x) { return emulator::reinterpret<float>(x); }
inline long long __double_as_longlong(double x) { return emulator::reinterpret<long long>(x); }
inline double __longlong_as_double(long long x) { return emulator::reinterpret<double>(x); }

/* ---- Mathematics. The fast forms are as exact here as the others. ---- */

/* Macros, since the C library declares these names and does not export them. */
#define __expf(x) expf(x)
#define __logf(x) logf(x)
#define __log2f(x) log2f(x)
#define __powf(x, y) powf(x, y)
#define __sinf(x) sinf(x)
#define __cosf(x) cosf(x)

inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }

inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline double sinpi(double x) { return sin(M_PI * x); }
inline double cospi(double x) { return cos(M_PI * x); }
inline float sinpif(float x) { return sinpi(x); }
inline float cospif(float x) { return cospi(x); }
inline void sincospi(double x, double *s, double *c) { *s = sinpi(x), *c = cospi(x); }
inline void sincospif(float x, float *s, float *c) { *s = sinpif(x), *c = cospif(x); }

/* Newton's iteration, which climbs to the root from 0 because erf is concave there. */
inline double erfinv(double y) {
    double target = fabs(y), x = 0;
    if (!(target < 1)) return target == 1 ? y * INFINITY : NAN;
    for (int i = 0; i < 50; i++)
        x += (target < 0.5 ? target - erf(x) : erfc(x) - (1 - target)) / (M_2_SQRTPI * exp(-x * x));
    return copysign(x, y);
}
inline float erfinv(float y) { return erfinv(double{y}); }

#endif
