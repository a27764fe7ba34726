/* Python's indexing. Integers and slices make a view. Masks and tensors of positions then become
 * one tensor of positions in neighbouring dimensions of that view, to gather or scatter by. */
#include "autograd/checks.h"
#include "autograd/ops/internal.h"

enum { INDEX_INT = 1, INDEX_TENSOR, INDEX_SLICE, INDEX_ELLIPSIS, INDEX_NEWAXIS };

TensorIndex index_int(int64_t position) { return (TensorIndex){INDEX_INT, .start = position}; }
TensorIndex index_tensor(Tensor *mask_or_positions) {
    return (TensorIndex){INDEX_TENSOR, .tensor = mask_or_positions};
}
TensorIndex index_slice(int64_t start, int64_t stop, int64_t step) {
    return (TensorIndex){INDEX_SLICE, start, stop, step, NULL};
}
TensorIndex index_ellipsis(void) { return (TensorIndex){.kind = INDEX_ELLIPSIS}; }
TensorIndex index_newaxis(void) { return (TensorIndex){.kind = INDEX_NEWAXIS}; }

/* ---- Gather and scatter, each the other's derivative ---- */

typedef struct {
    DimRange dims;
    bool adds;
} Picking;

static Tensor *gather(Tensor *table, DimRange dims, Tensor *positions);
static Tensor *scatter_(Tensor *table, Picking picking, Tensor *positions, Tensor *values);

static Tensor *gather_backward(const Backward *b, int input) {
    (void)input;
    Tensor *zeros = tensor_zeros(*b->shape, .dtype = b->grad->dtype, .device = device_of(b->grad));
    return scatter_(zeros, (Picking){*(const DimRange *)b->state, .adds = true}, b->input[1],
                    b->grad);
}

static const Operation gather_op = {"tensor_index", "IndexBackward0", gather_backward, {INPUT(1)}};

static Tensor *gather(Tensor *table, DimRange dims, Tensor *positions) {
    return RECORD(&gather_op, compute_gather(gather_op.name, table, dims, positions),
                  INPUTS(table, positions), STATE(dims));
}

static Tensor *scatter_backward(const Backward *b, int input) {
    Picking picking = *(const Picking *)b->state;
    if (input == 2) return gather(b->grad, picking.dims, b->input[1]);
    if (picking.adds) return b->grad;
    Tensor *zero = tensor_zeros(SHAPE(), .dtype = b->grad->dtype, .device = device_of(b->grad));
    return scatter_(tensor_clone(b->grad), picking, b->input[1], zero);
}

static const Operation scatter_op = {
    "tensor_index_put_", "IndexPutBackward0", scatter_backward, {INPUT(1), 0, INPUT(1)}};

static Tensor *scatter_(Tensor *table, Picking picking, Tensor *positions, Tensor *values) {
    if (!table || !values) return NULL;
    Tensor *written =
        compute_scatter(scatter_op.name, table, picking.dims, positions, values, picking.adds);
    return RECORD_WRITE(&scatter_op, written, INPUTS(table, positions, values), STATE(picking));
}

/* ---- Reading the indices ---- */

typedef struct {
    const char *caller;
    Tensor *view;
    int count; /* Of the tensors among the indices. */
    struct {
        Tensor *tensor;
        DimRange dims;
    } tensors[TENSOR_MAX_DIMS];
    DimRange dims; /* These two are set if there are any. */
    Tensor *positions;
} Selection;

/* PyTorch takes uint8 for a mask too, as it did before it had bool. */
static bool is_mask(const Tensor *index) {
    return index->dtype == DTYPE_BOOL || index->dtype == DTYPE_U8;
}

