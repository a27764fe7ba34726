/* The CPU's table, and its memory. */
#include <stdlib.h>
#include <unistd.h>

#include "engine/cpu/cpu.h"

static void *allocate(Device device, size_t size) {
    (void)device;
    void *data;
    return posix_memalign(&data, size >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE, size) ? NULL : data;
}

static void release(Device device, void *data) {
    (void)device;
    free(data);
}

static size_t cache_limit(Device device) {
    (void)device;
    static _Atomic size_t half_of_memory;
    if (!half_of_memory)
        half_of_memory = (size_t)sysconf(_SC_PHYS_PAGES) / 2 * (size_t)sysconf(_SC_PAGESIZE);
    return half_of_memory;
}

Backend cpu_backend = {
    .allocate = allocate,
    .release = release,
    .cache_limit = cache_limit,
    .copy = cpu_copy,
    .map = cpu_map,
    .reduce = cpu_reduce,
    .scan = cpu_scan,
    .sort = cpu_sort,
    .random = cpu_random,
    .locate = cpu_locate,
    .mask_positions = cpu_mask_positions,
    .gather = cpu_gather,
    .scatter = cpu_scatter,
    .matmul = cpu_matmul,
    .linalg = cpu_linalg,
    .convolution = cpu_convolution,
    .max_pool = cpu_max_pool,
    .max_unpool = cpu_max_unpool,
    .normalization = cpu_normalization,
    .attention = cpu_attention,
    .recurrence = cpu_recurrence,
    .resampling = cpu_resampling,
    .softmax = cpu_softmax,
    .cross_entropy = cpu_cross_entropy,
    .update = cpu_update,
};
