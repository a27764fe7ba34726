#include "autograd/checks.h"

bool check_float(const char *caller, const Tensor *x) {
    if (dtype_kind(x->dtype) == KIND_FLOAT) return true;
    return FAIL_IN(caller,
                   "expected a floating-point tensor, but got %s; convert it with tensor_type",
                   dtype_name(x->dtype));
}

bool check_not_complex(const char *caller, DType dtype) {
    if (dtype_kind(dtype) != KIND_COMPLEX) return true;
    return FAIL_IN(caller,
                   "%s is not supported: complex tensors can only be copied, cast and indexed",
                   dtype_name(dtype));
}

bool resolve_dtype(const char *caller, DType *dtype, DType fallback) {
    if (*dtype == DTYPE_AUTO) *dtype = fallback;
    if (dtype_is_valid(*dtype)) return true;
    return FAIL_IN(caller, "%d is not a dtype; use one such as DTYPE_F32", (int)*dtype);
}

bool check_number_fits(const char *caller, const Tensor *value, DType dtype) {
    if (!value->is_number || dtype_kind(value->dtype) != KIND_INTEGER ||
        dtype_kind(dtype) != KIND_INTEGER)
        return true;
    Scalar number = scalar_of(value);
    /* As in PyTorch, -1 means all ones in an unsigned dtype. */
    if (dtype_is_unsigned(dtype) && number.kind == SCALAR_SIGNED && number.integer < 0)
        number = scalar_uint(-(uint64_t)number.integer);
    return scalar_fits(number, dtype) ||
           FAIL_IN(caller, "the number %.0f is out of the range of %s",
                   scalar_to_double(scalar_of(value)), dtype_name(dtype));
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

bool check_bias(const char *caller, const Tensor *weight, const Tensor *bias) {
    if (bias == TENSOR_NONE) return true;
    if (!PRESENT_IN(caller, bias) || !check_alike(caller, "the weight", weight, "the bias", bias))
        return false;
    if (bias->shape.ndim == 1 && bias->shape.size[0] == weight->shape.size[0]) return true;
    return FAIL_IN(caller, "the weight %s needs a bias [%" PRId64 "], but got %s",
                   SHOW(weight->shape), weight->shape.size[0], SHOW(bias->shape));
}

/* ---- Writing in place ---- */

bool check_writable(const char *caller, const Tensor *target, Tensor *const *sources, int count) {
    if (layout_repeats(&target->layout))
        return FAIL_IN(
            caller,
            "the tensor to write has overlapping memory, as an expanded one has; clone it first");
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
        return FAIL_IN(caller, "a view made under NO_GRAD cannot be changed in place outside it; "
                               "make and change it in the same mode");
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
    if (source->storage != target->storage || numel_of(target) == 0) return source;
    bool apart = source->offset + layout_span(&source->layout) <= target->offset ||
                 target->offset + layout_span(&target->layout) <= source->offset;
    bool same =
        source->offset == target->offset && shape_expands_to(&source->shape, &target->shape);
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

bool check_out(const char *caller, const Tensor *out, Tensor *const *inputs, int count) {
    if (out == TENSOR_NONE) return true;
    if (!PRESENT_IN(caller, out)) return false;
    if (is_recording(inputs, count) || (requires_grad(out) && autograd_is_enabled()))
        return FAIL_IN(caller, ".out cannot record gradients, but an argument requires them; leave "
                               "it out, or use NO_GRAD");
    return check_writable(caller, out, inputs, count);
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
