/* Elementwise ops. */
#include "cuda/kernels/map.h"
#include "cuda/loop.h"

static bool packs_as_floats(const Iterator *it, int operand) {
    DType dtype = it->dtype[operand];
    if (operand > 0 && it->stride[0][operand] == 0) return true;
    return (dtype_packs(dtype) || dtype == DTYPE_BOOL || (dtype == DTYPE_U8 && operand > 0)) &&
           can_pack(it, operand, FLOAT_PACK);
}

bool cuda_map(const char *caller, MapOp op, const Iterator *iterator, DType dtype, double alpha) {
    if (iterator->numel == 0) return true;
    Iterator it, tail;
    if (dtype == DTYPE_F32 && split_tail(iterator, &it, &tail))
        return cuda_map(caller, op, &it, dtype, alpha) && cuda_map(caller, op, &tail, dtype, alpha);

    it = *iterator;
    MapLaunch map = {.op = op, .dtype = dtype, .alpha = alpha, .is_packed = dtype == DTYPE_F32};
    for (int i = 0; i < it.count; i++) {
        if (is_constant(&it, i)) map.constant[i] = scalar_load(it.dtype[i], it.data[i]);
        map.is_packed = map.is_packed && packs_as_floats(&it, i);
    }
    if (map.is_packed) pack(&it, FLOAT_PACK);
    map.loop = loop_of(&it);
    const Queue *queue = queue_for(caller, it.device[0]);
    return queue && succeeded(caller, launch_map(queue, &map));
}
