/* Matrix products: large ones by OpenBLAS, the others by our own kernel. */
#include "engine/cpu/blas.h"
#include "engine/cpu/cpu.h"
#include "engine/cpu/product.h"

static int64_t batch_stride(const Tensor *x) { return x->shape.ndim == 3 ? x->stride[0] : 0; }

static Product as_product(const Matmul *m) {
    int row = m->out->shape.ndim - 2, column = row + 1;
    int64_t rows = m->a->shape.size[row], depth = m->a->shape.size[column];
    return (Product){
        .dtype = m->out->dtype,
        .batches = row ? m->out->shape.size[0] : 1,
        .columns = m->out->shape.size[column],
        .a = {data_of(m->a), axis_of(rows, m->a->stride[row]), axis_of(depth, m->a->stride[column]),
              batch_stride(m->a)},
        .b = {data_of(m->b), axis_of(depth, m->b->stride[row]), m->b->stride[column],
              batch_stride(m->b)},
        .c = {data_of(m->out), axis_of(rows, m->out->stride[row]), batch_stride(m->out)},
        .bias = {m->bias ? data_of(m->bias) : NULL, 0},
        .activation = m->activation,
    };
}

/* BLAS has no epilogue. */
static bool finish_separately(const char *caller, const Matmul *m) {
    const Tensor *result = m->out;
    if (m->bias && !compute_add(caller, m->out, m->bias, 1)) return false;
    return m->activation == ACTIVATION_NONE ||
           compute_map(caller, MAP_RELU, m->out, &result, 1, result->dtype, 1);
}

/* Products take any strides, so only another dtype needs a copy. */
static const Tensor *staged_matrix(const char *caller, const Tensor *x) {
    return dtype_for_compute(x->dtype) == x->dtype
               ? x
               : staged_input(caller, x, layout_dense(&x->layout));
}

bool cpu_matmul(const char *caller, const Matmul *matmul) {
    TENSOR_SCOPE;
    Matmul m = *matmul;
    m.a = staged_matrix(caller, m.a);
    m.b = staged_matrix(caller, m.b);
    m.out = staged_output(caller, m.out);
    if (m.bias && !(m.bias = staged_input(caller, m.bias, layout_contiguous(&m.bias->shape))))
        return false;
    if (!m.a || !m.b || !m.out) return false;

    Product product = as_product(&m);
    bool done =
        blas_multiply(&product) ? finish_separately(caller, &m) : product_run(caller, &product);
    return done && unstage(caller, matmul->out, m.out);
}
