/* Layers run one after another. */
#include <stdio.h>

#include <taper/layers.h>

#include "nn/module.h"

/* The first child from member `*position` on, which it then passes; NULL after the last. */
static Module *next_layer(const Module *self, size_t *position) {
    while (*position < self->members.count)
        if (self->members.items[(*position)++].child)
            return self->members.items[*position - 1].child;
    return NULL;
}

/* Each layer's result is dropped once the next has it, unless backward needs it. */
static Tensor *sequential_forward(Module *self, Tensor *x) {
    Tensor *current = tensor_keep(x);
    size_t position = 0;
    for (Module *layer = next_layer(self, &position), *following; layer; layer = following) {
        TENSOR_SCOPE;
        following = next_layer(self, &position);
        bool joins = layer->forward_with && !layer->has_failed && !module_observer && following &&
                     following->activation != ACTIVATION_NONE;
        Tensor *y = joins ? layer->forward_with(layer, current, following->activation)
                          : module_forward(layer, current);
        if (joins) following = next_layer(self, &position);
        if (!tensor_assign(&current, y)) return tensor_release(current), NULL;
    }
    return current == TENSOR_NONE ? current : scope_adopt_tensor(current);
}

Module *(nn_sequential)(Module *const *layers, int count) {
    if (count > 0 && !PRESENT(layers)) return NULL;
    Module *self = module_new("Sequential", sequential_forward, 0);
    /* A layer may be listed twice, so none is freed before all have been seen. */
    for (int i = 0; i < count; i++)
        if (layers[i]) layers[i]->holds++;
    for (int i = 0; i < count; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        module_add(self, name, layers[i]);
    }
    for (int i = 0; i < count; i++) {
        if (layers[i]) layers[i]->holds--;
        module_free(layers[i]);
    }
    return module_finish(self);
}