/* How many dimensions an index uses up; -1 if it is no index. */
static int dims_used(const char *caller, const TensorIndex *index) {
    if (index->kind == INDEX_INT || index->kind == INDEX_SLICE) return 1;
    if (index->kind == INDEX_ELLIPSIS || index->kind == INDEX_NEWAXIS) return 0;
    if (index->kind != INDEX_TENSOR)
        return error_raise(caller, "an index was not made by one of the IX macros"), -1;
    if (!PRESENT_IN(caller, index->tensor)) return -1;
    DType dtype = index->tensor->dtype;
    if (dtype_kind(dtype) <= KIND_INTEGER)
        return is_mask(index->tensor) ? index->tensor->shape.ndim : 1;
    return error_raise(caller, "a tensor used as an index must be integer or bool, but is %s",
                       dtype_name(dtype)),
           -1;
}

static Tensor *apply_slice(const char *caller, Tensor *x, int dim, const TensorIndex *slice) {
    if (slice->step <= 0)
        return FAIL_IN(caller, "a slice's step must be positive, but is %" PRId64, slice->step);
    int64_t size = x->shape.size[dim];
    int64_t start = clamp_i64(slice->start < 0 ? slice->start + size : slice->start, 0, size);
    int64_t stop = clamp_i64(slice->stop < 0 ? slice->stop + size : slice->stop, start, size);
    int64_t length = ceil_div(stop - start, slice->step);
    return length == size ? x : slice_view(x, dim, start, length, slice->step);
}

/* Returns the dimension for the next index. */
static int note_tensor(Selection *s, Tensor *index, int dim) {

    if (index->shape.ndim == 0 && !is_mask(index)) {
        s->view = select_view(s->caller, s->view, dim, tensor_item_int(index));
        return dim;
    }
    if (index->shape.ndim == 0) { /* x[True] adds a dimension, and masks that. */
        s->view = tensor_unsqueeze(s->view, dim);
        if (!(index = tensor_unsqueeze(index, 0))) s->view = NULL;
        if (!s->view) return dim;
    }
    int end = dim + (is_mask(index) ? index->shape.ndim : 1);
    Shape masked = shape_slice(&s->view->shape, dim, end);
    if (is_mask(index) && !shapes_match(&masked, &index->shape))
        s->view = FAIL_IN(s->caller,
                          "the mask has the shape %s, but the dimensions that it indexes have %s",
                          SHOW(index->shape), SHOW(masked));
    s->tensors[s->count].tensor = index;
    s->tensors[s->count++].dims = (DimRange){dim, end};
    return end;
}

static bool apply_indices(Selection *s, const TensorIndex *indices, int count) {
    int64_t unused = s->view->shape.ndim, ellipses = 0;
    for (int i = 0; i < count; i++) {
        int used = dims_used(s->caller, &indices[i]);
        if (used < 0) return false;
        unused -= used;
        ellipses += indices[i].kind == INDEX_ELLIPSIS;
    }
    if (unused < 0)
        return FAIL_IN(s->caller, "too many indices for the shape %s", SHOW(s->view->shape));
    if (ellipses > 1) return FAIL_IN(s->caller, "only one index can be an ellipsis");

    for (int i = 0, dim = 0; i < count && s->view; i++) {
        switch (indices[i].kind) {
        case INDEX_INT: s->view = select_view(s->caller, s->view, dim, indices[i].start); break;
        case INDEX_SLICE: s->view = apply_slice(s->caller, s->view, dim++, &indices[i]); break;
        case INDEX_NEWAXIS: s->view = tensor_unsqueeze(s->view, dim++); break;
        case INDEX_ELLIPSIS: dim += (int)unused; break;
        default: dim = note_tensor(s, indices[i].tensor, dim); break;
        }
    }
    return s->view;
}

/* Indexed dimensions that are not neighbours move to the front, as in NumPy. */
static bool gather_dims(Selection *s) {
    Shape order = {0};
    unsigned indexed = 0;
    for (int i = 0; i < s->count; i++)
        for (int d = s->tensors[i].dims.first; d < s->tensors[i].dims.end; d++)
            order.size[order.ndim++] = d, indexed |= 1U << d;
    s->dims = (DimRange){s->tensors[0].dims.first, s->tensors[s->count - 1].dims.end};
    if (s->dims.end - s->dims.first == order.ndim) return true;

    s->dims = (DimRange){0, order.ndim};
    for (int d = 0; d < s->view->shape.ndim; d++)
        if (!(indexed & 1U << d)) order.size[order.ndim++] = d;
    return (s->view = tensor_permute(s->view, order));
}

