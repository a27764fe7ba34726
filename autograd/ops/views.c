/* Views: each is a new layout, and its derivative undoes that layout. */
#include "autograd/ops/internal.h"

DEFINE_DEFAULTS(FlattenOptions, taper_flatten_options)

/* ---- Other shapes ---- */

static Tensor *reshape_backward(const Backward *b, int input) {
    (void)input;
    return tensor_reshape(b->grad, *b->shape);
}

static const Operation view_op = {"tensor_view", "ViewBackward0", reshape_backward, {0}};
static const Operation unsqueeze_op = {
    "tensor_unsqueeze", "UnsqueezeBackward0", reshape_backward, {0}};
static const Operation reshape_op = {
    "tensor_reshape", "UnsafeViewBackward0", reshape_backward, {0}};

/* Works out a size of -1, and checks that the shape has the elements of x. */
static bool complete_shape(const char *caller, const Tensor *x, Shape *shape) {
    if (!PRESENT_IN(caller, x) || !shape_check_ndim(caller, shape->ndim)) return false;
    Shape asked = *shape;
    int unknown = -1;
    for (int d = 0; d < shape->ndim; d++) {
        if (shape->size[d] != -1) continue;
        if (unknown >= 0)
            return FAIL_IN(caller, "only one size can be -1, but the shape is %s", SHOW(asked));
        shape->size[unknown = d] = 1;
    }
    if (!shape_check(caller, shape)) return false;
    if (unknown >= 0 && shape_numel(shape) == 0)
        return FAIL_IN(caller, "the -1 in %s could be any size", SHOW(asked));
    if (unknown >= 0) shape->size[unknown] = numel_of(x) / shape_numel(shape);
    if (shape_numel(shape) == numel_of(x)) return true;
    return FAIL_IN(caller, "the %" PRId64 " elements of %s do not fit the shape %s", numel_of(x),
                   SHOW(x->shape), SHOW(asked));
}

Tensor *tensor_view(Tensor *x, Shape shape) {
    Layout layout;
    if (!complete_shape(__func__, x, &shape)) return NULL;
    if (!layout_reshape(&x->layout, &shape, &layout))
        return FAIL("the strides %s of %s allow no view of the shape %s; use tensor_reshape",
                    SHOW(shape_from(x->stride, x->shape.ndim)), SHOW(x->shape), SHOW(shape));
    return RECORD_VIEW(&view_op, &layout, INPUTS(x));
}

Tensor *relayout_result(Tensor *result, Layout layout) {
    return RECORD(&reshape_op, tensor_alias(result, &layout), INPUTS(result));
}

Tensor *reshape_result(Tensor *result, Shape shape) {
    if (!result || shapes_match(&result->shape, &shape)) return result;
    return relayout_result(result, layout_contiguous(&shape));
}

Tensor *tensor_reshape(Tensor *x, Shape shape) {
    Layout layout;
    if (!complete_shape(__func__, x, &shape)) return NULL;
    if (layout_reshape(&x->layout, &shape, &layout))
        return RECORD_VIEW(&view_op, &layout, INPUTS(x));
    layout = layout_contiguous(&x->shape);
    Tensor *copy = copied(__func__, x, &layout, x->dtype, device_of(x));
    if (copy) copy->layout = layout_contiguous(&shape);
    return RECORD(&reshape_op, copy, INPUTS(x));
}

Tensor *(tensor_flatten)(Tensor *x, FlattenOptions options) {
    int first = options.start_dim, last = options.end_dim;
    if (!PRESENT(x) || !shape_wrap_dim(__func__, x->shape.ndim, &first) ||
        !shape_wrap_dim(__func__, x->shape.ndim, &last))
        return NULL;
    if (first > last) return FAIL(".start_dim %d comes after .end_dim %d", first, last);
    if (x->shape.ndim == 0) return tensor_reshape(x, SHAPE(1));
    if (first == last) return scope_hold(x);
    Shape merged = shape_slice(&x->shape, first, last + 1);
    Shape front = shape_join(shape_slice(&x->shape, 0, first), SHAPE(shape_numel(&merged)));
    return tensor_reshape(x, shape_join(front, shape_slice(&x->shape, last + 1, x->shape.ndim)));
}

Tensor *tensor_unsqueeze(Tensor *x, int dim) {
    if (!PRESENT(x) || !shape_check_ndim(__func__, x->shape.ndim + 1) ||
        !shape_wrap_dim(__func__, x->shape.ndim + 1, &dim))
        return NULL;
    Layout layout = x->layout;
    for (int d = layout.shape.ndim++; d > dim; d--) {
        layout.shape.size[d] = layout.shape.size[d - 1];
        layout.stride[d] = layout.stride[d - 1];
    }
    layout.stride[dim] = dim < x->shape.ndim ? x->shape.size[dim] * x->stride[dim] : 1;
    layout.shape.size[dim] = 1;
    return RECORD_VIEW(&unsqueeze_op, &layout, INPUTS(x));
}

/* ---- Other orders ---- */

static Tensor *transpose_backward(const Backward *b, int input) {
    (void)input;
    const int *dims = b->state;
    return tensor_transpose(b->grad, dims[0], dims[1]);
}

static const Operation transpose_op = {
    "tensor_transpose", "TransposeBackward0", transpose_backward, {0}};
static const Operation t_op = {"tensor_t", "TBackward0", transpose_backward, {0}};

