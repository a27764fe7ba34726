/* The memory that tensors share, and the caching allocator behind it. */
#ifndef TAPER_ENGINE_STORAGE_H
#define TAPER_ENGINE_STORAGE_H

#include "engine/common.h"
#include "engine/device.h"

typedef struct Storage Storage;

/* A storage's place in one of the allocator's lists. */
typedef struct {
    Storage *newer, *older;
} CacheLinks;

struct Storage {
    References references;
    char *data;
    size_t capacity;
    Device device;
    const Backend *backend;
    /* Counts writes in place, so that backward can tell that a saved tensor has changed. */
    _Atomic uint64_t version;
    CacheLinks links[2];
};

/* At least `size` bytes, aligned for any vector, on an available device. */
Storage *storage_new(const char *caller, Device device, size_t size);
void storage_release(Storage *storage);

typedef struct {
    size_t live_bytes, cached_bytes;
    int64_t system_allocations; /* How often the cache had nothing to offer. */
} AllocatorStats;

AllocatorStats allocator_stats(Device device);

#endif
