/* Matrix products, einsum, patterns of named axes, and linear algebra.
 *
 * A batch of matrices has them in its last two dimensions. Operands have one dtype and device,
 * unless a function says that they promote; only those that do take bool. Aᴴ is the conjugate
 * transpose of A. A name that ends in an underscore writes into its first argument. */
#ifndef TAPER_LINALG_H
#define TAPER_LINALG_H

#include "ops.h"

TAPER_BEGIN_API

/* ---- Products ---- */

/* The product of vectors, matrices, or batches of matrices, whose batch dimensions broadcast. */
Tensor *tensor_matmul(Tensor *a, Tensor *b, OutOptions options);
/* [m, k] times [k, n]. */
Tensor *tensor_mm(Tensor *a, Tensor *b, OutOptions options);
/* [batch, m, k] times [batch, k, n], without broadcasting. */
Tensor *tensor_bmm(Tensor *a, Tensor *b, OutOptions options);
/* [m, k] times [k]. */
Tensor *tensor_mv(Tensor *matrix, Tensor *vector, OutOptions options);
/* The sum of a[i] * b[i], for two vectors. */
Tensor *tensor_dot(Tensor *a, Tensor *b, OutOptions options);
/* The sum of conj(a[i]) * b[i], for two vectors. */
Tensor *tensor_vdot(Tensor *a, Tensor *b, OutOptions options);
/* Dot products along the last dimensions of a and b; a * b if either is 0-d. */
Tensor *tensor_inner(Tensor *a, Tensor *b, OutOptions options);
/* The matrix of a[i] * b[j], for two vectors, which promote. */
Tensor *tensor_outer(Tensor *a, Tensor *b, OutOptions options);
/* The Kronecker product: a block a[i, j, ...] * b for each element of a. The operands promote, and
 * have at most 12 dimensions larger than 1 between them. */
Tensor *tensor_kron(Tensor *a, Tensor *b, OutOptions options);
/* A square matrix, or each of a batch, to the power n. A negative power inverts it. */
Tensor *tensor_matrix_power(Tensor *x, int64_t n, OutOptions options);

/* If `.beta` is 0, x is left out, with any NaN in it. For integers the factors are truncated. */
#define AddmmOptions_FIELDS(FIELD)                                                                 \
    FIELD(double _Complex, beta, 1)                                                                \
    FIELD(double _Complex, alpha, 1)                                                               \
    FIELD(Tensor *, out, TENSOR_NONE)
TAPER_DEFINE_OPTIONS(AddmmOptions);
AddmmOptions taper_addmm_options(void);

/* beta * x + alpha * mm(a, b), where x broadcasts to the product. */
Tensor *tensor_addmm(Tensor *x, Tensor *a, Tensor *b, AddmmOptions options);
Tensor *tensor_addmm_(Tensor *x, Tensor *a, Tensor *b, AddmmOptions options);
/* beta * x + alpha * mv(matrix, vector), where x broadcasts to the product. */
Tensor *tensor_addmv(Tensor *x, Tensor *matrix, Tensor *vector, AddmmOptions options);
Tensor *tensor_addmv_(Tensor *x, Tensor *matrix, Tensor *vector, AddmmOptions options);
/* beta * x + alpha * bmm(a, b), where x broadcasts to the product. */
Tensor *tensor_baddbmm(Tensor *x, Tensor *a, Tensor *b, AddmmOptions options);
Tensor *tensor_baddbmm_(Tensor *x, Tensor *a, Tensor *b, AddmmOptions options);
/* The same, with the products of the batch summed into one matrix. */
Tensor *tensor_addbmm(Tensor *x, Tensor *a, Tensor *b, AddmmOptions options);
Tensor *tensor_addbmm_(Tensor *x, Tensor *a, Tensor *b, AddmmOptions options);
/* beta * x + alpha * outer(a, b), where x broadcasts to the product. The three promote. */
Tensor *tensor_addr(Tensor *x, Tensor *a, Tensor *b, AddmmOptions options);
Tensor *tensor_addr_(Tensor *x, Tensor *a, Tensor *b, AddmmOptions options);

