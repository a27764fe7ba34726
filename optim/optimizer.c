#include "optim/optimizer.h"

#include "autograd/tape.h"

DEFINE_DEFAULTS(SgdOptions, taper_sgd_options)
DEFINE_DEFAULTS(AdamwOptions, taper_adamw_options)
DEFINE_DEFAULTS(GroupOptions, taper_group_options)

bool check_setting(const char *caller, const char *name, double value, double highest) {
    if (isfinite(value) && value >= 0 && value <= highest) return true;
    if (isinf(highest))
        return FAIL_IN(caller, "%s must be finite and not negative, but is %g", name, value);
    return FAIL_IN(caller, "%s must be from 0 %s %g, but is %g", name,
                   highest < 1 ? "to below" : "to", highest, value);
}

/* ---- Groups ---- */

static const Slot *slot_of(const Optimizer *optimizer, const Tensor *parameter) {
    for (size_t i = 0; i < optimizer->slots.count; i++)
        if (optimizer->slots.items[i].parameter == parameter) return &optimizer->slots.items[i];
    return NULL;
}

static bool check_parameters(const char *caller, const Optimizer *optimizer,
                             TensorList parameters) {
    if (!list_present(caller, parameters)) return false;
    for (int i = 0; i < parameters.count; i++) {
        const Tensor *x = parameters.items[i];
        if (!tensor_is_leaf(x))
            return FAIL_IN(
                caller, "parameter %d is the result of an op, and only leaves can be optimized", i);
        if (!dtype_is_floating_point(x->dtype))
            return FAIL_IN(caller, "parameter %d is %s, not floating point", i,
                           dtype_name(x->dtype));
        if (layout_may_overlap(&x->layout))
            return FAIL_IN(caller, "parameter %d has overlapping memory; clone it first", i);
        if (slot_of(optimizer, x))
            return FAIL_IN(caller, "parameter %d is in another group already", i);
    }
    return true;
}

static bool add_group(const char *caller, Optimizer *optimizer, TensorList parameters,
                      Update settings) {
    if (!check_setting(caller, ".lr", settings.lr, INFINITY) ||
        !check_setting(caller, ".weight_decay", settings.weight_decay, INFINITY) ||
        !check_parameters(caller, optimizer, parameters))
        return false;
    size_t first = optimizer->slots.count;
    bool added = true;
    for (int i = 0; i < parameters.count && added; i++)
        added =
            slot_of(optimizer, parameters.items[i]) ||
            APPEND(optimizer->slots, (Slot){parameters.items[i], .group = optimizer->groups.count});
    if (!added || !APPEND(optimizer->groups, settings)) {
        optimizer->slots.count = first;
        return false;
    }
    for (size_t i = first; i < optimizer->slots.count; i++)
        tensor_keep(optimizer->slots.items[i].parameter);
    return true;
}

bool(optim_add_param_group)(Optimizer *optimizer, TensorList parameters, GroupOptions options) {
    if (!PRESENT(optimizer)) return false;
    Update settings = optimizer->defaults;
    if (options.lr != -1) settings.lr = options.lr;
    if (options.weight_decay != -1) settings.weight_decay = options.weight_decay;
    return add_group(__func__, optimizer, parameters, settings);
}

static Update *group_at(const char *caller, const Optimizer *optimizer, int group) {
    if (!PRESENT_IN(caller, optimizer)) return NULL;
    if (group >= 0 && (size_t)group < optimizer->groups.count)
        return &optimizer->groups.items[group];
    return FAIL_IN(caller, "there is no group %d; the optimizer has %zu", group,
                   optimizer->groups.count);
}

double optim_get_lr(const Optimizer *optimizer, int group) {
    const Update *settings = group_at(__func__, optimizer, group);
    return settings ? settings->lr : NAN;
}

bool optim_set_lr(Optimizer *optimizer, int group, double lr) {
    Update *settings = group_at(__func__, optimizer, group);
    if (!settings || !check_setting(__func__, "the learning rate", lr, INFINITY)) return false;
    settings->lr = lr;
    return true;
}

/* ---- Making and freeing ---- */

static Optimizer *optimizer_new(const char *caller, TensorList parameters, Update defaults) {
    if (!PRESENT_IN(caller, parameters.items)) return NULL;
    if (parameters.count == 0) return FAIL_IN(caller, "the list of parameters is empty");
    Optimizer *optimizer = memory_allocate(sizeof *optimizer);
    if (!optimizer) return NULL;
    *optimizer = (Optimizer){.references = 1, .defaults = defaults};
    return add_group(caller, optimizer, parameters, defaults) ? optimizer
                                                              : (optim_free(optimizer), NULL);
}