static Tensor *swap_dims(const Operation *op, Tensor *x, int dim0, int dim1) {
    if (!shape_wrap_dim(op->name, x->shape.ndim, &dim0) ||
        !shape_wrap_dim(op->name, x->shape.ndim, &dim1))
        return NULL;
    int dims[] = {dim0, dim1};
    Layout layout = layout_transpose(&x->layout, dim0, dim1);
    return RECORD_VIEW(op, &layout, INPUTS(x), STATE(dims));
}

Tensor *tensor_transpose(Tensor *x, int dim0, int dim1) {
    return PRESENT(x) ? swap_dims(&transpose_op, x, dim0, dim1) : NULL;
}

Tensor *tensor_t(Tensor *x) {
    if (!PRESENT(x)) return NULL;
    if (x->shape.ndim > 2)
        return FAIL("expected at most 2 dimensions, but the shape is %s; use tensor_transpose",
                    SHOW(x->shape));
    return swap_dims(&t_op, x, 0, -1);
}

static Tensor *permute_backward(const Backward *b, int input) {
    (void)input;
    return tensor_permute(b->grad, *(const Shape *)b->state);
}

static const Operation permute_op = {"tensor_permute", "PermuteBackward0", permute_backward, {0}};

Tensor *tensor_permute(Tensor *x, Shape dims) {
    unsigned listed;
    if (!PRESENT(x) || !shape_wrap_dims(__func__, x->shape.ndim, &dims, &listed)) return NULL;
    if (dims.ndim != x->shape.ndim)
        return FAIL("the order %s does not list each dimension of %s", SHOW(dims), SHOW(x->shape));
    Shape inverse = dims;
    for (int d = 0; d < dims.ndim; d++) inverse.size[dims.size[d]] = d;
    Layout layout = layout_permute(&x->layout, &dims);
    return RECORD_VIEW(&permute_op, &layout, INPUTS(x), STATE(inverse));
}

/* ---- More elements ---- */

static const Operation expand_op = {"tensor_expand", "ExpandBackward0", pass_through, {0}};

Tensor *tensor_expand(Tensor *x, Shape shape) {
    if (!PRESENT(x) || !shape_check_ndim(__func__, shape.ndim)) return NULL;
    for (int d = 1; d <= shape.ndim && d <= x->shape.ndim; d++)
        if (shape.size[shape.ndim - d] == -1)
            shape.size[shape.ndim - d] = x->shape.size[x->shape.ndim - d];
    if (!shape_check(__func__, &shape)) return NULL;
    if (!shape_expands_to(&x->shape, &shape))
        return FAIL("%s cannot be expanded to %s: only sizes of 1 can change", SHOW(x->shape),
                    SHOW(shape));
    Layout layout = layout_expand(&x->layout, &shape);
    return RECORD_VIEW(&expand_op, &layout, INPUTS(x));
}

/* ---- Fewer elements ---- */

typedef struct {
    int dim;
    int64_t start, length, step;
} Slice;

/* For select too, whose gradient lacks the dimension. */
static Tensor *slice_backward(const Backward *b, int input) {
    (void)input;
    const Slice *s = b->state;
    Tensor *part =
        b->grad->shape.ndim < b->shape->ndim ? tensor_unsqueeze(b->grad, s->dim) : b->grad;
    Tensor *whole = tensor_zeros(*b->shape, .dtype = b->grad->dtype, .device = device_of(b->grad));
    return whole && tensor_copy_(slice_view(whole, s->dim, s->start, s->length, s->step), part)
               ? whole
               : NULL;
}

static const Operation slice_op = {"tensor_narrow", "SliceBackward0", slice_backward, {0}};
static const Operation select_op = {"tensor_select", "SelectBackward0", slice_backward, {0}};

Tensor *slice_view(Tensor *x, int dim, int64_t start, int64_t length, int64_t step) {
    Slice slice = {dim, start, length, step};
    Layout layout = layout_slice(&x->layout, dim, start, length, step);
    return RECORD_VIEW(&slice_op, &layout, INPUTS(x), STATE(slice));
}

Tensor *tensor_narrow(Tensor *x, int dim, int64_t start, int64_t length) {
    if (!tensor_has_dim(__func__, x, &dim)) return NULL;
    int64_t size = x->shape.size[dim], first = start < 0 ? start + size : start;
    if (first < 0 || first > size || length < 0 || length > size - first)
        return FAIL("%" PRId64 " positions from %" PRId64
                    " are out of range for dimension %d of %s",
                    length, start, dim, SHOW(x->shape));
    return slice_view(x, dim, first, length, 1);
}

Tensor *select_view(const char *caller, Tensor *x, int dim, int64_t index) {
    if (!tensor_has_dim(caller, x, &dim)) return NULL;
    int64_t size = x->shape.size[dim];
    if (index < -size || index >= size)
        return FAIL_IN(caller, "index %" PRId64 " is out of range for dimension %d of %s", index,
                       dim, SHOW(x->shape));
    Slice slice = {dim, index < 0 ? index + size : index, 1, 1};
    Layout layout = layout_select(&x->layout, dim, slice.start);
    return RECORD_VIEW(&select_op, &layout, INPUTS(x), STATE(slice));
}

Tensor *tensor_select(Tensor *x, int dim, int64_t index) {
    return select_view(__func__, x, dim, index);
}
