/* The table that a device fills in. Everything above it is the same for all devices.
 *
 * The caller of an entry has checked shapes, dtypes and devices, and has allocated the results,
 * which overlap no input unless they are that input. Inputs may have any strides, and may be
 * empty. An entry that fails returns false, with the error set in the name of `caller`. */
#ifndef TAPER_ENGINE_BACKEND_H
#define TAPER_ENGINE_BACKEND_H

#include <taper/options.h>
#include <taper/runtime.h>

#include "engine/formulas.h"
#include "engine/iterator.h"

/* The sizes and byte strides through which a row-major position finds its element. */
typedef struct {
    int ndim;
    int64_t size[TENSOR_MAX_DIMS], stride[TENSOR_MAX_DIMS];
} Lookup;

typedef struct {
    enum {
        RANDOM_UNIFORM,     /* In [low, high). */
        RANDOM_NORMAL,      /* With mean 0 and variance 1. */
        RANDOM_INTEGER,     /* From `first`, `count` values. */
        RANDOM_PERMUTATION, /* Of the positions, as int64. */
        RANDOM_DROPOUT,     /* 0 with probability `p`, else 1 / (1 - p). */
    } kind;
    double low, high, p;
    int64_t first;
    uint64_t count;
    bool is_for_16_bits; /* PyTorch draws those normal numbers in another order. */
} Distribution;

/* Sorts x along `dim`, keeping ties in order. The results may be shorter along it than x is, and
 * then get the first of the sorted elements. */
typedef struct {
    Tensor *values, *indices;
    const Tensor *x;
    int dim;
    bool descending, nan_first;
} Sorting;

/* out = activation(a * b + bias). The three are all matrices or all batches of matrices, and out
 * is contiguous. `bias`, if not NULL, has an element for each column. */
typedef struct {
    Tensor *out;
    const Tensor *a, *b, *bias;
    Activation activation;
} Matmul;

/* How a kernel slides over an image, along the height and along the width. */
typedef struct {
    int64_t size[2], stride[2], padding[2], dilation[2];
} Window;

/* Convolution relates input [N, C, H, W], weight [O, C / groups, kH, kW] and output
 * [N, O, H', W']. Each pass computes one of the three from the other two; in the backward passes,
 * `output` and the result are gradients. Computed images are channels-last, a computed weight is
 * dense. Bias, which may be NULL, is added to either image; activation is for the forward pass. */
typedef enum { CONV_INPUT, CONV_WEIGHT, CONV_OUTPUT } ConvRole;
typedef struct {
    ConvRole result;
    const Tensor *tensors[3], *bias;
    Window window;
    int64_t groups;
    Activation activation;
} Convolution;

/* For logits [N, C] and int64 targets [N]. */
typedef struct {
    int64_t ignore_index;
    Reduction reduction;
} CrossEntropy;

/* Each of these is in the header of its name. */
typedef struct Linalg Linalg;
typedef struct Normalization Normalization;
typedef struct Attention Attention;
typedef struct Recurrence Recurrence;
typedef struct Resampling Resampling;
typedef struct Updates Updates;

struct Backend {
    /* NULL, with no error set, when out of memory. */
    void *(*allocate)(Device device, size_t size);
    void (*release)(Device device, void *data);
    /* The most that the allocator may keep for reuse, and the total past which it gives that back
     * before it takes more. With 0 it does not round sizes up either. */
    size_t (*cache_limit)(Device device);

    /* Casts operand 1 into operand 0. It is on the same device, or is one value on the CPU. */
    bool (*copy)(const char *caller, const Iterator *iterator);
    /* Operand 0 = op(the others), computed in `dtype`. An input may be a 0-d CPU tensor. */
    bool (*map)(const char *caller, MapOp op, const Iterator *iterator, DType dtype, double alpha);
    /* Reduces x along the dimensions where `out` has size 1. A float total is divided by `divisor`
     * before it is rounded. */
    bool (*reduce)(const char *caller, ReduceOp op, Tensor *out, const Tensor *x, double divisor);
    /* The running total along `dim`. The two have one dtype. */
    bool (*scan)(const char *caller, ReduceOp op, Tensor *out, const Tensor *x, int dim);
    bool (*sort)(const char *caller, const Sorting *sorting);
    /* Fills a dense tensor in memory order. */
    bool (*random)(const char *caller, Tensor *out, const Distribution *distribution,
                   Generator *generator);

    /* positions = positions * size + index, for these two int64 operands. An index below `lowest`,
     * which is 0 or -size, or beyond the size is an error; a negative one counts from the end.
     * Given the index alone, it only checks. */
    bool (*locate)(const char *caller, const Iterator *iterator, int64_t lowest, int64_t size);
    /* Writes the row-major positions at which `mask` is true. There is room for just those. */
    bool (*mask_positions)(const char *caller, Tensor *positions, const Tensor *mask);
    /* The operands are values, a table of their dtype, and positions within the table's `lookup`.
     * Gather reads the table; scatter writes it or adds to it. */
    bool (*gather)(const char *caller, const Iterator *iterator, const Lookup *lookup);
    bool (*scatter)(const char *caller, const Iterator *iterator, const Lookup *lookup, bool add);

    bool (*matmul)(const char *caller, const Matmul *matmul);
    bool (*linalg)(const char *caller, const Linalg *problem);
    bool (*convolution)(const char *caller, const Convolution *convolution);
    /* In each window, picks the element of `values` at which x is largest. Out is channels-last. */
    bool (*max_pool)(const char *caller, Tensor *out, const Tensor *values, const Tensor *x,
                     const Window *window);
    /* The reverse: adds each of `values` to zeros at the place where its window of x is largest. */
    bool (*max_unpool)(const char *caller, Tensor *out, const Tensor *values, const Tensor *x,
                       const Window *window);
    bool (*normalization)(const char *caller, const Normalization *problem);
    bool (*attention)(const char *caller, const Attention *problem);
    bool (*recurrence)(const char *caller, const Recurrence *problem);
    bool (*resampling)(const char *caller, const Resampling *problem);
    /* Along the last dimension, into a contiguous tensor. */
    bool (*softmax)(const char *caller, Tensor *out, const Tensor *x, bool logarithm);
    /* With `grad` NULL, out is the loss, which for 16-bit logits may be float32. Given the loss's
     * gradient, out is that of the logits. */
    bool (*cross_entropy)(const char *caller, Tensor *out, const Tensor *logits,
                          const Tensor *targets, const Tensor *grad, const CrossEntropy *settings);
    bool (*update)(const char *caller, const Updates *updates);
};

#endif
