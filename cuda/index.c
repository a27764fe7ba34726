/* Reading and writing by position. */
#include "cuda/kernels/index.h"
#include "cuda/loop.h"

bool cuda_locate(const char *caller, const Iterator *iterator, int64_t lowest, int64_t size) {
    if (iterator->numel == 0) return true;
    const Queue *queue = queue_for(caller, iterator->device[0]);
    Loop loop = loop_of(iterator);
    return queue && succeeded(caller, launch_locate(queue, &loop, lowest, size));
}

bool cuda_mask_positions(const char *caller, Tensor *positions, const Tensor *mask) {
    if (numel_of(positions) == 0) return true;
    TENSOR_SCOPE;
    Device device = device_of(mask);
    const Queue *queue = queue_for(caller, device);
    Layout layout = layout_contiguous(&mask->shape);
    Tensor *ranks = queue ? copied(caller, mask, &layout, DTYPE_I64, device) : NULL;
    if (!ranks) return false;
    Tensor line = tensor_borrow(ranks, layout_contiguous(&SHAPE(numel_of(mask))));
    return cuda_scan(caller, REDUCE_COUNT, &line, &line, 0) &&
           succeeded(caller, launch_flag_positions(queue, data_of(positions), numel_of(positions),
                                                   data_of(ranks), numel_of(ranks)));
}

/* A lookup lists its dimensions from the outermost. */
static Iterator iterator_of(const Lookup *lookup, const Iterator *it) {
    Iterator entries = {.count = 1, .ndim = lookup->ndim, .numel = 1, .device = {it->device[1]}};
    entries.data[0] = it->data[1];
    for (int d = 0; d < lookup->ndim; d++) {
        int outer = lookup->ndim - 1 - d;
        entries.numel *= lookup->size[outer];
        entries.size[d] = max_i64(lookup->size[outer], 1);
        entries.stride[d][0] = lookup->stride[outer];
    }
    return entries;
}

/* Whether `width` neighbours share a position, as in an embedding's row, and can move together. */
static bool rows_pack(const Iterator *it, const Lookup *lookup, int64_t width) {
    for (int d = 0; d < lookup->ndim; d++)
        if (lookup->stride[d] % (width * dtype_size(it->dtype[1])) != 0) return false;
    return it->stride[0][2] == 0 && can_pack(it, 0, width) && can_pack(it, 1, width);
}

static bool access_table(const char *caller, TableAccess access, Iterator it,
                         const Lookup *lookup) {
    if (it.numel == 0) return true;
    int64_t size = dtype_size(it.dtype[0]), width = access == TABLE_ADD ? 1 : WIDEST_ACCESS / size;
    while (width > 1 && !rows_pack(&it, lookup, width)) width /= 2;
    pack(&it, width);
    Iterator entries = iterator_of(lookup, &it);
    TableLaunch table = {access, loop_of(&it), loop_of(&entries), width * size};
    const Queue *queue = queue_for(caller, it.device[1]);
    return queue && succeeded(caller, launch_table_access(queue, &table));
}

bool cuda_gather(const char *caller, const Iterator *iterator, const Lookup *lookup) {
    return access_table(caller, TABLE_READ, *iterator, lookup);
}

bool cuda_scatter(const char *caller, const Iterator *iterator, const Lookup *lookup, bool add) {
    return access_table(caller, add ? TABLE_ADD : TABLE_WRITE, *iterator, lookup);
}
