#include "autograd/tape.h"

#include "autograd/view_gradient.h"

bool is_recording(Tensor *const *inputs, int count) {
    for (int i = 0; i < count; i++)
        if (requires_grad(inputs[i])) return autograd_is_enabled();
    return false;
}

unsigned slots_to_save(const Operation *operation, const Call *call) {
    unsigned slots = 0;
    for (int i = 0; i < call->count && i < READABLE_INPUTS; i++)
        if (requires_grad(call->inputs[i])) slots |= operation->reads[i];
    return slots;
}

static bool save(Saved *saved, const Tensor *x) {
    if (x == TENSOR_NONE) return true;
    *saved = (Saved){tensor_alias_kept(x, &x->layout), x->storage->version};
    return saved->alias;
}

static Node *node_for(const Operation *operation, const Tensor *result, const Call *call) {
    /* First, since a renewed view's node must come before this one on the tape. */
    for (int i = 0; i < call->count; i++)
        if (call->inputs[i] != TENSOR_NONE && !refresh_node(call->inputs[i])) return NULL;

    Node *node = node_new(operation, result, call->count, call->state_size);
    if (!node) return NULL;
    if (call->state) memcpy(node->state, call->state, call->state_size);
    unsigned slots = slots_to_save(operation, call);
    bool saved = !(slots & OUTPUT) || save(&node->saved[OUTPUT_SLOT], result);
    for (int i = 0; i < call->count; i++) {
        if (call->inputs[i] != TENSOR_NONE) node->inputs[i] = node_keep(node_of(call->inputs[i]));
        if (i < READABLE_INPUTS && slots & INPUT(i))
            saved = saved && save(&node->saved[i], call->inputs[i]);
    }
    return saved ? node : (node_release(node), NULL);
}

static bool needs_node(const Tensor *result, const Call *call) {
    return dtype_kind(result->dtype) >= KIND_FLOAT && is_recording(call->inputs, call->count);
}

Tensor *record(const Operation *operation, Tensor *result, const Call *call) {
    if (!result || !needs_node(result, call)) return result;
    return history_set_node(result, node_for(operation, result, call));
}

Tensor *name_origin(Tensor *result, const char *grad_fn, uint64_t composite_start) {
    if (result && position_of(result) > composite_start) node_of(result)->grad_fn = grad_fn;
    return result;
}

/* ---- Views ---- */

Tensor *record_view(const Operation *operation, const Layout *layout, const Call *call) {
    return record_alias(operation, tensor_alias(call->inputs[0], layout), call);
}

Tensor *record_alias(const Operation *operation, Tensor *view, const Call *call) {
    Tensor *source = call->inputs[0];
    History *history = view ? history_ensure(view) : NULL;
    if (!history) return NULL;

    const History *inherited = history_of(source);
    bool is_untracked = inherited && inherited->is_untracked_view;
    if (is_untracked || !autograd_is_enabled()) {
        history->is_untracked_view = true;
        history->source_required_grad =
            is_untracked ? inherited->source_required_grad : requires_grad(source);
        return view;
    }
    history->base = tensor_keep(base_of(source) ? base_of(source) : source);
    history->base_position = position_of(history->base);
    return record(operation, view, call);
}

bool refresh_node(Tensor *x) {
    if (!is_outdated_view(x)) return true;
    History *history = history_of(x);
    if (node_of(history->base)) {
        Region region = region_of(x, history->base);
        Call call = {INPUTS(history->base), STATE(region)};
        if (!history_set_node(x, node_for(&region_view, x, &call))) return false;
    } else {
        node_release(history->node);
        history->node = NULL;
    }
    history->base_position = position_of(history->base);
    return true;
}

Tensor *record_write(const Operation *operation, Tensor *target, const Call *call) {
    if (!target) return NULL;
    tensor_mark_written(target);
    Tensor *base = base_of(target);
    if (!base || !needs_node(target, call)) return record(operation, target, call);

    /* The base becomes its old self with the view's region replaced. That puts all its views out
     * of date, this one too, and they will take their gradients from the new base. */
    TENSOR_SCOPE;
    Region region = region_of(target, base);
    Tensor *written = record(operation, tensor_detach(target), call);
    return written && RECORD(&region_replace, base, INPUTS(base, written), STATE(region)) ? target
                                                                                          : NULL;
}