/* `.dims` pairs that many last dimensions of a with the first of b. `.dims_a` and `.dims_b`, if
 * given, list the pairs instead. */
#define TensordotOptions_FIELDS(FIELD)                                                             \
    FIELD(int, dims, 2)                                                                            \
    FIELD(Shape, dims_a, {})                                                                       \
    FIELD(Shape, dims_b, {})                                                                       \
    FIELD(Tensor *, out, TENSOR_NONE)
TAPER_DEFINE_OPTIONS(TensordotOptions);
TensordotOptions taper_tensordot_options(void);

/* Sums products over paired dimensions. The result has the others of a, then those of b. */
Tensor *tensor_tensordot(Tensor *a, Tensor *b, TensordotOptions options);

/* Without `.dim`: the last dimension if its size is 3, else the first of that size. */
#define CrossOptions_FIELDS(FIELD)                                                                 \
    FIELD(int, dim, DIM_NONE)                                                                      \
    FIELD(Tensor *, out, TENSOR_NONE)
TAPER_DEFINE_OPTIONS(CrossOptions);
CrossOptions taper_cross_options(void);

/* Cross products of the vectors of 3 elements along `.dim`. The other dimensions broadcast. */
Tensor *tensor_cross(Tensor *a, Tensor *b, CrossOptions options);

/* ---- Equations and patterns, whose languages docs/einsum.md describes ---- */

/* Multiplies the operands, and sums over each label that the output lacks: "ik,kj->ij" is a matrix
 * product. The operands promote. Of one operand with nothing to sum, the result is a view. */
Tensor *tensor_einsum(const char *equation, TensorList operands);

/* The size of a named axis. The call macros take any number of these after their other arguments,
 * as in tensor_rearrange(x, "b t (h d) -> b h t d", AXIS("h", heads)). */
typedef struct {
    const char *name;
    int64_t size;
} AxisSize;
#define AXIS(name, size) ((AxisSize){(name), TAPER_INTEGER(size)})

/* Splits, reorders and merges axes, as einops.rearrange does. A view where the strides allow. */
Tensor *tensor_rearrange(Tensor *x, const char *pattern, const AxisSize *sizes, int count);
/* The same, but the axes that the right side lacks are reduced by "min", "max", "sum", "mean",
 * "prod", "any" or "all", as einops.reduce does. */
Tensor *tensor_reduce(Tensor *x, const char *pattern, const char *reduction, const AxisSize *sizes,
                      int count);
/* The same, but x is repeated along the axes that the left side lacks, as einops.repeat does. */
Tensor *tensor_repeat_pattern(Tensor *x, const char *pattern, const AxisSize *sizes, int count);

/* ---- Linear algebra ----
 *
 * These take square matrices or batches of them, in float32, float64, complex64 or complex128.
 * Batch dimensions broadcast. On the CPU they need OpenBLAS. */

#define SolveOptions_FIELDS(FIELD)                                                                 \
    FIELD(bool, left, true)                                                                        \
    FIELD(Tensor *, out, TENSOR_NONE)
TAPER_DEFINE_OPTIONS(SolveOptions);
SolveOptions taper_solve_options(void);

/* The X with A X = B or, without `.left`, X A = B. B holds vectors if it has one dimension, or the
 * shape of A less its last size; else matrices. A singular A is an error. */
Tensor *tensor_solve(Tensor *a, Tensor *b, SolveOptions options);

#define SolveTriangularOptions_FIELDS(FIELD)                                                       \
    FIELD(bool, upper, false)                                                                      \
    FIELD(bool, left, true)                                                                        \
    FIELD(bool, unitriangular, false)                                                              \
    FIELD(Tensor *, out, TENSOR_NONE)
TAPER_DEFINE_OPTIONS(SolveTriangularOptions);
SolveTriangularOptions taper_solve_triangular_options(void);

/* tensor_solve for matrices B, reading only the lower or `.upper` triangle of A, and taking its
 * diagonal as ones if it is `.unitriangular`. A zero on the diagonal gives infinities or NaN. */
Tensor *tensor_solve_triangular(Tensor *a, Tensor *b, SolveTriangularOptions options);

