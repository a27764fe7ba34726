/* Layers that are one op without parameters. */
#include <taper/views.h>

#include <taper/activations.h>
#include <taper/layers.h>

#include "nn/module.h"

static Tensor *relu_forward(Module *self, Tensor *x) {
    (void)self;
    return tensor_relu(x);
}

Module *nn_relu(void) {
    Module *self = module_new("ReLU", relu_forward, 0);
    if (self) self->activation = ACTIVATION_RELU;
    return self;
}

static Tensor *flatten_forward(Module *self, Tensor *x) {
    (void)self;
    return tensor_flatten(x, .start_dim = 1);
}

Module *nn_flatten(void) {
    Module *self = module_new("Flatten", flatten_forward, 0);
    module_set_extra_repr(self, "start_dim=1, end_dim=-1");
    return self;
}

static Tensor *dropout_forward(Module *self, Tensor *x) {
    return tensor_dropout(x, *(const double *)module_state(self), .training = self->is_training);
}

Module *nn_dropout(double p) {
    if (!(p >= 0 && p <= 1)) return FAIL("the probability must be from 0 to 1, but is %g", p);
    Module *self = module_new("Dropout", dropout_forward, sizeof p);
    if (self) *(double *)module_state(self) = p;
    module_set_extra_repr(self, "p=%.15g%s, inplace=False", p, p == 0 || p == 1 ? ".0" : "");
    return self;
}
