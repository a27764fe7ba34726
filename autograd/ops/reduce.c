/* Sums, means and maxima. */
#include "autograd/ops/pointwise.h"

DEFINE_DEFAULTS(ReduceOptions, taper_reduce_options)
DEFINE_DEFAULTS(KeepdimOptions, taper_keepdim_options)
DEFINE_DEFAULTS(ArgOptions, taper_arg_options)

typedef struct {
    Shape kept;    /* The input's shape, with 1 for each reduced dimension. */
    Shape result;  /* The same or, without keepdim, less those dimensions. */
    int64_t count; /* The elements that go into one result. */
    int dim;       /* The last reduced one. */
} Plan;

static bool make_plan(const char *caller, const Tensor *x, ReduceOptions options, Plan *plan) {
    if (!PRESENT_IN(caller, x) || !check_not_complex(caller, x->dtype)) return false;
    if (options.dim != DIM_NONE && options.dims.ndim != 0)
        return FAIL_IN(caller, "give .dim or .dims, not both");
    if (options.dim != DIM_NONE) options.dims = DIMS(options.dim);
    unsigned reduced;
    if (!shape_wrap_dims(caller, x->shape.ndim, &options.dims, &reduced)) return false;

    *plan = (Plan){.kept = x->shape, .count = 1};
    for (int d = 0; d < x->shape.ndim; d++) {
        bool is_reduced = !reduced || reduced & 1U << d;
        if (is_reduced) plan->count *= x->shape.size[d], plan->kept.size[d] = 1, plan->dim = d;
        if (!is_reduced || options.keepdim)
            plan->result.size[plan->result.ndim++] = plan->kept.size[d];
    }
    return true;
}

static Tensor *reduce(const char *caller, ReduceOp op, const Tensor *x, const Plan *plan,
                      DType dtype, double divisor) {
    Tensor *result = x ? tensor_new(caller, plan->result, dtype, device_of(x)) : NULL;
    if (!result) return NULL;
    Tensor kept = tensor_borrow(result, layout_contiguous(&plan->kept));
    return backend_of(x)->reduce(caller, op, &kept, x, divisor) ? result : NULL;
}

/* A result, or its gradient, in a shape that broadcasts against the input. */
static Tensor *with_dims(Tensor *result, const Plan *plan) {
    return tensor_reshape(result, plan->kept);
}

/* ---- sum and mean ---- */

static Tensor *sum_backward(const Backward *b, int input) {
    (void)input;
    return tensor_expand(with_dims(b->grad, b->state), *b->shape);
}

static const Operation sum_op = {"tensor_sum", "SumBackward0", sum_backward, {0}};
static const Operation sum_dims_op = {"tensor_sum", "SumBackward1", sum_backward, {0}};

static Tensor *mean_backward(const Backward *b, int input) {
    (void)input;
    const Plan *plan = b->state;
    return tensor_expand(tensor_div(with_dims(b->grad, plan), plan->count), *b->shape);
}

static const Operation mean_op = {"tensor_mean", "MeanBackward0", mean_backward, {0}};
static const Operation mean_dims_op = {"tensor_mean", "MeanBackward1", mean_backward, {0}};

static bool names_dims(const ReduceOptions *options) {
    return options->dim != DIM_NONE || options->dims.ndim != 0;
}

static Tensor *add_up(const Operation *op, Tensor *x, const Plan *plan, DType dtype,
                      double divisor) {
    if (!check_not_complex(op->name, dtype)) return NULL;
    TENSOR_SCOPE;
    /* The kernels widen as they read; any other cast comes first. */
    Tensor *terms =
        dtype == x->dtype || dtype == dtype_for_compute(x->dtype) ? x : tensor_type(x, dtype);
    return tensor_escape(RECORD(op, reduce(op->name, REDUCE_SUM, terms, plan, dtype, divisor),
                                INPUTS(terms), STATE(*plan)));
}

Tensor *(tensor_sum)(Tensor *x, ReduceOptions options) {
    Plan plan;
    if (!make_plan(__func__, x, options, &plan)) return NULL;
    if (!resolve_dtype(__func__, &options.dtype,
                       dtype_kind(x->dtype) < KIND_FLOAT ? dtype_for_compute(x->dtype) : x->dtype))
        return NULL;
    return add_up(names_dims(&options) ? &sum_dims_op : &sum_op, x, &plan, options.dtype, 1);
}

