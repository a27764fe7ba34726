/* Elementwise arithmetic: each op beside its derivative. */
#include "autograd/ops/pointwise.h"

DEFINE_DEFAULTS(OutOptions, taper_out_options)
DEFINE_DEFAULTS(AddOptions, taper_add_options)
DEFINE_DEFAULTS(DivOptions, taper_div_options)

static Tensor *scaled(Tensor *x, double factor) { return factor == 1 ? x : tensor_mul(x, factor); }
static double alpha_of(const Backward *b) { return *(const double *)b->state; }
static double value_of(const Tensor *number) { return scalar_to_double(scalar_of(number)); }

/* ---- add ---- */

static Tensor *add_backward(const Backward *b, int input) {
    return scaled(b->grad, input == 0 ? 1 : alpha_of(b));
}

static const Pointwise add_op = {
    {"tensor_add", "AddBackward0", add_backward, {0}}, MAP_ADD, TYPES_PROMOTE};

Tensor *(tensor_add)(Tensor *a, Tensor *b, AddOptions options) {
    return pointwise(__func__, &add_op,
                     (PointwiseCall){{a, b}, 2, options.alpha, options.out, .in_place = false});
}

Tensor *(tensor_add_)(Tensor *a, Tensor *b, AddOptions options) {
    return pointwise(__func__, &add_op,
                     (PointwiseCall){{a, b}, 2, options.alpha, options.out, .in_place = true});
}

/* ---- sub ---- */

static Tensor *sub_backward(const Backward *b, int input) {
    return scaled(b->grad, input == 0 ? 1 : -alpha_of(b));
}

static const Pointwise sub_op = {
    {"tensor_sub", "SubBackward0", sub_backward, {0}}, MAP_SUB, TYPES_NUMERIC};

Tensor *(tensor_sub)(Tensor *a, Tensor *b, AddOptions options) {
    return pointwise(__func__, &sub_op,
                     (PointwiseCall){{a, b}, 2, options.alpha, options.out, .in_place = false});
}

Tensor *(tensor_sub_)(Tensor *a, Tensor *b, AddOptions options) {
    return pointwise(__func__, &sub_op,
                     (PointwiseCall){{a, b}, 2, options.alpha, options.out, .in_place = true});
}

/* ---- mul ---- */

static Tensor *mul_backward(const Backward *b, int input) {
    return tensor_mul(b->grad, b->input[1 - input]);
}

static const Pointwise mul_op = {
    {"tensor_mul", "MulBackward0", mul_backward, {INPUT(1), INPUT(0)}}, MAP_MUL, TYPES_PROMOTE};

Tensor *(tensor_mul)(Tensor *a, Tensor *b, OutOptions options) {
    return binary(&mul_op, a, b, options.out);
}

Tensor *(tensor_mul_)(Tensor *a, Tensor *b) {
    return pointwise(__func__, &mul_op,
                     (PointwiseCall){{a, b}, 2, 1, TENSOR_NONE, .in_place = true});
}

/* ---- div ---- */

static Tensor *div_backward(const Backward *b, int input) {
    Tensor *dividend = b->input[0], *divisor = b->input[1];
    if (input == 0) return tensor_div(b->grad, divisor);
    return tensor_mul(tensor_neg(b->grad), tensor_div(tensor_div(dividend, divisor), divisor));
}

static const Pointwise div_op = {
    {"tensor_div", "DivBackward0", div_backward, {INPUT(1), INPUT(0) | INPUT(1)}},
    MAP_DIV,
    TYPES_FLOAT};

Tensor *(tensor_div)(Tensor *a, Tensor *b, DivOptions options) {
    return binary(&div_op, a, b, options.out);
}

Tensor *(tensor_div_)(Tensor *a, Tensor *b, DivOptions options) {
    return pointwise(__func__, &div_op,
                     (PointwiseCall){{a, b}, 2, 1, options.out, .in_place = true});
}

/* ---- pow ---- */

/* A number stays a number, since a tensor made of it would be rounded to float32. */
static Tensor *pow_backward(const Backward *b, int input) {
    Tensor *base = b->input[0], *exponent = b->input[1];
    if (input == 0) {
        Tensor *less_one = exponent->is_number
                               ? tensor_wrap_float(value_of(exponent) - 1)
                               : tensor_sub(tensor_type(exponent, b->grad->dtype), 1);
        Tensor *slope = tensor_mul(tensor_pow(base, less_one), exponent);
        return tensor_where(tensor_eq(exponent, 0), 0, tensor_mul(b->grad, slope));
    }
    Tensor *log_base = base->is_number ? tensor_wrap_float(log(value_of(base)))
                                       : tensor_log(tensor_type(base, b->grad->dtype));
    Tensor *is_flat = tensor_mul(tensor_eq(base, 0), tensor_ge(exponent, 0));
    return tensor_mul(b->grad, tensor_where(is_flat, 0, tensor_mul(b->output, log_base)));
}

static const Pointwise pow_op = {{"tensor_pow",
                                  "PowBackward0",
                                  pow_backward,
                                  {INPUT(0) | INPUT(1), INPUT(0) | INPUT(1) | OUTPUT}},
                                 MAP_POW,
                                 TYPES_PROMOTE};

Tensor *(tensor_pow)(Tensor *a, Tensor *b, OutOptions options) {
    if (!PRESENT(a, b)) return NULL;
    if (dtype_kind(result_dtype((Tensor *[]){a, b}, 2)) < KIND_FLOAT && b->is_number &&
        value_of(b) < 0)
        return FAIL("%s cannot be raised to a negative integer power; convert it with tensor_type",
                    dtype_name(a->dtype));
    return binary(&pow_op, a, b, options.out);
}

/* ---- maximum ---- */

static Tensor *maximum_backward(const Backward *b, int input) {
    Tensor *own = b->input[input], *other = b->input[1 - input];
    Tensor *shared = tensor_where(tensor_eq(own, other), tensor_div(b->grad, 2), b->grad);
    return tensor_where(tensor_lt(own, other), 0, shared);
}

static const Pointwise maximum_op = {{"tensor_maximum",
                                      "MaximumBackward0",
                                      maximum_backward,
                                      {INPUT(0) | INPUT(1), INPUT(0) | INPUT(1)}},
                                     MAP_MAXIMUM,
                                     TYPES_PROMOTE};

Tensor *(tensor_maximum)(Tensor *a, Tensor *b, OutOptions options) {
    return binary(&maximum_op, a, b, options.out);
}