/* The inverse. A singular matrix is an error. */
Tensor *tensor_inv(Tensor *a, OutOptions options);
/* PyTorch's older name for tensor_inv. */
Tensor *tensor_inverse(Tensor *a, OutOptions options);

typedef struct {
    Tensor *sign, *logabsdet;
} SignLogabsdet;

/* The determinant. Its derivatives hold at singular matrices too. */
Tensor *tensor_det(Tensor *a, OutOptions options);
/* The determinant as sign * exp(logabsdet), which does not overflow; 0 and -inf if it is 0. */
SignLogabsdet tensor_slogdet(Tensor *a);
/* The logarithm of the determinant; NaN for a real matrix if that is negative. */
Tensor *tensor_logdet(Tensor *a);

#define CholeskyOptions_FIELDS(FIELD)                                                              \
    FIELD(bool, upper, false)                                                                      \
    FIELD(Tensor *, out, TENSOR_NONE)
TAPER_DEFINE_OPTIONS(CholeskyOptions);
CholeskyOptions taper_cholesky_options(void);

/* The lower triangular L with A = L Lᴴ, or the `.upper` U with A = Uᴴ U. Only that triangle of A is
 * read, but the gradient treats A as Hermitian. A matrix that is not positive-definite is an error.
 */
Tensor *tensor_cholesky(Tensor *a, CholeskyOptions options);
/* The X with A X = B, given the matrices B and the Cholesky factor of A. */
Tensor *tensor_cholesky_solve(Tensor *b, Tensor *factor, CholeskyOptions options);

TAPER_END_API

#ifndef __cplusplus
#define tensor_matmul(a, b, ...)                                                                   \
    TAPER_CALL(tensor_matmul(a, b, TAPER_OPTIONS(OutOptions, __VA_ARGS__)))
#define tensor_mm(a, b, ...) TAPER_CALL(tensor_mm(a, b, TAPER_OPTIONS(OutOptions, __VA_ARGS__)))
#define tensor_bmm(a, b, ...) TAPER_CALL(tensor_bmm(a, b, TAPER_OPTIONS(OutOptions, __VA_ARGS__)))
#define tensor_mv(a, b, ...) TAPER_CALL(tensor_mv(a, b, TAPER_OPTIONS(OutOptions, __VA_ARGS__)))
#define tensor_dot(a, b, ...) TAPER_CALL(tensor_dot(a, b, TAPER_OPTIONS(OutOptions, __VA_ARGS__)))
#define tensor_vdot(a, b, ...) TAPER_CALL(tensor_vdot(a, b, TAPER_OPTIONS(OutOptions, __VA_ARGS__)))
#define tensor_inner(a, b, ...)                                                                    \
    TAPER_CALL(tensor_inner(a, b, TAPER_OPTIONS(OutOptions, __VA_ARGS__)))
#define tensor_outer(a, b, ...)                                                                    \
    TAPER_CALL(tensor_outer(a, b, TAPER_OPTIONS(OutOptions, __VA_ARGS__)))
#define tensor_kron(a, b, ...) TAPER_CALL(tensor_kron(a, b, TAPER_OPTIONS(OutOptions, __VA_ARGS__)))
#define tensor_matrix_power(x, n, ...)                                                             \
    TAPER_CALL(tensor_matrix_power(x, TAPER_INTEGER(n), TAPER_OPTIONS(OutOptions, __VA_ARGS__)))
#define tensor_addmm(x, a, b, ...)                                                                 \
    TAPER_CALL(tensor_addmm(x, a, b, TAPER_OPTIONS(AddmmOptions, __VA_ARGS__)))
#define tensor_addmm_(x, a, b, ...)                                                                \
    TAPER_CALL(tensor_addmm_(x, a, b, TAPER_OPTIONS(AddmmOptions, __VA_ARGS__)))
#define tensor_addmv(x, a, b, ...)                                                                 \
    TAPER_CALL(tensor_addmv(x, a, b, TAPER_OPTIONS(AddmmOptions, __VA_ARGS__)))
#define tensor_addmv_(x, a, b, ...)                                                                \
    TAPER_CALL(tensor_addmv_(x, a, b, TAPER_OPTIONS(AddmmOptions, __VA_ARGS__)))
