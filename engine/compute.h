/* The general kernels, called on tensors of any device. They check nothing and record nothing. */
#ifndef TAPER_ENGINE_COMPUTE_H
#define TAPER_ENGINE_COMPUTE_H

#include "engine/backend.h"

/* Those that write `out` return it, or NULL if it is NULL or they fail. */

/* Broadcasts, casts, and crosses devices. */
Tensor *compute_copy(const char *caller, Tensor *out, const Tensor *source);
Tensor *compute_fill(const char *caller, Tensor *out, Scalar value);
Tensor *compute_map(const char *caller, MapOp op, Tensor *out, const Tensor *const *inputs,
                    int count, DType dtype, double alpha);
/* out += alpha * x */
Tensor *compute_add(const char *caller, Tensor *out, const Tensor *x, double alpha);

/* Whether there is a kernel for a formula on that dtype. */
bool map_serves(MapOp op, DType dtype);

/* Positions in dimensions `first` up to `end` of a table, counted in row-major order. The values
 * that they pick have the table's shape, with that of the positions for those dimensions.
 * Positions that are `aligned` instead have the table's rank, and pick values of their own shape:
 * along the other dimensions, the table moves with them. */
typedef struct {
    int first, end;
    bool aligned;
} DimRange;
Shape picked_shape(const Shape *table, DimRange dims, const Shape *positions);
Tensor *compute_gather(const char *caller, const Tensor *table, DimRange dims,
                       const Tensor *positions);
/* The values have the table's dtype, and broadcast. */
Tensor *compute_scatter(const char *caller, Tensor *table, DimRange dims, const Tensor *positions,
                        const Tensor *values, bool add);

/* A copy in a layout of the same shape. */
Tensor *copied(const char *caller, const Tensor *x, const Layout *layout, DType dtype,
               Device device);
/* x itself if it has that layout, dtype and device; else a copy that does. */
const Tensor *conformed(const char *caller, const Tensor *x, const Layout *layout, DType dtype,
                        Device device);
/* x or a copy of it, contiguous and on the CPU. */
const Tensor *on_host(const char *caller, const Tensor *x, DType dtype);

#endif
