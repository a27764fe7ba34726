/* Conversion, views, indexing and joining. A view shares its source's memory. */
#ifndef TAPER_VIEWS_H
#define TAPER_VIEWS_H

#include "tensor.h"

TAPER_BEGIN_API

/* ---- Conversion and copies ---- */

typedef struct {
    Device device;
    DType dtype;
    bool non_blocking, copy;
    MemoryFormat memory_format;
    char end;
} ToOptions;
#define ToOptions_DEFAULTS .dtype = DTYPE_AUTO
ToOptions taper_to_options(void);

/* x on another device, in another dtype or in another memory format; x itself if nothing changes
 * and `.copy` is not set. A float cast to an integer truncates, saturates, and turns NaN into 0. */
Tensor *tensor_to(Tensor *x, ToOptions options);
/* x with the dtype and device of `other`. */
Tensor *tensor_to_like(Tensor *x, const Tensor *other);
/* x in another dtype. */
Tensor *tensor_type(Tensor *x, DType dtype);
/* x itself if it is contiguous, else a contiguous copy. */
Tensor *tensor_contiguous(Tensor *x);
/* A copy of x, through which gradients flow. */
Tensor *tensor_clone(Tensor *x);
/* Writes `source`, a tensor or a number, into x, broadcasting and casting it. */
Tensor *tensor_copy_(Tensor *x, Tensor *source);

/* ---- Views ---- */

/* A view in another shape, or an error where the strides forbid one. One size may be -1. */
Tensor *tensor_view(Tensor *x, Shape shape);
/* The same, but a copy where there can be no view. */
Tensor *tensor_reshape(Tensor *x, Shape shape);

typedef struct {
    int start_dim, end_dim;
    char end;
} FlattenOptions;
#define FlattenOptions_DEFAULTS .end_dim = -1
FlattenOptions taper_flatten_options(void);

/* Reshapes the dimensions from `.start_dim` to `.end_dim` into one. */
Tensor *tensor_flatten(Tensor *x, FlattenOptions options);
/* A view with a new dimension of size 1 at `dim`. */
Tensor *tensor_unsqueeze(Tensor *x, int dim);
/* A view with two dimensions swapped. */
Tensor *tensor_transpose(Tensor *x, int dim0, int dim1);
/* A view of the transpose of a matrix. Vectors and 0-d tensors stay as they are. */
Tensor *tensor_t(Tensor *x);
/* A view with the dimensions in the order given. */
Tensor *tensor_permute(Tensor *x, Shape dims);
/* A view that repeats dimensions of size 1 and may add leading ones; -1 keeps a size. */
Tensor *tensor_expand(Tensor *x, Shape shape);
/* A view of one position along `dim`, without that dimension. */
Tensor *tensor_select(Tensor *x, int dim, int64_t index);
/* A view of `length` positions along `dim`. */
Tensor *tensor_narrow(Tensor *x, int dim, int64_t start, int64_t length);

/* ---- Indexing ---- */

/* One entry between Python's square brackets. The IX macros below make them. */
typedef struct {
    int kind;
    int64_t start, stop, step;
    Tensor *tensor;
} TensorIndex;

/* x[position] */
TensorIndex index_int(int64_t position);
/* x[mask] with a bool or uint8 tensor, or x[positions] with any other integer one. */
TensorIndex index_tensor(Tensor *mask_or_positions);
/* x[start:stop:step], where the step is positive and IX_END is a stop left out. */
TensorIndex index_slice(int64_t start, int64_t stop, int64_t step);
/* x[...] */
TensorIndex index_ellipsis(void);
/* x[None] */
TensorIndex index_newaxis(void);

#define IX_END INT64_MAX
#define IX_SLICE(start, stop) index_slice(start, stop, 1)
#define IX_STEP(start, stop, step) index_slice(start, stop, step)
#define IX_ALL IX_SLICE(0, IX_END)
#define IX_ELLIPSIS index_ellipsis()
#define IX_NEWAXIS index_newaxis()

/* x[indices]: a view, or a copy if a mask or a tensor of positions is among them. */
Tensor *tensor_index(Tensor *x, const TensorIndex *indices, int count);
/* x[indices] = value, where the value is a tensor or a number. */
Tensor *tensor_index_put_(Tensor *x, Tensor *value, const TensorIndex *indices, int count);

/* ---- Joining ---- */

/* Joins tensors along a dimension that they have. */
Tensor *tensor_cat(TensorList tensors, int dim);
/* Joins tensors of one shape along a new dimension. */
Tensor *tensor_stack(TensorList tensors, int dim);

TAPER_END_API

#ifndef __cplusplus
#define tensor_to(x, ...) TAPER_CALL(tensor_to(x, TAPER_OPTIONS(ToOptions, __VA_ARGS__)))
#define tensor_copy_(x, source) TAPER_IN_PLACE(tensor_copy_, x, source)
#define tensor_flatten(x, ...)                                                                     \
    TAPER_CALL(tensor_flatten(x, TAPER_OPTIONS(FlattenOptions, __VA_ARGS__)))
/* clang-format off */
#define IX(x)                                                                                      \
    TAPER_CALL(({                                                                                  \
        __auto_type taper_index = (x);                                                             \
        _Generic(taper_index, Tensor *: index_tensor, const Tensor *: index_tensor,                \
                 void *: index_tensor, default: index_int)(taper_index);                           \
    }))
#define tensor_index(x, ...)                                                                       \
    TAPER_CALL(({                                                                                  \
        TensorIndex taper_indices[] = {__VA_ARGS__};                                               \
        tensor_index(x, taper_indices, TAPER_LENGTH(taper_indices));                               \
    }))
#define tensor_index_put_(x, value, ...)                                                           \
    TAPER_CALL(({                                                                                  \
        TensorIndex taper_put_indices[] = {__VA_ARGS__};                                           \
        TAPER_IN_PLACE(tensor_index_put_, x, value, taper_put_indices,                             \
                       TAPER_LENGTH(taper_put_indices));                                           \
    }))
/* clang-format on */
#endif

#endif
