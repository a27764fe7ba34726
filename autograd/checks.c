#include "autograd/checks.h"

bool check_float(const char *caller, const Tensor *x) {
    if (dtype_kind(x->dtype) == KIND_FLOAT) return true;
    return FAIL_IN(caller,
                   "expected a floating-point tensor, but got %s; convert it with tensor_type",
                   dtype_name(x->dtype));
}

bool check_fractional(const char *caller, const Tensor *x) {
    return dtype_is_complex(x->dtype) || check_float(caller, x);
}

bool check_not_complex(const char *caller, DType dtype) {
    if (dtype_kind(dtype) != KIND_COMPLEX) return true;
    return FAIL_IN(caller, "%s is not supported; use tensor_real or tensor_abs", dtype_name(dtype));
}

bool check_mask(const char *caller, const Tensor *mask) {
    return mask->dtype == DTYPE_BOOL ||
           FAIL_IN(caller, "a mask or condition must be bool, but is %s", dtype_name(mask->dtype));
}

bool check_single(const char *caller, const Tensor *value) {
    return value->shape.ndim == 0 ||
           FAIL_IN(caller, "expected a number or a 0-d tensor, but got the shape %s",
                   SHOW(value->shape));
}

bool check_ndim(const char *caller, const Tensor *x, int fewest, int most) {
    int ndim = x->shape.ndim, limit = ndim < fewest ? fewest : most;
    if (ndim >= fewest && ndim <= most) return true;
    return FAIL_IN(caller, "expected %s%d dimension%s, but the shape is %s",
                   fewest == most  ? ""
                   : ndim < fewest ? "at least "
                                   : "at most ",
                   limit, limit == 1 ? "" : "s", SHOW(x->shape));
}

bool resolve_layout(const char *caller, MemoryFormat format, const Layout *model, Layout *layout) {
    switch (format) {
    case MEMORY_PRESERVE: *layout = layout_dense(model); return true;
    case MEMORY_CONTIGUOUS: *layout = layout_contiguous(&model->shape); return true;
    case MEMORY_CHANNELS_LAST:
        if (model->shape.ndim != 4)
            return FAIL_IN(caller, "channels-last needs 4 dimensions, but the shape is %s",
                           SHOW(model->shape));
        *layout = layout_channels_last(&model->shape);
        return true;
    }
    return FAIL_IN(caller, "%d is not a memory format", (int)format);
}

bool resolve_dims(const char *caller, const Tensor *x, int dim, Shape dims, unsigned *listed) {
    if (dim != DIM_NONE && dims.ndim != 0) return FAIL_IN(caller, "give .dim or .dims, not both");
    if (dim != DIM_NONE) dims = DIMS(dim);
    return shape_wrap_dims(caller, x->shape.ndim, &dims, listed);
}

bool resolve_dtype(const char *caller, DType *dtype, DType fallback) {
    if (*dtype == DTYPE_AUTO) *dtype = fallback;
    if (dtype_is_valid(*dtype)) return true;
    return FAIL_IN(caller, "%d is not a dtype; use one such as DTYPE_F32", (int)*dtype);
}

bool check_number_fits(const char *caller, const Tensor *value, DType dtype) {
    if (!value->is_number) return true;
    Scalar number = scalar_of(value);
    if (number.imaginary != 0 && !dtype_is_complex(dtype) && dtype != DTYPE_BOOL)
        return FAIL_IN(caller, "the number has an imaginary part, which %s cannot hold",
                       dtype_name(dtype));
    if (dtype_kind(value->dtype) != KIND_INTEGER || dtype_kind(dtype) != KIND_INTEGER) return true;
    /* As in PyTorch, -1 means all ones in an unsigned dtype. */
    if (dtype_is_unsigned(dtype) && number.kind == SCALAR_SIGNED && number.integer < 0)
        number = scalar_uint(-(uint64_t)number.integer);
    return scalar_fits(number, dtype) ||
           FAIL_IN(caller, "the number %.0f is out of the range of %s",
                   scalar_to_double(scalar_of(value)), dtype_name(dtype));
}

bool check_broadcast(const char *caller, Shape *shape, const Tensor *x) {
    if (shape_broadcast(shape, &x->shape)) return true;
    return FAIL_IN(
        caller,
        "the shapes %s and %s do not broadcast: counted from the end, sizes must be equal or 1",
        SHOW(*shape), SHOW(x->shape));
}

bool check_same_device(const char *caller, const Tensor *a, const Tensor *b) {
    if (device_equal(device_of(a), device_of(b))) return true;
    return FAIL_IN(caller,
                   "expected tensors on one device, but got %s and %s; move one with tensor_to",
                   device_name(device_of(a)), device_name(device_of(b)));
}

bool check_alike(const char *caller, const char *a_name, const Tensor *a, const char *b_name,
                 const Tensor *b) {
    if (b == TENSOR_NONE) return true;
    if (a->dtype == b->dtype) return check_same_device(caller, a, b);
    return FAIL_IN(caller, "%s is %s, but %s is %s; convert one with tensor_type", a_name,
                   dtype_name(a->dtype), b_name, dtype_name(b->dtype));
}

