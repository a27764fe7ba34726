/* Matrix products and linear layers. */
#include "autograd/checks.h"
#include "autograd/ops/activation.h"
#include "autograd/ops/internal.h"

DEFINE_DEFAULTS(TensorLinearOptions, taper_tensor_linear_options)

/* For two matrices or two batches of them, which fit. */
static Tensor *multiply(const char *caller, const Tensor *a, const Tensor *b, const Tensor *bias,
                        Activation activation) {
    Shape shape = a->shape;
    shape.size[shape.ndim - 1] = b->shape.size[shape.ndim - 1];
    Matmul matmul = {tensor_new(caller, shape, a->dtype, device_of(a)), a, b,
                     bias == TENSOR_NONE ? NULL : bias, activation};
    return matmul.out && backend_of(a)->matmul(caller, &matmul) ? matmul.out : NULL;
}

static bool check_multipliable(const char *caller, const Tensor *x) {
    if (x->dtype == DTYPE_BOOL)
        return FAIL_IN(caller, "bool is not supported; convert it with tensor_type");
    return check_not_complex(caller, x->dtype);
}

static int64_t size_from_end(const Tensor *x, int place) {
    return x->shape.size[x->shape.ndim - place];
}

/* All dimensions but the last as the rows of a matrix. */
static Tensor *as_rows(Tensor *x) {
    Shape leading = shape_slice(&x->shape, 0, x->shape.ndim - 1);
    return x->shape.ndim == 2
               ? x
               : tensor_reshape(x, SHAPE(shape_numel(&leading), size_from_end(x, 1)));
}

/* ---- matmul ---- */

static Tensor *matmul_backward(const Backward *b, int input) {
    if (input == 0) return tensor_matmul(b->grad, tensor_transpose(b->input[1], -1, -2));
    return tensor_matmul(tensor_transpose(b->input[0], -1, -2), b->grad);
}

static const Operation mm_op = {
    "tensor_matmul", "MmBackward0", matmul_backward, {INPUT(1), INPUT(0)}};

static Tensor *as_batch(Tensor *x, const Shape *batch) {
    Shape matrix = SHAPE(size_from_end(x, 2), size_from_end(x, 1));
    return tensor_reshape(tensor_expand(x, shape_join(*batch, matrix)),
                          shape_join(SHAPE(shape_numel(batch)), matrix));
}

/* Every case becomes one product of matrices, or of batches of them. */
static Tensor *matmul_of_any_rank(const char *caller, Tensor *a, Tensor *b) {
    int a_ndim = a->shape.ndim, b_ndim = b->shape.ndim;
    if (a_ndim == 0 || b_ndim == 0)
        return FAIL_IN(caller, "the shapes %s and %s include a 0-d one; use tensor_mul",
                       SHOW(a->shape), SHOW(b->shape));
    int64_t a_depth = size_from_end(a, 1), b_depth = size_from_end(b, b_ndim == 1 ? 1 : 2);
    if (a_depth != b_depth)
        return FAIL_IN(caller,
                       "the shapes %s and %s cannot be multiplied: the inner sizes, %" PRId64
                       " and %" PRId64 ", differ",
                       SHOW(a->shape), SHOW(b->shape), a_depth, b_depth);
    Shape batch = shape_slice(&a->shape, 0, a_ndim - 2),
          b_batch = shape_slice(&b->shape, 0, b_ndim - 2);
    if (!shape_broadcast(&batch, &b_batch))
        return FAIL_IN(caller, "the batch dimensions of %s and %s do not broadcast", SHOW(a->shape),
                       SHOW(b->shape));

    Shape shape = batch;
    if (a_ndim > 1) shape = shape_join(shape, SHAPE(size_from_end(a, 2)));
    if (b_ndim > 1) shape = shape_join(shape, SHAPE(size_from_end(b, 1)));
    if (!shape_check(caller, &shape)) return NULL;
    if (b_ndim <= 2) {
        a = as_rows(a);
        if (b_ndim == 1) b = tensor_unsqueeze(b, 1);
    } else {
        if (a_ndim == 1) a = tensor_unsqueeze(a, 0);
        a = a ? as_batch(a, &batch) : NULL;
        b = as_batch(b, &batch);
    }
    if (!a || !b) return NULL;
    return reshape_result(
        RECORD(&mm_op, multiply(caller, a, b, TENSOR_NONE, ACTIVATION_NONE), INPUTS(a, b)), shape);
}

Tensor *(tensor_matmul)(Tensor *a, Tensor *b, OutOptions options) {
    if (!PRESENT(a, b) || !check_alike(__func__, "the first tensor", a, "the second", b) ||
        !check_multipliable(__func__, a))
        return NULL;
    if (!check_out(__func__, options.out, (Tensor *[]){a, b}, 2)) return NULL;
    TENSOR_SCOPE;
    Tensor *product = matmul_of_any_rank(__func__, a, b);
    return options.out == TENSOR_NONE ? tensor_escape(product)
                                      : deliver(__func__, product, options.out);
}

/* ---- linear ---- */

static Tensor *linear_backward(const Backward *b, int input) {
    if (input == 0) return tensor_matmul(b->grad, b->input[1]);
    if (input == 1) return tensor_matmul(tensor_t(b->grad), b->input[0]);
    return b->grad; /* The bias was broadcast over the rows. */
}

static const Operation linear_op = {
    "tensor_linear", "AddmmBackward0", linear_backward, {INPUT(1), INPUT(0)}};

Tensor *(tensor_linear)(Tensor *x, Tensor *weight, TensorLinearOptions options) {
    if (!PRESENT(x, weight) || !check_activation(__func__, options.activation)) return NULL;
    if (weight->shape.ndim != 2)
        return FAIL("expected a weight [out, in], but got %s", SHOW(weight->shape));
    if (x->shape.ndim == 0 || size_from_end(x, 1) != weight->shape.size[1])
        return FAIL("the input is %s, but the weight %s needs its last size to be %" PRId64,
                    SHOW(x->shape), SHOW(weight->shape), weight->shape.size[1]);
    if (!check_alike(__func__, "the input", x, "the weight", weight) ||
        !check_multipliable(__func__, x) || !check_bias(__func__, weight, options.bias))
        return NULL;

    TENSOR_SCOPE;
    Shape shape = x->shape;
    shape.size[shape.ndim - 1] = weight->shape.size[0];
    Tensor *rows = as_rows(x),
           transposed = tensor_borrow(weight, layout_transpose(&weight->layout, 0, 1));
    if (!rows) return NULL;
    Tensor *y =
        RECORD(&linear_op, multiply(__func__, rows, &transposed, options.bias, options.activation),
               INPUTS(rows, weight, options.bias));
    return tensor_escape(reshape_result(record_activation(y, options.activation), shape));
}
