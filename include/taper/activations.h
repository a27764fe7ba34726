/* Activation functions, as ops and as layers. */
#ifndef TAPER_ACTIVATIONS_H
#define TAPER_ACTIVATIONS_H

#include "module.h"
#include "options.h"

TAPER_BEGIN_API

/* max(x, 0) */
Tensor *tensor_relu(Tensor *x);
/* x = max(x, 0) */
Tensor *tensor_relu_(Tensor *x);
/* exp(x), scaled to sum to 1 along `dim`. */
Tensor *tensor_softmax(Tensor *x, int dim);
/* The logarithm of softmax, computed without overflow. */
Tensor *tensor_log_softmax(Tensor *x, int dim);

/* tensor_relu as a layer. */
Module *nn_relu(void);

TAPER_END_API

#endif
