/* Anomaly mode. The checks return whether all is well, and set the error if not. */
#ifndef TAPER_AUTOGRAD_ANOMALY_H
#define TAPER_AUTOGRAD_ANOMALY_H

#include "autograd/node.h"

/* Callers test this first, so that the mode costs no more while it is off. */
extern _Thread_local bool detects_anomalies;

/* Fails if an op's result has a NaN. The inputs, as far as they are known, are for the message. */
bool anomaly_check_values(const char *op, const Tensor *result, TensorList inputs);
/* The same, unless the op is a part of a composite one. That may make a NaN and mask it, so it is
 * judged by what it returns or writes. */
bool anomaly_check(const char *op, const Tensor *result, TensorList inputs);
/* Fails if the gradient that a node gave for an input has a NaN. */
bool anomaly_check_gradient(const char *caller, const Node *node, int input, const Tensor *grad);

#endif
