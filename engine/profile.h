/* The profiler's records. timed_backend.c makes them, and profile.c keeps and prints them. */
#ifndef TAPER_ENGINE_PROFILE_H
#define TAPER_ENGINE_PROFILE_H

#include <taper/profile.h>

/* Has this thread's kernels count for the derivative of an op, or with NULL for their own callers.
 * Returns what to give profile_restore. */
const char *profile_derivative(const char *op);
void profile_restore(const char *const *previous);
#define PROFILE_DERIVATIVE(op) TAPER_GUARD(const char *, profile_restore) = profile_derivative(op)

/* Puts a timer around each kernel of the CPU's table, for good. */
void time_cpu_backend(void);
/* The time in seconds; or NaN if this kernel is not timed, as one within another is not. */
double profile_enter(void);
void profile_leave(double start, const char *caller, const char *kernel, double flops);

#endif
