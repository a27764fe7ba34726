/* The everyday methods of a tensor. */
#include <stdio.h>
#include <taper/taper.h>

static void show(const char *label, const Tensor *x) { printf("%s: %s\n", label, tensor_repr(x)); }
static void show_shape(const char *label, const Tensor *x) {
    printf("%s: %s\n", label, shape_repr(tensor_shape(x)));
}

static void making(void) {
    /* The new_* functions take the dtype and the device of their tensor. */
    Tensor *x = tensor_ones(SHAPE(2, 3), .dtype = DTYPE_F64);
    show("new_tensor", tensor_new_tensor(x, "[1, 2]"));
    show("new_zeros", tensor_new_zeros(x, SHAPE(2)));
    show("new_ones", tensor_new_ones(x, SHAPE(2)));
    printf("%s of %s on %s: %d dimensions, %d elements\n", shape_repr(tensor_shape(x)),
           dtype_name(tensor_dtype(x)), device_name(tensor_device(x)), tensor_ndim(x),
           (int)tensor_numel(x));
}

static void computing(void) {
    Tensor *a = tensor_parse("[1, 2, 3]"), *b = tensor_parse("[4, 5, 6]");
    show("\nabs", tensor_abs(tensor_parse("[-1, -2, 3]")));
    show("a + 10", tensor_add(a, 10));
    show("a + 2 b", tensor_add(a, b, .alpha = 2));

    Tensor *m = tensor_parse("[[1., 5., 3.], [4., 2., 6.]]");
    show("vector @ vector", tensor_matmul(a, b));
    show("matrix @ matrix", tensor_matmul(m, tensor_t(m)));
    show_shape("batch @ matrix", tensor_matmul(tensor_ones(SHAPE(10, 4, 2)), m));

    show("sum", tensor_sum(m));
    show("sum over both dims", tensor_sum(m, .dims = DIMS(0, 1), .keepdim = true));
    show("sum of each column", tensor_sum(m, .dim = 0, .dtype = DTYPE_F64));
    show("mean of each row", tensor_mean(m, .dim = 1));
    ValuesIndices largest = tensor_max_dim(m, 1);
    show("max of each row", largest.values);
    show("its indices", largest.indices);
}

static void shaping(void) {
    Tensor *x = tensor_reshape(tensor_arange(0, 6, 1), SHAPE(2, -1)),
           *turned = tensor_transpose(x, 0, 1);
    show_shape("\nreshape", x);
    show_shape("transpose", turned);
    /* A view never copies, so the strides must allow it. */
    if (!tensor_view(turned, SHAPE(6))) printf("%s\n", taper_error());
    taper_clear_error();
    show("view of a contiguous copy", tensor_view(tensor_contiguous(turned), SHAPE(6)));
    Tensor *block = tensor_unsqueeze(x, 1);
    show_shape("unsqueeze", block);
    show_shape("permute", tensor_permute(block, DIMS(2, 0, 1)));
    show_shape("squeeze", tensor_squeeze(block));
}

static void differentiating(void) {
    Tensor *x = tensor_requires_grad_(tensor_parse("[1., 2.]"), true), *y = tensor_pow(x, 3);
    show("\ny", y);
    show("detached", tensor_detach(y));
    show("grad at first", tensor_grad(x));
    tensor_backward(y, .gradient = tensor_parse("[1., 0.5]"), .retain_graph = true);
    show("after backward", tensor_grad(x));
    tensor_backward(tensor_sum(y), .retain_graph = true);
    show("accumulated", tensor_grad(x));
    tensor_set_grad(x, TENSOR_NONE);
    show("set back", tensor_grad(x));

    tensor_backward(tensor_sum(y), .create_graph = true);
    Tensor *slope = tensor_grad(x);
    tensor_set_grad(x, TENSOR_NONE);
    tensor_backward(tensor_sum(slope));
    show("second derivative", tensor_grad(x));
}

static void writing_in_place(void) {
    Tensor *x = tensor_parse("[1., 2., 3.]");
    show("\nadd_", tensor_add_(x, 1));
    show("mul_", tensor_mul_(x, 2));
    show("clamp_", tensor_clamp_(x, 5, 7));
}

int main(void) {
    making();
    computing();
    shaping();
    differentiating();
    writing_in_place();
    return taper_error() != NULL;
}