#define tensor_baddbmm(x, a, b, ...)                                                               \
    TAPER_CALL(tensor_baddbmm(x, a, b, TAPER_OPTIONS(AddmmOptions, __VA_ARGS__)))
#define tensor_baddbmm_(x, a, b, ...)                                                              \
    TAPER_CALL(tensor_baddbmm_(x, a, b, TAPER_OPTIONS(AddmmOptions, __VA_ARGS__)))
#define tensor_addbmm(x, a, b, ...)                                                                \
    TAPER_CALL(tensor_addbmm(x, a, b, TAPER_OPTIONS(AddmmOptions, __VA_ARGS__)))
#define tensor_addbmm_(x, a, b, ...)                                                               \
    TAPER_CALL(tensor_addbmm_(x, a, b, TAPER_OPTIONS(AddmmOptions, __VA_ARGS__)))
#define tensor_addr(x, a, b, ...)                                                                  \
    TAPER_CALL(tensor_addr(x, a, b, TAPER_OPTIONS(AddmmOptions, __VA_ARGS__)))
#define tensor_addr_(x, a, b, ...)                                                                 \
    TAPER_CALL(tensor_addr_(x, a, b, TAPER_OPTIONS(AddmmOptions, __VA_ARGS__)))
#define tensor_tensordot(a, b, ...)                                                                \
    TAPER_CALL(tensor_tensordot(a, b, TAPER_OPTIONS(TensordotOptions, __VA_ARGS__)))
#define tensor_cross(a, b, ...)                                                                    \
    TAPER_CALL(tensor_cross(a, b, TAPER_OPTIONS(CrossOptions, __VA_ARGS__)))
#define tensor_solve(a, b, ...)                                                                    \
    TAPER_CALL(tensor_solve(a, b, TAPER_OPTIONS(SolveOptions, __VA_ARGS__)))
#define tensor_solve_triangular(a, b, ...)                                                         \
    TAPER_CALL(tensor_solve_triangular(a, b, TAPER_OPTIONS(SolveTriangularOptions, __VA_ARGS__)))
#define tensor_inv(a, ...) TAPER_CALL(tensor_inv(a, TAPER_OPTIONS(OutOptions, __VA_ARGS__)))
#define tensor_inverse(a, ...) TAPER_CALL(tensor_inverse(a, TAPER_OPTIONS(OutOptions, __VA_ARGS__)))
#define tensor_det(a, ...) TAPER_CALL(tensor_det(a, TAPER_OPTIONS(OutOptions, __VA_ARGS__)))
#define tensor_cholesky(a, ...)                                                                    \
    TAPER_CALL(tensor_cholesky(a, TAPER_OPTIONS(CholeskyOptions, __VA_ARGS__)))
#define tensor_cholesky_solve(b, factor, ...)                                                      \
    TAPER_CALL(tensor_cholesky_solve(b, factor, TAPER_OPTIONS(CholeskyOptions, __VA_ARGS__)))

/* clang-format off */
/* `call` ends with TAPER_AXES. An array cannot be empty, so this one has a spare first item. */
#define TAPER_WITH_AXES(call, ...)                                                                 \
    TAPER_CALL(({                                                                                  \
        AxisSize taper_axes[] = {{NULL, 0}, __VA_ARGS__};                                          \
        call;                                                                                      \
    }))
#define TAPER_AXES taper_axes + 1, TAPER_LENGTH(taper_axes) - 1
/* clang-format on */
#define tensor_rearrange(x, pattern, ...)                                                          \
    TAPER_WITH_AXES((tensor_rearrange)(x, pattern, TAPER_AXES), __VA_ARGS__)
#define tensor_reduce(x, pattern, reduction, ...)                                                  \
    TAPER_WITH_AXES((tensor_reduce)(x, pattern, reduction, TAPER_AXES), __VA_ARGS__)
#define tensor_repeat_pattern(x, pattern, ...)                                                     \
    TAPER_WITH_AXES((tensor_repeat_pattern)(x, pattern, TAPER_AXES), __VA_ARGS__)
#endif

#endif
