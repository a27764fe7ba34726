/* Reading and writing by position. */
#include <inttypes.h>

#include "engine/cpu/cpu.h"
#include "engine/error.h"
#include "engine/pool.h"

static int64_t *int64_at(Strip strip, int64_t i) {
    return (int64_t *)(strip.data + i * strip.stride);
}

bool cpu_locate(const char *caller, const Iterator *iterator, int64_t size) {
    FOR_EACH_RUN(run, iterator, 0, iterator->numel, INT64_MAX) {
        for (int64_t i = 0; i < run.length; i++) {
            int64_t *position = int64_at(run_strip(&run, 0), i),
                    index = *int64_at(run_strip(&run, 1), i);
            if (index < -size || index >= size)
                return FAIL_IN(caller,
                               "index %" PRId64 " is out of range for a dimension of size %" PRId64,
                               index, size);
            *position = *position * size + (index < 0 ? index + size : index);
        }
    }
    return true;
}

bool cpu_mask_positions(const char *caller, Tensor *positions, const Tensor *mask) {
    TENSOR_SCOPE;
    mask = on_host(caller, mask, DTYPE_BOOL);
    if (!mask) return false;
    const uint8_t *flags = data_of(mask);
    int64_t *next = data_of(positions), count = numel_of(mask);
    for (int64_t i = 0; i < count; i++)
        if (flags[i]) *next++ = i;
    return true;
}

typedef struct {
    const Iterator *iterator;
    const Lookup *lookup;
    void (*move)(Strip values, Strip table, int64_t count);
} Transfer;

static int64_t look_up(const Lookup *lookup, int64_t position) {
    int64_t offset = 0;
    for (int d = lookup->ndim - 1; d > 0; d--) {
        offset += position % lookup->size[d] * lookup->stride[d];
        position /= lookup->size[d];
    }
    return offset + position * lookup->stride[0];
}

static void transfer_runs(void *context, int64_t begin, int64_t end) {
    const Transfer *transfer = context;
    FOR_EACH_RUN(run, transfer->iterator, begin, end, INT64_MAX) {
        Strip positions = run_strip(&run, 2);
        int64_t together = positions.stride == 0 ? run.length : 1; /* One position: a whole row. */
        for (int64_t i = 0; i < run.length; i += together) {
            Strip values = run_strip(&run, 0), table = run_strip(&run, 1);
            values.data += i * values.stride;
            table.data += i * table.stride + look_up(transfer->lookup, *int64_at(positions, i));
            transfer->move(values, table, together);
        }
    }
}

static void write_table(Strip values, Strip table, int64_t count) {
    strip_copy(table, values, count);
}

static void add_to_table(Strip values, Strip table, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        char *at = table.data + i * table.stride;
        Scalar sum = scalar_load(table.dtype, at),
               value = scalar_load(values.dtype, values.data + i * values.stride);
        sum.integer = (int64_t)((uint64_t)sum.integer + (uint64_t)value.integer);
        sum.real += value.real;
        sum.imaginary += value.imaginary;
        scalar_store(table.dtype, at, sum);
    }
}

bool cpu_gather(const char *caller, const Iterator *iterator, const Lookup *lookup) {
    (void)caller;
    parallel_for(iterator->numel, GRAIN, transfer_runs, &(Transfer){iterator, lookup, strip_copy});
    return true;
}

/* On one thread, since positions may repeat. */
bool cpu_scatter(const char *caller, const Iterator *iterator, const Lookup *lookup, bool add) {
    (void)caller;
    transfer_runs(&(Transfer){iterator, lookup, add ? add_to_table : write_table}, 0,
                  iterator->numel);
    return true;
}
