/* Every elementwise op and reduction, as the scalar expression that each back end expands into its
 * kernels. The back end supplies `Element`, the type of a, b, c and alpha, and the math_*
 * functions for it. */
#ifndef TAPER_ENGINE_FORMULAS_H
#define TAPER_ENGINE_FORMULAS_H

/* clang-format off */

/* X(name, inputs, expression), for integers and floats. */
#define FOR_EACH_NUMERIC_MAP(X)                                                                    \
    X(ADD,           2, a + alpha * b)                                                             \
    X(SUB,           2, a - alpha * b)                                                             \
    X(MUL,           2, a * b)                                                                     \
    X(POW,           2, math_pow(a, b))                                                            \
    X(MAXIMUM,       2, a > b || math_isnan(a) ? a : b)                                            \
    X(NEG,           1, -a)                                                                        \
    X(ABS,           1, math_abs(a))                                                               \
    X(SIGN,          1, (a > 0) - math_is_negative(a))                                             \
    X(RELU,          1, math_is_negative(a) ? 0 : a)                                               \
    X(EQ,            2, a == b)                                                                    \
    X(NE,            2, a != b)                                                                    \
    X(LT,            2, a < b)                                                                     \
    X(LE,            2, a <= b)                                                                    \
    X(GT,            2, a > b)                                                                     \
    X(GE,            2, a >= b)                                                                    \
    X(SAME,          2, a == b || (math_isnan(a) && math_isnan(b)))                                \
    X(WHERE,         3, a != 0 ? b : c)

/* The same, for floats only. */
#define FOR_EACH_FLOAT_MAP(X)                                                                      \
    X(DIV,           2, a / b)                                                                     \
    X(EXP,           1, math_exp(a))                                                               \
    X(LOG,           1, math_log(a))                                                               \
    X(SQRT,          1, math_sqrt(a))                                                              \
    X(RELU_BACKWARD, 2, b <= 0 ? 0 : a)

/* X(name, start, expression): the total `a` takes in `b`. The back end supplies the bounds. */
#define FOR_EACH_REDUCTION(X)                                                                      \
    X(SUM, 0,               a + b)                                                                 \
    X(MAX, ELEMENT_LOWEST,  a > b || math_isnan(a) ? a : b)                                        \
    X(MIN, ELEMENT_HIGHEST, a < b || math_isnan(a) ? a : b)

#define MAP_ENUMERATOR(name, ...) MAP_##name,
typedef enum { FOR_EACH_NUMERIC_MAP(MAP_ENUMERATOR) FOR_EACH_FLOAT_MAP(MAP_ENUMERATOR) MAP_COUNT } MapOp;

#define REDUCE_ENUMERATOR(name, ...) REDUCE_##name,
typedef enum { FOR_EACH_REDUCTION(REDUCE_ENUMERATOR) REDUCE_COUNT } ReduceOp;

/* clang-format on */

#endif
