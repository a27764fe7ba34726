/* The parameters that linear and convolutional layers have in common. */
#ifndef TAPER_NN_WEIGHTS_H
#define TAPER_NN_WEIGHTS_H

#include "nn/module.h"

typedef struct {
    Tensor *weight, *bias; /* The bias may be TENSOR_NONE. */
} Weights;

/* Adds a "weight" [outputs, ...] and perhaps a "bias" [outputs]. As in PyTorch, both are uniform
 * within 1 / sqrt(the number of inputs to one output). */
Weights add_weights(const char *caller, Module *self, Shape shape, bool has_bias);

#endif