Tensor *(tensor_mean)(Tensor *x, ReduceOptions options) {
    Plan plan;
    if (!make_plan(__func__, x, options, &plan) ||
        !resolve_dtype(__func__, &options.dtype, x->dtype))
        return NULL;
    if (dtype_kind(options.dtype) < KIND_FLOAT)
        return FAIL("a mean cannot be %s; give a floating-point .dtype", dtype_name(options.dtype));
    return add_up(names_dims(&options) ? &mean_dims_op : &mean_op, x, &plan, options.dtype,
                  (double)plan.count);
}

/* ---- max ---- */

static Tensor *largest(const char *caller, const Tensor *x, const Plan *plan) {
    if (plan->count == 0)
        return FAIL_IN(caller, "there is no largest of no elements, and the shape is %s",
                       SHOW(x->shape));
    return reduce(caller, REDUCE_MAX, x, plan, x->dtype, 1);
}

/* Where x has the value of its maximum, which may be NaN. */
static Tensor *is_largest(Tensor *x, Tensor *maximum, const Plan *plan) {
    static const Pointwise same_op = {{.name = "tensor_max"}, MAP_SAME, TYPES_COMPARE};
    return binary(&same_op, x, with_dims(maximum, plan), TENSOR_NONE);
}

static Tensor *max_backward(const Backward *b, int input) {
    Tensor *ties = is_largest(b->input[input], b->output, b->state);
    return tensor_where(ties, tensor_div(b->grad, tensor_sum(ties)), 0);
}

static const Operation max_op = {"tensor_max", "MaxBackward1", max_backward, {INPUT(0) | OUTPUT}};

Tensor *tensor_max(Tensor *x) {
    Plan plan;
    if (!make_plan(__func__, x, taper_reduce_options(), &plan)) return NULL;
    return RECORD(&max_op, largest(__func__, x, &plan), INPUTS(x), STATE(plan));
}

/* ---- max along a dimension, with its position ---- */

/* 0, 1, 2 and so on along the reduced dimension. */
static Tensor *positions_along(const Plan *plan, Device device) {
    Shape shape = plan->kept;
    for (int d = 0; d < shape.ndim; d++) shape.size[d] = d == plan->dim ? plan->count : 1;
    return tensor_view(tensor_arange(0, plan->count, 1, .device = device), shape);
}

static Tensor *max_dim_backward(const Backward *b, int input) {
    (void)input;
    const Plan *plan = b->state;
    Tensor *chosen =
        tensor_eq(positions_along(plan, device_of(b->grad)), with_dims(b->input[1], plan));
    return tensor_where(chosen, with_dims(b->grad, plan), 0);
}

static const Operation max_dim_op = {
    "tensor_max_dim", "MaxBackward0", max_dim_backward, {INPUT(1)}};

/* Records nothing. */
static ValuesIndices first_largest(const char *caller, Tensor *x, const Plan *plan) {
    Tensor *values = largest(caller, x, plan);
    if (!values) return (ValuesIndices){0};
    Tensor *candidates =
        tensor_where(is_largest(x, values, plan), positions_along(plan, device_of(x)), plan->count);
    Tensor *indices = reduce(caller, REDUCE_MIN, candidates, plan, DTYPE_I64, 1);
    return (ValuesIndices){indices ? values : NULL, indices};
}

ValuesIndices(tensor_max_dim)(Tensor *x, int dim, KeepdimOptions options) {
    Plan plan;
    if (!make_plan(__func__, x, (ReduceOptions){DIM_NONE, DIMS(dim), .keepdim = options.keepdim},
                   &plan))
        return (ValuesIndices){0};
    TENSOR_SCOPE;
    ValuesIndices found = first_largest(__func__, x, &plan);
    found.values =
        tensor_escape(RECORD(&max_dim_op, found.values, INPUTS(x, found.indices), STATE(plan)));
    return found.values ? (ValuesIndices){found.values, tensor_escape(found.indices)}
                        : (ValuesIndices){0};
}

Tensor *(tensor_argmax)(Tensor *x, ArgOptions options) {
    Plan plan;
    if (!make_plan(__func__, x, (ReduceOptions){options.dim, .keepdim = options.keepdim}, &plan))
        return NULL;
    TENSOR_SCOPE;
    NO_GRAD;
    if (options.dim == DIM_NONE) {
        if (!(x = tensor_flatten(x))) return NULL;
        plan.kept = SHAPE(1);
        plan.dim = 0;
    }
    return tensor_escape(first_largest(__func__, x, &plan).indices);
}