/* An index as int64 on the view's device: for a mask, the positions at which it is true. */
static Tensor *as_positions(const Selection *s, Tensor *index) {
    Device device = device_of(s->view);
    if (!is_mask(index)) return tensor_to(index, .dtype = DTYPE_I64, .device = device);
    Tensor *mask = tensor_to(index, .dtype = DTYPE_BOOL, .device = device),
           *count = tensor_sum(mask);
    Tensor *positions =
        count ? tensor_new(s->caller, SHAPE(tensor_item_int(count)), DTYPE_I64, device) : NULL;
    return positions && backend_of(positions)->mask_positions(s->caller, positions, mask)
               ? positions
               : NULL;
}

static bool find_positions(Selection *s) {
    Shape shape = {0};
    for (int i = 0; i < s->count; i++) {
        Tensor *index = s->tensors[i].tensor = as_positions(s, s->tensors[i].tensor);
        if (!index) return false;
        if (!shape_broadcast(&shape, &index->shape))
            return FAIL_IN(s->caller, "the indices' shapes %s and %s do not broadcast", SHOW(shape),
                           SHOW(index->shape));
    }
    s->positions = compute_fill(
        s->caller, tensor_new(s->caller, shape, DTYPE_I64, device_of(s->view)), scalar_int(0));
    for (int i = 0; i < s->count && s->positions; i++) {
        Shape indexed =
            shape_slice(&s->view->shape, s->tensors[i].dims.first, s->tensors[i].dims.end);
        Iterator iterator;
        iterator_init(&iterator, &shape, (const Tensor *[]){s->positions, s->tensors[i].tensor}, 2);
        if (!backend_of(s->view)->locate(s->caller, &iterator, shape_numel(&indexed))) return false;
    }
    return s->positions;
}

static bool select_elements(Selection *s, const TensorIndex *indices, int count) {
    if (!PRESENT_IN(s->caller, s->view) || (count > 0 && !PRESENT_IN(s->caller, indices)))
        return false;
    return apply_indices(s, indices, count) &&
           (s->count == 0 || (find_positions(s) && gather_dims(s)));
}

/* ---- The interface ---- */

Tensor *(tensor_index)(Tensor *x, const TensorIndex *indices, int count) {
    TENSOR_SCOPE;
    Selection s = {.caller = __func__, .view = x};
    if (!select_elements(&s, indices, count)) return NULL;
    if (s.count > 0) return tensor_escape(gather(s.view, s.dims, s.positions));
    return tensor_escape(s.view == x ? tensor_view(x, x->shape) : s.view);
}

Tensor *(tensor_index_put_)(Tensor *x, Tensor *value, const TensorIndex *indices, int count) {
    TENSOR_SCOPE;
    Selection s = {.caller = __func__, .view = x};
    if (!PRESENT(value) || !select_elements(&s, indices, count)) return NULL;
    Shape shape =
        s.count > 0 ? picked_shape(&s.view->shape, s.dims, &s.positions->shape) : s.view->shape;
    if (!shape_check(__func__, &shape)) return NULL;
    while (value && value->shape.ndim > shape.ndim && value->shape.size[0] == 1)
        value = tensor_select(value, 0, 0);
    if (!value) return NULL;
    if (s.count == 0) return write_copy(__func__, s.view, value) ? x : NULL;

    if (!check_broadcasts_to(__func__, value, &shape) ||
        !check_number_fits(__func__, value, x->dtype) ||
        !check_writable(__func__, s.view, &value, 1))
        return NULL;
    value = tensor_to(value, .dtype = x->dtype, .device = device_of(x),
                      .copy = value->storage == x->storage);
    return scatter_(s.view, (Picking){s.dims, .adds = false}, s.positions, value) ? x : NULL;
}
