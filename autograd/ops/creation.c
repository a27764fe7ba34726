/* New tensors: constant, counted, copied and random. */
#include "autograd/checks.h"
#include "engine/literal.h"

DEFINE_DEFAULTS(TensorOptions, taper_tensor_options)
DEFINE_DEFAULTS(GeneratorOptions, taper_generator_options)

static bool resolve(const char *caller, TensorOptions *options, DType fallback) {
    if (!resolve_dtype(caller, &options->dtype, fallback) ||
        !device_resolve(caller, &options->device, DEVICE_CPU))
        return false;
    if (!options->requires_grad || dtype_kind(options->dtype) >= KIND_FLOAT) return true;
    return FAIL_IN(caller, "a tensor of %s cannot require gradients; give a floating-point .dtype",
                   dtype_name(options->dtype));
}

static Tensor *allocate(const char *caller, Shape shape, TensorOptions options, DType fallback) {
    return resolve(caller, &options, fallback)
               ? tensor_new(caller, shape, options.dtype, options.device)
               : NULL;
}

static Tensor *finish(Tensor *x, TensorOptions options) {
    return x && options.requires_grad ? tensor_requires_grad_(x, true) : x;
}

/* Ends a function that worked out its values on the CPU, in a scope of its own. */
static Tensor *finish_from(const char *caller, Tensor *values, TensorOptions options) {
    if (!values) return NULL;
    return tensor_escape(
        finish((Tensor *)conformed(caller, values, &values->layout, options.dtype, options.device),
               options));
}

/* ---- Given values ---- */

Tensor *(tensor_empty)(Shape shape, TensorOptions options) {
    return finish(allocate(__func__, shape, options, DTYPE_F32), options);
}

Tensor *(tensor_zeros)(Shape shape, TensorOptions options) {
    return finish(
        compute_fill(__func__, allocate(__func__, shape, options, DTYPE_F32), scalar_int(0)),
        options);
}

Tensor *(tensor_ones)(Shape shape, TensorOptions options) {
    return finish(
        compute_fill(__func__, allocate(__func__, shape, options, DTYPE_F32), scalar_int(1)),
        options);
}

Tensor *tensor_from_data(const void *data, DType dtype, Shape shape) {
    if (!resolve_dtype(__func__, &dtype, DTYPE_AUTO) || !shape_check(__func__, &shape)) return NULL;
    int64_t size = shape_numel(&shape) * dtype_size(dtype);
    Tensor *x = size == 0 || PRESENT(data) ? tensor_new(__func__, shape, dtype, DEVICE_CPU) : NULL;
    if (x && size > 0) memcpy(data_of(x), data, size);
    return x;
}

Tensor *(tensor_parse)(const char *literal, TensorOptions options) {
    TENSOR_SCOPE;
    if (!PRESENT(literal) ||
        (options.dtype != DTYPE_AUTO && !resolve_dtype(__func__, &options.dtype, DTYPE_AUTO)))
        return NULL;
    Tensor *values = literal_parse(__func__, literal, options.dtype);
    return values && resolve(__func__, &options, values->dtype)
               ? finish_from(__func__, values, options)
               : NULL;
}

/* ---- arange ---- */

static Tensor *count_integers(int64_t start, int64_t end, int64_t step) {
    uint64_t distance = step > 0 ? (uint64_t)end - start : (uint64_t)start - end;
    uint64_t pace = step > 0 ? (uint64_t)step : -(uint64_t)step;
    uint64_t count = distance / pace + (distance % pace != 0);
    Tensor *x = tensor_new("tensor_arange", SHAPE(count < INT64_MAX ? (int64_t)count : INT64_MAX),
                           DTYPE_I64, DEVICE_CPU);
    for (uint64_t i = 0; x && i < count; i++)
        ((int64_t *)data_of(x))[i] = (int64_t)(start + i * step);
    return x;
}

static Tensor *count_floats(double start, double end, double step) {
    int64_t count = scalar_to_signed(scalar_float(ceil((end - start) / step)), INT64_MAX);
    Tensor *x = tensor_new("tensor_arange", SHAPE(count), DTYPE_F64, DEVICE_CPU);
    for (int64_t i = 0; x && i < count; i++) ((double *)data_of(x))[i] = start + (double)i * step;
    return x;
}

