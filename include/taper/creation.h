/* Making tensors. */
#ifndef TAPER_CREATION_H
#define TAPER_CREATION_H

#include "runtime.h"
#include "tensor.h"

TAPER_BEGIN_API

/* `generator` is for the random functions; left out, they use the default one. `pin_memory`
 * matters only where there is a GPU. */
typedef struct {
    DType dtype;
    Device device;
    bool requires_grad, pin_memory;
    Generator *generator;
    char end;
} TensorOptions;
#define TensorOptions_DEFAULTS .dtype = DTYPE_AUTO
TensorOptions taper_tensor_options(void);

/* A tensor whose values are not set; float32 by default, as are zeros, ones, rand and randn. */
Tensor *tensor_empty(Shape shape, TensorOptions options);
/* A tensor of zeros. */
Tensor *tensor_zeros(Shape shape, TensorOptions options);
/* A tensor of ones. */
Tensor *tensor_ones(Shape shape, TensorOptions options);
/* start, start + step, ... short of end: int64 if all three are integers, else float32. */
Tensor *tensor_arange(Tensor *start, Tensor *end, Tensor *step, TensorOptions options);
/* Reads a Python literal such as "[[1, 2], [3, 4]]", inferring rank and dtype as torch.tensor
 * does. Elements are integers, floats (with nan and inf), True and False. */
Tensor *tensor_parse(const char *literal, TensorOptions options);
/* Copies row-major data. Not a macro, so that the data may be a compound literal. */
Tensor *tensor_from_data(const void *data, DType dtype, Shape shape);

/* Uniform in [0, 1). */
Tensor *tensor_rand(Shape shape, TensorOptions options);
/* Normal, with mean 0 and variance 1. */
Tensor *tensor_randn(Shape shape, TensorOptions options);
/* Integers from low to high - 1; int64 by default. */
Tensor *tensor_randint(int64_t low, int64_t high, Shape shape, TensorOptions options);
/* 0 to n - 1 in random order; int64 by default. */
Tensor *tensor_randperm(int64_t n, TensorOptions options);

typedef struct {
    Generator *generator;
    char end;
} GeneratorOptions;
#define GeneratorOptions_DEFAULTS .generator = NULL
GeneratorOptions taper_generator_options(void);

/* Fills x with numbers uniform in [low, high). */
Tensor *tensor_uniform_(Tensor *x, double low, double high, GeneratorOptions options);

TAPER_END_API

#ifndef __cplusplus
#define tensor_empty(shape, ...)                                                                   \
    TAPER_CALL(tensor_empty(shape, TAPER_OPTIONS(TensorOptions, __VA_ARGS__)))
#define tensor_zeros(shape, ...)                                                                   \
    TAPER_CALL(tensor_zeros(shape, TAPER_OPTIONS(TensorOptions, __VA_ARGS__)))
#define tensor_ones(shape, ...)                                                                    \
    TAPER_CALL(tensor_ones(shape, TAPER_OPTIONS(TensorOptions, __VA_ARGS__)))
#define tensor_arange(start, end, step, ...)                                                       \
    TAPER_CALL(tensor_arange(TAPER_OPERAND(start), TAPER_OPERAND(end), TAPER_OPERAND(step),        \
                             TAPER_OPTIONS(TensorOptions, __VA_ARGS__)))
#define tensor_parse(literal, ...)                                                                 \
    TAPER_CALL(tensor_parse(literal, TAPER_OPTIONS(TensorOptions, __VA_ARGS__)))
#define tensor_rand(shape, ...)                                                                    \
    TAPER_CALL(tensor_rand(shape, TAPER_OPTIONS(TensorOptions, __VA_ARGS__)))
#define tensor_randn(shape, ...)                                                                   \
    TAPER_CALL(tensor_randn(shape, TAPER_OPTIONS(TensorOptions, __VA_ARGS__)))
#define tensor_randint(low, high, shape, ...)                                                      \
    TAPER_CALL(tensor_randint(low, high, shape, TAPER_OPTIONS(TensorOptions, __VA_ARGS__)))
#define tensor_randperm(n, ...)                                                                    \
    TAPER_CALL(tensor_randperm(n, TAPER_OPTIONS(TensorOptions, __VA_ARGS__)))
#define tensor_uniform_(x, low, high, ...)                                                         \
    TAPER_CALL(tensor_uniform_(x, low, high, TAPER_OPTIONS(GeneratorOptions, __VA_ARGS__)))
#endif

#endif
