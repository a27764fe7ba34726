/* Where a tensor's elements lie in its storage. These functions only do the arithmetic: their
 * callers have checked the arguments. */
#ifndef TAPER_ENGINE_LAYOUT_H
#define TAPER_ENGINE_LAYOUT_H

#include "engine/shape.h"

/* Element (i, j, ...) is at offset + i * stride[0] + j * stride[1] + ..., counted in elements.
 * Strides are never negative. */
typedef struct {
    Shape shape;
    int64_t stride[TENSOR_MAX_DIMS];
    int64_t offset;
} Layout;

/* ---- Layouts for new tensors. All are dense: without gaps or repeats. ---- */

Layout layout_contiguous(const Shape *shape);
/* `order` lists the dimensions from the outermost to the innermost. */
Layout layout_ordered(const Shape *shape, const int *order);
/* Dimension 1 is innermost. For three dimensions or more. */
Layout layout_channels_last(const Shape *shape);
/* With the dimensions in the order in which the models, broadcast to `shape`, have them. */
Layout layout_like(const Shape *shape, const Layout *const *models, int count);
/* The dense layout closest to `layout`. */
Layout layout_dense(const Layout *layout);

/* ---- Questions ---- */

/* Whether it is layout_contiguous(shape) but for its offset: the commonest case. */
static inline bool layout_is_plain(const Layout *layout, const Shape *shape) {
    int64_t stride = 1;
    for (int d = shape->ndim - 1; d >= 0 && layout->shape.ndim == shape->ndim;
         stride *= shape->size[d--])
        if (layout->shape.size[d] != shape->size[d] || layout->stride[d] != stride || stride == 0)
            return false;
    return layout->shape.ndim == shape->ndim;
}
bool layout_is_contiguous(const Layout *layout);
bool layout_is_dense(const Layout *layout);
/* Whether several elements may share one place, as when expanded or in overlapping windows: a
 * dimension steps less far than those inside it reach. */
bool layout_may_overlap(const Layout *layout);
/* Whether shapes and strides agree, apart from strides that are never used. */
bool layout_matches(const Layout *a, const Layout *b);
/* The number of places from the first element to the last. */
int64_t layout_span(const Layout *layout);

/* The stride along dimension `dim` of `ndim`, once broadcast to that many; 0 if it never steps. */
static inline int64_t layout_broadcast_stride(const Layout *layout, int dim, int ndim) {
    int own = dim - (ndim - layout->shape.ndim);
    return own < 0 || layout->shape.size[own] == 1 ? 0 : layout->stride[own];
}

/* Lists the dimensions of `shape` from the outermost to the innermost in memory. The first model
 * that can tell two dimensions apart decides their order. */
void layout_sort_dims(const Shape *shape, const Layout *const *models, int count, int *order);

/* ---- Views ---- */

Layout layout_permute(const Layout *layout, const Shape *dims);
Layout layout_transpose(const Layout *layout, int dim0, int dim1);
Layout layout_expand(const Layout *layout, const Shape *shape);
Layout layout_slice(const Layout *layout, int dim, int64_t start, int64_t length, int64_t step);
Layout layout_select(const Layout *layout, int dim, int64_t index);
/* With another dimension, the last. There must be room for it. */
Layout layout_append(const Layout *layout, int64_t size, int64_t stride);
/* The same elements in another shape. False if the strides do not allow that. */
bool layout_reshape(const Layout *layout, const Shape *shape, Layout *result);

#endif