Tensor *(tensor_arange)(Tensor *start, Tensor *end, Tensor *step, TensorOptions options) {
    if (!PRESENT(start, end, step)) return NULL;
    if (numel_of(start) != 1 || numel_of(end) != 1 || numel_of(step) != 1)
        return FAIL("start, end and step must be numbers, but have the shapes %s, %s and %s",
                    SHOW(start->shape), SHOW(end->shape), SHOW(step->shape));
    bool whole = dtype_kind(start->dtype) < KIND_FLOAT && dtype_kind(end->dtype) < KIND_FLOAT &&
                 dtype_kind(step->dtype) < KIND_FLOAT;
    double from = tensor_item(start), to = tensor_item(end), by = tensor_item(step);
    int64_t first = tensor_item_int(start), last = tensor_item_int(end);
    bool backwards =
        whole ? (by > 0 ? last < first : last > first) : (by > 0 ? to < from : to > from);
    if (!isfinite(from) || !isfinite(to) || !isfinite(by) || by == 0 || backwards)
        return FAIL("cannot count from %g to %g in steps of %g", from, to, by);
    if (!resolve(__func__, &options, whole ? DTYPE_I64 : DTYPE_F32)) return NULL;

    TENSOR_SCOPE;
    return finish_from(__func__,
                       whole ? count_integers(first, last, tensor_item_int(step))
                             : count_floats(from, to, by),
                       options);
}

/* ---- Random values ---- */

static Tensor *draw(const char *caller, Tensor *x, Distribution distribution,
                    Generator *generator) {
    return x && backend_of(x)->random(caller, x, &distribution, generator) ? x : NULL;
}

static Tensor *draw_floats(const char *caller, Shape shape, Distribution distribution,
                           TensorOptions options) {
    if (options.dtype != DTYPE_AUTO && !dtype_is_floating_point(options.dtype))
        return FAIL_IN(caller, ".dtype must be floating point, but is %s",
                       dtype_name(options.dtype));
    return finish(
        draw(caller, allocate(caller, shape, options, DTYPE_F32), distribution, options.generator),
        options);
}

Tensor *(tensor_rand)(Shape shape, TensorOptions options) {
    return draw_floats(__func__, shape, (Distribution){RANDOM_UNIFORM, .high = 1}, options);
}

Tensor *(tensor_randn)(Shape shape, TensorOptions options) {
    return draw_floats(__func__, shape, (Distribution){.kind = RANDOM_NORMAL}, options);
}

static bool check_holds(const char *caller, DType dtype, int64_t lowest, int64_t highest) {
    if (scalar_fits(scalar_int(lowest), dtype) && scalar_fits(scalar_int(highest), dtype))
        return true;
    return FAIL_IN(caller, "%s cannot hold the numbers from %" PRId64 " to %" PRId64,
                   dtype_name(dtype), lowest, highest);
}

Tensor *(tensor_randint)(int64_t low, int64_t high, Shape shape, TensorOptions options) {
    if (low >= high)
        return FAIL("low must be less than high, but they are %" PRId64 " and %" PRId64, low, high);
    if (!resolve(__func__, &options, DTYPE_I64) ||
        !check_holds(__func__, options.dtype, low, high - 1))
        return NULL;
    Distribution integers = {RANDOM_INTEGER, .first = low, .count = (uint64_t)high - low};
    return finish(
        draw(__func__, allocate(__func__, shape, options, DTYPE_I64), integers, options.generator),
        options);
}

Tensor *(tensor_randperm)(int64_t n, TensorOptions options) {
    TENSOR_SCOPE;
    if (!resolve(__func__, &options, DTYPE_I64) ||
        !check_holds(__func__, options.dtype, 0, max_i64(n, 1) - 1))
        return NULL;
    Tensor *order = tensor_new(__func__, SHAPE(n), DTYPE_I64, options.device);
    return finish_from(
        __func__,
        draw(__func__, order, (Distribution){.kind = RANDOM_PERMUTATION}, options.generator),
        options);
}

Tensor *(tensor_uniform_)(Tensor *x, double low, double high, GeneratorOptions options) {
    if (!PRESENT(x) || !check_float(__func__, x) || !check_writable(__func__, x, NULL, 0))
        return NULL;
    if (!(low <= high) || !isfinite(high - low))
        return FAIL("cannot draw from %g up to %g", low, high);
    TENSOR_SCOPE;
    Layout layout = layout_dense(&x->layout);
    Tensor *values = tensor_new_strided(__func__, &layout, x->dtype, device_of(x));
    return tensor_copy_(x, draw(__func__, values,
                                (Distribution){RANDOM_UNIFORM, .low = low, .high = high},
                                options.generator));
}
