/* What an optimizer is. The update formulas themselves are kernels of the back ends. */
#ifndef TAPER_OPTIM_OPTIMIZER_H
#define TAPER_OPTIM_OPTIMIZER_H

#include <taper/optim.h>

#include "engine/backend.h"
#include "engine/memory.h"

typedef struct {
    Tensor *parameter, *state[2]; /* The state is made when it is first needed. */
    int64_t steps;                /* That the state has seen, */
    Tensor *skipped;              /* with those that only the device knows were skipped, or NULL. */
    size_t group;
} Slot;

struct Optimizer {
    References references; /* A schedule holds one. */
    /* A group's settings are an Update without tensors. */
    Update defaults;
    ARRAY_OF(Update) groups;
    ARRAY_OF(Slot) slots;
};

#define BELOW_ONE (1 - 0x1p-53)

/* optim_step, unless the 0-d bool `overflowed` is true. It may be NULL. */
bool step_unless(const char *caller, Optimizer *optimizer, Tensor *overflowed);
void slot_release_state(const Slot *slot);

/* Whether a setting is finite, at least 0, and at most `highest`. */
bool check_setting(const char *caller, const char *name, double value, double highest);

#endif
