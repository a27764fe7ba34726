/* How the layers that slide a window print their settings. */
#ifndef TAPER_NN_WINDOW_H
#define TAPER_NN_WINDOW_H

#include "autograd/ops/window.h"
#include "engine/text.h"
#include "nn/module.h"

/* "name=(2, 3)" or "name=(2,)"; with `as_number`, if all sizes are the same, "name=2". */
static inline void write_sizes(Text *text, const char *name, const int64_t *sizes, int count,
                               bool as_number) {
    for (int i = 1; i < count; i++) as_number &= sizes[i] == sizes[0];
    text_append(text, as_number ? "%s=" : "%s=(", name);
    for (int i = 0; i < (as_number ? 1 : count); i++) {
        if (i > 0) text_append(text, ", ");
        if (sizes[i] < 0) text_append(text, "None");
        else text_append(text, "%" PRId64, sizes[i]);
    }
    if (!as_number) text_append(text, count == 1 ? ",)" : ")");
}

/* Ends a constructor, whose module may be NULL. */
static inline Module *finish_with_repr(Module *self, Text *text) {
    char *repr = text_take(text);
    if (!self) return free(repr), NULL;
    self->extra_repr = repr;
    return module_finish(self);
}

#endif
