/* Arithmetic on denormal floats can be a hundred times slower, and gradients and optimizer state
 * decay into them. The heavy kernels treat them as zero. */
#ifndef TAPER_ENGINE_CPU_DENORMALS_H
#define TAPER_ENGINE_CPU_DENORMALS_H

#include <taper/macros.h>

#if defined(__x86_64__)
#define FLUSH_BITS 0x8040U /* Flush to zero, and denormals are zero. */
static inline uint64_t float_mode(void) { return __builtin_ia32_stmxcsr(); }
static inline void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
#elif defined(__aarch64__)
#define FLUSH_BITS (1U << 24)
static inline uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void set_float_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
#define FLUSH_BITS 0U
static inline uint64_t float_mode(void) { return 0; }
static inline void set_float_mode(uint64_t mode) { (void)mode; }
#endif

static inline uint64_t denormals_flush(void) {
    uint64_t previous = float_mode();
    set_float_mode(previous | FLUSH_BITS);
    return previous;
}

static inline void denormals_restore(const uint64_t *previous) { set_float_mode(*previous); }

/* Until the end of the block, on this thread. */
#define FLUSH_DENORMALS TAPER_GUARD(uint64_t, denormals_restore) = denormals_flush()

#endif