Optimizer *(optim_sgd)(TensorList parameters, SgdOptions o) {
    if (!check_setting(__func__, ".momentum", o.momentum, INFINITY) ||
        !check_setting(__func__, ".dampening", o.dampening, 1))
        return NULL;
    if (o.nesterov && (o.momentum == 0 || o.dampening != 0))
        return FAIL(".nesterov needs a .momentum, and no .dampening");
    return optimizer_new(__func__, parameters,
                         (Update){UPDATE_SGD, .lr = o.lr, .weight_decay = o.weight_decay,
                                  .momentum = o.momentum, .dampening = o.dampening,
                                  .nesterov = o.nesterov});
}

Optimizer *(optim_adamw)(TensorList parameters, AdamwOptions o) {
    if (!check_setting(__func__, ".beta1", o.beta1, BELOW_ONE) ||
        !check_setting(__func__, ".beta2", o.beta2, BELOW_ONE) ||
        !check_setting(__func__, ".eps", o.eps, INFINITY))
        return NULL;
    return optimizer_new(__func__, parameters,
                         (Update){UPDATE_ADAMW, .lr = o.lr, .weight_decay = o.weight_decay,
                                  .momentum = o.beta1, .beta2 = o.beta2, .eps = o.eps});
}

void slot_release_state(const Slot *slot) {
    tensor_release(slot->state[0]);
    tensor_release(slot->state[1]);
    tensor_release(slot->skipped);
}

void optim_free(Optimizer *optimizer) {
    if (!optimizer || !references_drop(&optimizer->references)) return;
    for (size_t i = 0; i < optimizer->slots.count; i++) {
        const Slot *slot = &optimizer->slots.items[i];
        tensor_release(slot->parameter);
        slot_release_state(slot);
    }
    free(optimizer->slots.items);
    free(optimizer->groups.items);
    free(optimizer);
}

/* ---- Stepping ---- */

void optim_zero_grad(Optimizer *optimizer) {
    if (!PRESENT(optimizer)) return;
    for (size_t i = 0; i < optimizer->slots.count; i++)
        tensor_set_grad(optimizer->slots.items[i].parameter, TENSOR_NONE);
}

/* Makes a state tensor, or has it follow its parameter after module_to. */
static bool prepare_state(const char *caller, Tensor **state, Layout layout, DType dtype,
                          const Tensor *parameter) {
    const Tensor *ready =
        *state
            ? conformed(caller, *state, &layout, dtype, device_of(parameter))
            : compute_fill(caller, tensor_new_strided(caller, &layout, dtype, device_of(parameter)),
                           scalar_int(0));
    return ready && (ready == *state || tensor_assign(state, (Tensor *)ready));
}

static bool prepare_update(const char *caller, Update *update, Slot *slot) {
    int states = update->rule == UPDATE_ADAMW ? 2 : update->momentum != 0;
    update->parameter = slot->parameter;
    update->grad = grad_of(slot->parameter);
    update->step = slot->steps + 1;
    for (int i = 0; i < states; i++) {
        if (!prepare_state(caller, &slot->state[i], layout_dense(&slot->parameter->layout),
                           dtype_for_compute(slot->parameter->dtype), slot->parameter))
            return false;
        update->state[i] = slot->state[i];
    }
    bool counts_skips = slot->skipped || (update->overflowed && states > 0);
    if (counts_skips &&
        !prepare_state(caller, &slot->skipped, (Layout){0}, DTYPE_I64, slot->parameter))
        return false;
    update->skipped = slot->skipped;
    return true;
}

bool step_unless(const char *caller, Optimizer *optimizer, Tensor *overflowed) {
    TENSOR_SCOPE;
    Slot *slots = optimizer->slots.items;
    Update *updates = scope_allocate(optimizer->slots.count, sizeof *updates);
    size_t count = 0;
    for (size_t i = 0; updates && i < optimizer->slots.count; i++) {
        if (!grad_of(slots[i].parameter)) continue;
        updates[count] = optimizer->groups.items[slots[i].group];
        updates[count].overflowed = overflowed;
        if (!prepare_update(caller, &updates[count++], &slots[i])) return false;
    }
    if (!updates) return false;

    /* One kernel for each stretch of parameters on one device: as a rule, for all. */
    for (size_t first = 0, end = 0; first < count; first = end) {
        const Tensor *parameter = updates[first].parameter;
        while (end < count && device_equal(device_of(updates[end].parameter), device_of(parameter)))
            end++;
        if (!backend_of(parameter)->update(caller, updates + first, end - first)) return false;
    }
    for (size_t i = 0; i < optimizer->slots.count; i++) {
        if (!grad_of(slots[i].parameter)) continue;
        tensor_mark_written(slots[i].parameter);
        slots[i].steps += slots[i].state[0] != NULL;
    }
    return true;
}

bool optim_step(Optimizer *optimizer) {
    return PRESENT(optimizer) && step_unless(__func__, optimizer, NULL);
}
