/* What a test can set and read in the emulator. If TAPER_EMULATOR_FILE names a file of this size,
 * the emulator keeps its controls there, and so shares them with a test and all that it runs. */
#ifndef TAPER_TESTS_EMULATOR_CONTROLS_H
#define TAPER_TESTS_EMULATOR_CONTROLS_H

#include <stdbool.h>
#include <stdint.h>

/* How a kernel's blocks and threads take turns. Mixed: one way or the other for each launch. */
typedef enum { ORDER_MIXED, ORDER_FORWARD, ORDER_BACKWARD } ThreadOrder;

typedef struct {
    int64_t syncs;       /* Calls that make the host wait for a GPU, or that may. */
    int64_t allocations; /* Of device memory and of pinned memory. */
    int64_t launches;    /* Kernels, library calls, copies and fills, unless they are captured. */
    int64_t replays;     /* Launches of graphs. */
    int64_t plans;       /* Searches for an algorithm of cuBLASLt, and plans of cuDNN. */
} Counters;

/* All start as zero. */
typedef struct {
    int64_t memory; /* The bytes that each GPU has, or 0 for 4 GiB. */
    ThreadOrder order;
    Counters counted;
} Controls;

#endif
