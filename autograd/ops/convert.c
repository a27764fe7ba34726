/* Copies: to another dtype, device or layout, or into an existing tensor. */
#include "autograd/checks.h"
#include "autograd/ops/internal.h"

DEFINE_DEFAULTS(ToOptions, taper_to_options)

Tensor *pass_through(const Backward *b, int input) {
    (void)input;
    return b->grad;
}

static const Operation to_op = {"tensor_to", "ToCopyBackward0", pass_through, {0}};
static const Operation clone_op = {"tensor_clone", "CloneBackward0", pass_through, {0}};

static Tensor *convert(const char *caller, Tensor *x, ToOptions options) {
    if (!PRESENT_IN(caller, x) || !resolve_dtype(caller, &options.dtype, x->dtype) ||
        !device_resolve(caller, &options.device, device_of(x)))
        return NULL;
    Layout layout;
    switch (options.memory_format) {
    case MEMORY_PRESERVE: layout = layout_dense(&x->layout); break;
    case MEMORY_CONTIGUOUS: layout = layout_contiguous(&x->shape); break;
    case MEMORY_CHANNELS_LAST:
        if (x->shape.ndim != 4)
            return FAIL_IN(caller, "channels-last needs 4 dimensions, but the shape is %s",
                           SHOW(x->shape));
        layout = layout_channels_last(&x->shape);
        break;
    default: return FAIL_IN(caller, "%d is not a memory format", (int)options.memory_format);
    }
    bool same_layout =
        options.memory_format == MEMORY_PRESERVE || layout_matches(&layout, &x->layout);
    bool same_kind = options.dtype == x->dtype && device_equal(options.device, device_of(x));
    if (same_layout && same_kind && !options.copy) return scope_hold(x);
    return RECORD(same_kind ? &clone_op : &to_op,
                  copied(caller, x, &layout, options.dtype, options.device), INPUTS(x));
}

Tensor *(tensor_to)(Tensor *x, ToOptions options) { return convert(__func__, x, options); }

Tensor *tensor_to_like(Tensor *x, const Tensor *other) {
    return PRESENT(other) ? convert(__func__, x,
                                    (ToOptions){.dtype = other->dtype, .device = device_of(other)})
                          : NULL;
}

Tensor *tensor_type(Tensor *x, DType dtype) {
    return convert(__func__, x, (ToOptions){.dtype = dtype});
}

Tensor *tensor_contiguous(Tensor *x) {
    return convert(__func__, x, (ToOptions){.memory_format = MEMORY_CONTIGUOUS});
}

Tensor *tensor_clone(Tensor *x) { return convert(__func__, x, (ToOptions){.copy = true}); }

/* ---- copy_ ---- */

static Tensor *copy_backward(const Backward *b, int input) {
    return input == 0 ? TENSOR_NONE : b->grad;
}

static const Operation copy_op = {"tensor_copy_", "CopyBackwards", copy_backward, {0}};

Tensor *write_copy(const char *caller, Tensor *x, Tensor *source) {
    if (!check_broadcasts_to(caller, source, &x->shape) ||
        !check_number_fits(caller, source, x->dtype))
        return NULL;
    TENSOR_SCOPE;
    if (!check_writable(caller, x, &source, 1) || !(source = safe_to_read(caller, source, x)))
        return NULL;
    return RECORD_WRITE(&copy_op, compute_copy(caller, x, source), INPUTS(x, source));
}

Tensor *(tensor_copy_)(Tensor *x, Tensor *source) {
    return PRESENT(x, source) ? write_copy(__func__, x, source) : NULL;
}
