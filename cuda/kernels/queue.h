/* What every launch needs. The kernels are C++ and their callers C, so they share only plain
 * structs such as these. */
#ifndef TAPER_CUDA_KERNELS_QUEUE_H
#define TAPER_CUDA_KERNELS_QUEUE_H

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
#define LAUNCHER extern "C" cudaError_t
#else
#define LAUNCHER cudaError_t
#endif

/* What a kernel found wrong with its input. It skips the access, and the host reports the first
 * such fault when it next waits for the device. */
typedef enum { FAULT_NONE, FAULT_INDEX, FAULT_TARGET } FaultKind;
typedef struct {
    int kind;
    int64_t value, limit; /* An index and its dimension's size, or a target and the classes. */
} Fault;

/* One GPU's stream of work. */
typedef struct {
    int device, multiprocessors;
    cudaStream_t stream;
    Fault *fault;
} Queue;

/* A replayed launch cannot change its arguments, so it finds each new seed in memory. */
typedef struct {
    uint64_t value;
    const uint64_t *on_device; /* Used instead, unless NULL. */
} Seed;

#endif
