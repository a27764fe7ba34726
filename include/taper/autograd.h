/* Gradients. */
#ifndef TAPER_AUTOGRAD_H
#define TAPER_AUTOGRAD_H

#include "tensor.h"

TAPER_BEGIN_API

/* `.gradient` is that of the output, and is needed unless the output has one element. Backward
 * frees the graph unless `.retain_graph` is set. `.create_graph` keeps it too, and records the
 * backward pass, so that the gradients can be differentiated in turn. */
typedef struct {
    Tensor *gradient;
    bool retain_graph, create_graph;
    char end;
} BackwardOptions;
#define BackwardOptions_DEFAULTS .gradient = TENSOR_NONE
BackwardOptions taper_backward_options(void);

/* Adds the gradient of x to that of each leaf that x was computed from. If it fails, no gradient
 * has changed. */
bool tensor_backward(Tensor *x, BackwardOptions options);
/* The gradients of the sum of `outputs` with respect to `inputs`; no tensor's own gradient
 * changes. */
TensorList autograd_grad(TensorList outputs, TensorList inputs, BackwardOptions options);

/* The gradient of a leaf; TENSOR_NONE until a backward pass reaches it. */
Tensor *tensor_grad(Tensor *x);
/* Replaces the gradient of x with a tensor like x, or with TENSOR_NONE. */
bool tensor_set_grad(Tensor *x, Tensor *grad);
/* Whether gradients flow to x or through it. */
bool tensor_requires_grad(const Tensor *x);
/* Starts or stops collecting gradients for a leaf. Returns x. */
Tensor *tensor_requires_grad_(Tensor *x, bool requires_grad);
/* Whether x is not the result of a recorded op. */
bool tensor_is_leaf(const Tensor *x);
/* A tensor that shares the memory of x, but not its history. */
Tensor *tensor_detach(Tensor *x);

/* Whether this thread records ops. */
bool autograd_is_enabled(void);
/* Turns recording on or off for this thread. Returns the previous setting. */
bool autograd_set_enabled(bool enabled);
/* Restores what autograd_set_enabled returned. */
void autograd_restore(bool *previous);
/* Records nothing until the end of the block. */
#define NO_GRAD TAPER_GUARD(bool, autograd_restore) = autograd_set_enabled(false)

TAPER_END_API

#ifndef __cplusplus
#define tensor_backward(x, ...)                                                                    \
    TAPER_CALL(tensor_backward(x, TAPER_OPTIONS(BackwardOptions, __VA_ARGS__)))
#define autograd_grad(outputs, inputs, ...)                                                        \
    TAPER_CALL(autograd_grad(outputs, inputs, TAPER_OPTIONS(BackwardOptions, __VA_ARGS__)))
#endif

#endif
