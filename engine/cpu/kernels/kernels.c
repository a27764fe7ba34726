/* One build of the kernels. The Makefile compiles this file for each instruction set and compute
 * dtype, defining ISA_<name>, ELEMENT_<dtype> and the table's name, KERNELS. */
#include "engine/cpu/kernels.h"

#include "engine/cpu/kernels/elementwise.h"
#include "engine/cpu/kernels/multiply.h"
#include "engine/cpu/kernels/transpose.h"

#if ELEMENT_IS_FLOAT
#include "engine/cpu/kernels/pooling.h"
#include "engine/cpu/kernels/softmax.h"
#include "engine/cpu/kernels/update.h"
#endif

#define MAP_ENTRY(name, ...) .map[MAP_##name] = map_##name,
#define REDUCE_ENTRIES(name, ...)                                                                  \
    .start_totals[REDUCE_##name] = start_##name, .fold[REDUCE_##name] = fold_##name,               \
    .fold_columns[REDUCE_##name] = fold_columns_##name,

/* clang-format off */
const Kernels KERNELS = {
    FOR_EACH_NUMERIC_MAP(MAP_ENTRY)
    FOR_EACH_REDUCTION(REDUCE_ENTRIES)
    .transpose = transpose,
    .multiply = multiply,
    .tile_columns = TILE_COLUMNS,
#if ELEMENT_IS_FLOAT
    FOR_EACH_FLOAT_MAP(MAP_ENTRY)
    .max_pool = max_pool,
    .max_unpool = max_unpool,
    .softmax_sums = softmax_sums,
    .softmax = softmax,
    .log_softmax = log_softmax,
    .update = update,
#endif
};
/* clang-format on */
