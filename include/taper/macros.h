/* The machinery behind keyword arguments and scope guards.
 *
 * A function with keyword arguments takes an options struct, and a macro of the same name fills
 * that struct: first the defaults, then what the caller named. C++ and other languages have no
 * call macros; they start from the struct's `taper_*_options()` function. */
#ifndef TAPER_MACROS_H
#define TAPER_MACROS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* clang-format off */

/* The library exports what stands between these two, and nothing else. */
#ifdef __cplusplus
#define TAPER_BEGIN_API _Pragma("GCC visibility push(default)") extern "C" {
#define TAPER_END_API } _Pragma("GCC visibility pop")
#else
#define TAPER_BEGIN_API _Pragma("GCC visibility push(default)")
#define TAPER_END_API _Pragma("GCC visibility pop")
#endif

/* Wraps the whole call, so that a compound literal given as an option outlives it. */
#define TAPER_CALL(...)                                                                            \
    __extension__({                                                                                \
        _Pragma("GCC diagnostic push")                                                             \
        _Pragma("GCC diagnostic ignored \"-Woverride-init\"")                                      \
        _Pragma("GCC diagnostic ignored \"-Wshadow\"")                                             \
        __auto_type taper_result = __VA_ARGS__;                                                    \
        _Pragma("GCC diagnostic pop")                                                              \
        taper_result;                                                                              \
    })

/* Every options struct ends with `end`, so a positional option draws a warning instead of
 * landing in the wrong field. */
#define TAPER_OPTIONS(Type, ...) ((Type){Type##_DEFAULTS, .end = 0, __VA_ARGS__})

#define TAPER_LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define TAPER_COUNT(type, ...) ((int)(sizeof((type[]){0, __VA_ARGS__}) / sizeof(type)) - 1)

/* Calls `call(array, count)` on the remaining arguments. */
#define TAPER_WITH_ARRAY(type, call, ...)                                                          \
    TAPER_CALL(({                                                                                  \
        type taper_items[] = {__VA_ARGS__};                                                        \
        call(taper_items, TAPER_LENGTH(taper_items));                                              \
    }))

/* Declares a variable whose address is passed to `end` when its block is left. */
#define TAPER_JOIN_(a, b) a##b
#define TAPER_JOIN(a, b) TAPER_JOIN_(a, b)
#define TAPER_GUARD(Type, end)                                                                     \
    __attribute__((cleanup(end), unused)) Type TAPER_JOIN(taper_guard, __COUNTER__)

#define TAPER_PRINTF(format_position)                                                              \
    __attribute__((format(printf, format_position, (format_position) + 1)))

/* clang-format on */

#endif
