/* Elementwise ops on any dtypes and strides, through kernels that know arrays of one dtype. */
#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels.h"
#include "engine/pool.h"

typedef struct {
    const Iterator *iterator;
    MapOp op;
    DType dtype;
    double alpha;
} Map;

static void map_runs(void *context, int64_t begin, int64_t end) {
    const Map *map = context;
    const Kernels *kernels = kernels_for(map->dtype);
    Chunk buffers[MAX_OPERANDS];
    struct {
        const char *data;
        int64_t length;
    } buffered[MAX_OPERANDS] = {0}; /* A broadcast input is cast once, not for each run. */

    FOR_EACH_RUN(run, map->iterator, begin, end, CHUNK) {
        const void *inputs[MAX_OPERANDS - 1] = {0};
        for (int i = 1; i < map->iterator->count; i++) {
            Strip input = run_strip(&run, i);
            bool is_direct = strip_is_array(input, map->dtype);
            inputs[i - 1] = is_direct ? input.data : buffers[i].bytes;
            if (is_direct || (buffered[i].data == input.data && buffered[i].length >= run.length))
                continue;
            strip_copy(strip_of(&buffers[i], map->dtype), input, run.length);
            buffered[i].data = input.data;
            buffered[i].length = run.length;
        }
        Strip out = run_strip(&run, 0);
        bool is_direct = strip_is_array(out, map->dtype);
        kernels->map[map->op](is_direct ? out.data : buffers[0].bytes, inputs, run.length,
                              map->alpha);
        if (!is_direct) strip_copy(out, strip_of(&buffers[0], map->dtype), run.length);
    }
}

bool cpu_map(const char *caller, MapOp op, const Iterator *iterator, DType dtype, double alpha) {
    (void)caller;
    parallel_for(iterator->numel, GRAIN, map_runs, &(Map){iterator, op, dtype, alpha});
    return true;
}
