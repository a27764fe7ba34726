/* Reporting failures. */
#ifndef TAPER_ENGINE_ERROR_H
#define TAPER_ENGINE_ERROR_H

#include <taper/runtime.h>
#include <taper/tensor.h>

#include "engine/common.h"

/* Begin: structs without a list of fields. */
#undef DEFINE_DEFAULTS
#define DEFINE_DEFAULTS(Type, function)                                                            \
    Type function(void) { return (Type){TAPER_DEFAULTS(Type)}; }
/* End: structs without a list of fields. */

#define ERROR_CAPACITY 2048

/* Sets this thread's error to "caller: message". `caller` is the public function at fault, which
 * helpers take as their first argument. */
void error_raise(const char *caller, const char *format, ...) TAPER_PRINTF(2);
/* For a call that was given the result of a failed one: keeps that failure's message. */
void error_propagate(const char *caller);
/* How many failures this thread has had: for telling whether a callback reported its own. */
uint64_t error_count(void);
/* Has failures name `function` instead of their own caller, unless an outer function has asked for
 * that already. Returns what to give error_restore_blame. */
const char *error_take_blame(const char *function);
void error_restore_blame(const char *const *previous);
/* The function that has taken the blame, or else `caller`. */
const char *error_blamed(const char *caller);
#define TAKE_BLAME_IN(caller)                                                                      \
    TAPER_GUARD(const char *, error_restore_blame) = error_take_blame(caller)
#define TAKE_BLAME TAKE_BLAME_IN(__func__)
/* Stops this thread's failures from reaching the handler, for code that reports them elsewhere.
 * Returns the previous setting. */
bool error_mute(bool muted);
void error_unmute(bool *previous);
#define MUTE_ERRORS TAPER_GUARD(bool, error_unmute) = error_mute(true)

/* These are NULL, and so false, to be returned from a function that gives either. */
#define FAIL_IN(caller, ...) (error_raise(caller, __VA_ARGS__), NULL)
#define FAIL(...) FAIL_IN(__func__, __VA_ARGS__)
/* For a reader of files that has a `path`. */
#define REFUSE(reader, format, ...)                                                                \
    FAIL_IN(NULL, "cannot read %s: " format, (reader)->path, ##__VA_ARGS__)

static inline bool all_present(const char *caller, const void *const *arguments, int count) {
    for (int i = 0; i < count; i++) {
        if (arguments[i] == TENSOR_NONE)
            return FAIL_IN(caller, "expected a tensor, but got TENSOR_NONE");
        if (arguments[i] == NULL) return error_propagate(caller), false;
    }
    return true;
}

/* Whether none of these pointers is NULL or TENSOR_NONE. If one is, the error is set. */
#define PRESENT_IN(caller, ...)                                                                    \
    all_present(caller, (const void *[]){__VA_ARGS__}, TAPER_COUNT(const void *, __VA_ARGS__))
#define PRESENT(...) PRESENT_IN(__func__, __VA_ARGS__)

#endif