bool check_bias_for(const char *caller, const Tensor *weight, const Tensor *bias, int64_t outputs) {
    if (bias == TENSOR_NONE) return true;
    if (!PRESENT_IN(caller, bias) || !check_alike(caller, "the weight", weight, "the bias", bias))
        return false;
    if (bias->shape.ndim == 1 && bias->shape.size[0] == outputs) return true;
    return FAIL_IN(caller, "the weight %s needs a bias [%" PRId64 "], but got %s",
                   SHOW(weight->shape), outputs, SHOW(bias->shape));
}

/* ---- Writing in place ---- */

bool check_writable(const char *caller, const Tensor *target, Tensor *const *sources, int count) {
    if (layout_may_overlap(&target->layout))
        return FAIL_IN(caller, "the tensor to write has overlapping memory, as an expanded or "
                               "unfolded one has; clone it first");
    const History *history = history_of(target);
    if (!history || !autograd_is_enabled()) return true;

    const Node *origin = node_of(history->base ? history->base : target);
    if (origin && !origin->operation)
        return FAIL_IN(
            caller,
            "%sa leaf that requires gradients cannot be changed in place; do that under NO_GRAD",
            history->base ? "a view of " : "");
    if (history->is_untracked_view &&
        (history->source_required_grad || is_recording(sources, count)))
        return FAIL_IN(caller,
                       "a view made under NO_GRAD or by autograd_apply cannot be changed in "
                       "place while gradients are recorded; use NO_GRAD, or change a clone");
    return true;
}

bool check_broadcasts_to(const char *caller, const Tensor *value, const Shape *shape) {
    if (shape_expands_to(&value->shape, shape)) return true;
    return FAIL_IN(caller, "a value of the shape %s does not broadcast to %s", SHOW(value->shape),
                   SHOW(*shape));
}

bool check_fits(const char *caller, const Tensor *target, DType dtype, const Shape *shape) {
    if (dtype_kind(dtype) > dtype_kind(target->dtype))
        return FAIL_IN(caller, "the result is %s, which cannot be stored in a tensor of %s",
                       dtype_name(dtype), dtype_name(target->dtype));
    if (shapes_match(shape, &target->shape)) return true;
    return FAIL_IN(caller, "the result has the shape %s, but the tensor to write has %s",
                   SHOW(*shape), SHOW(target->shape));
}

Tensor *safe_to_read(const char *caller, Tensor *source, const Tensor *target) {
    if (!may_share_memory(source, target) || numel_of(target) == 0) return source;
    const char *read = data_of(source), *written = data_of(target);
    bool apart = read + layout_span(&source->layout) * dtype_size(source->dtype) <= written ||
                 written + layout_span(&target->layout) * dtype_size(target->dtype) <= read;
    bool same = read == written && source->dtype == target->dtype &&
                shape_expands_to(&source->shape, &target->shape);
    if (same) {
        Layout expanded = layout_expand(&source->layout, &target->shape);
        same = layout_matches(&expanded, &target->layout);
    }
    if (apart || same) return source;
    /* Tensors with gaps, such as two columns, may interleave without touching. */
    if (!layout_is_dense(&source->layout) || !layout_is_dense(&target->layout))
        return tensor_clone(source);
    return FAIL_IN(
        caller, "an input and the tensor to write have overlapping memory; clone the input first");
}

Tensor *apart_from(const Tensor *target, Tensor *source) {
    if (!PRESENT(target, source)) return NULL;
    return may_share_memory(source, target) ? tensor_clone(source) : source;
}

bool check_out(const char *caller, const Tensor *out, Tensor *const *inputs, int count) {
    if (out == TENSOR_NONE) return true;
    if (!PRESENT_IN(caller, out)) return false;
    if (is_recording(inputs, count) || (requires_grad(out) && autograd_is_enabled()))
        return FAIL_IN(caller, ".out cannot record gradients, but an argument requires them; leave "
                               "it out, or use NO_GRAD");
    return check_writable(caller, out, inputs, count);
}

bool check_no_out(const char *caller, const Tensor *out) {
    return out == TENSOR_NONE || FAIL_IN(caller, "an in-place op takes no .out");
}

Tensor *deliver(const char *caller, const Tensor *result, Tensor *out) {
    if (!result) return NULL;
    bool can_resize = numel_of(out) == 0 && !base_of(out) && !requires_grad(out) && !grad_of(out);
    if (!check_same_device(caller, result, out) ||
        !check_fits(caller, out, result->dtype, can_resize ? &out->shape : &result->shape))
        return NULL;
    if (can_resize) {
        Tensor *resized = tensor_new(caller, result->shape, out->dtype, device_of(out));
        if (!resized) return NULL;
        tensor_repoint(out, resized);
    }
    tensor_mark_written(out);
    return compute_copy(caller, out, result);
}

Tensor *hand_over(const char *caller, Tensor *result, Tensor *out) {
    if (out == TENSOR_NONE || !result) return tensor_escape(result);
    return check_out(caller, out, &result, 1) ? deliver(caller, result, out) : NULL;
}

Tensor *before_write(Tensor *x) { return autograd_is_enabled() ? tensor_clone(x) : x; }

Tensor *overwrite(const char *caller, Tensor *x, Tensor *result) {
    if (!result || !check_fits(caller, x, result->dtype, &result->shape)) return NULL;
    uint64_t start = tape_position();
    x = tensor_copy_(x, result);
    return node_of(result) ? name_origin(x, node_of(result)->grad_fn, start) : x;
}
