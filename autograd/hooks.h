/* A user's hooks. They belong to the node that a tensor had when they were registered. */
#ifndef TAPER_AUTOGRAD_HOOKS_H
#define TAPER_AUTOGRAD_HOOKS_H

#include "autograd/node.h"

/* A gradient, as the hooks leave it. */
Tensor *hooks_apply(const char *caller, const Hooks *hooks, Tensor *grad);
void hooks_free(Hooks *hooks);

#endif
