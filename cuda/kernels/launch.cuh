/* Launching, and what all kernels share. They use nothing that the tests' emulator lacks: no inline
 * PTX, CUB or tensor cores. */
#ifndef TAPER_CUDA_KERNELS_LAUNCH_CUH
#define TAPER_CUDA_KERNELS_LAUNCH_CUH

#include "cuda/kernels/queue.h"

#ifdef __CUDACC__
/* clang-format off */
#define LAUNCH(kernel, grid, block, shared_bytes, stream, ...)                                     \
    (kernel<<<grid, block, shared_bytes, stream>>>(__VA_ARGS__), cudaGetLastError())
/* clang-format on */
#define DYN_SHARED(Type, name)                                                                     \
    extern __shared__ __align__(16) unsigned char name##_bytes[];                                  \
    Type *name = reinterpret_cast<Type *>(name##_bytes)
#endif

enum { WARP = 32, BLOCK = 256 };

/* Enough blocks to fill the GPU, for `count` pieces of work that each take a block. */
inline unsigned grid_for(const Queue *queue, int64_t count) {
    int64_t most = queue->multiprocessors * int64_t{16};
    return static_cast<unsigned>(count < 1 ? 1 : count < most ? count : most);
}

/* Shares 0 to count - 1 among all threads of the grid. */
#define FOR_EACH_INDEX(i, count)                                                                   \
    for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < (count);                  \
         i += int64_t{gridDim.x} * blockDim.x)

__device__ inline void report(Fault *fault, FaultKind kind, int64_t value, int64_t limit) {
    if (atomicCAS(&fault->kind, FAULT_NONE, kind) != FAULT_NONE) return;
    fault->value = value;
    fault->limit = limit;
}

__device__ inline uint64_t seed_of(Seed seed) {
    return seed.on_device ? *seed.on_device : seed.value;
}

#endif
