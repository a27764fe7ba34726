#include "autograd/tape.h"

#include "autograd/view_gradient.h"

bool is_recording(Tensor *const *inputs, int count) {
    for (int i = 0; i < count; i++)
        if (requires_grad(inputs[i])) return autograd_is_enabled();
    return false;
}

unsigned slots_to_save(const Operation *operation, const Call *call) {
    unsigned slots = 0;
    for (int i = 0; i < call->count; i++)
        if (requires_grad(call->inputs[i]))
            slots |= operation->reads[min_i64(i, READABLE_INPUTS - 1)];
    return slots;
}

static Node *node_for(const Operation *operation, const Tensor *result, const Call *call) {
    /* First, since a renewed view's node must come before this one on the tape. */
    for (int i = 0; i < call->count; i++)
        if (call->inputs[i] != TENSOR_NONE && !refresh_node(call->inputs[i])) return NULL;

    Node *node = node_new(operation, result, call->count, call->state_size);
    if (!node) return NULL;
    if (call->state) memcpy(node->state, call->state, call->state_size);
    unsigned slots = slots_to_save(operation, call);
    bool saved = !(slots & OUTPUT) || !result || saved_store(&node->saved[OUTPUT_SLOT], result);
    for (int i = 0; i < call->count; i++) {
        if (call->inputs[i] != TENSOR_NONE) node->inputs[i] = node_keep(node_of(call->inputs[i]));
        if (i < READABLE_INPUTS && slots & INPUT(i))
            saved = saved && saved_store(&node->saved[i], call->inputs[i]);
    }
    return saved ? node : (node_release(node), NULL);
}

static bool needs_node(const Tensor *result, const Call *call) {
    return dtype_kind(result->dtype) >= KIND_FLOAT && is_recording(call->inputs, call->count);
}

static Tensor *set_origin(const Operation *operation, Tensor *result, const Call *call) {
    if (!needs_node(result, call)) return result;
    return history_set_node(result, node_for(operation, result, call));
}

static TensorList inputs_of(const Call *call) { return (TensorList){call->count, call->inputs}; }

Tensor *record(const Operation *operation, Tensor *result, const Call *call) {
    if (!result) return NULL;
    if (detects_anomalies && !anomaly_check(operation->name, result, inputs_of(call))) return NULL;
    return set_origin(operation, result, call);
}

static Tensor *unless_anomalous(const char *op, Tensor *result) {
    if (!result || !detects_anomalies) return result;
    return anomaly_check_values(op, result, (TensorList){0}) ? result : NULL;
}

Tensor *end_composite(const char *op, Tensor *result) {
    return tensor_escape(unless_anomalous(op, result));
}

Tensor *name_origin(Tensor *result, const char *grad_fn, uint64_t composite_start) {
    if (!unless_anomalous(grad_fn, result)) return NULL;
    if (position_of(result) > composite_start) node_of(result)->grad_fn = grad_fn;
    return result;
}

/* ---- Views ---- */

bool link_to_base(Tensor *view, Tensor *source) {
    History *history = history_ensure(view);
    if (!history) return false;
    history->base = tensor_keep(base_of(source) ? base_of(source) : source);
    history->base_revision = revision_of(history->base);
    return true;
}

static bool mark_as_view(Tensor *view, Tensor *source) {
    const History *inherited = history_of(source);
    bool is_untracked = inherited && inherited->is_untracked_view;
    if (!is_untracked && autograd_is_enabled()) return link_to_base(view, source);

    History *history = history_ensure(view);
    if (!history) return false;
    history->is_untracked_view = true;
    history->source_required_grad =
        is_untracked ? inherited->source_required_grad : requires_grad(source);
    return !is_recording(&source, 1) || link_to_base(view, source);
}

Tensor *record_view_as(const Operation *operation, const Layout *layout, DType dtype,
                       const Call *call) {
    Tensor *view = tensor_alias(call->inputs[0], layout);
    if (!view) return NULL;
    view->dtype = dtype;
    return mark_as_view(view, call->inputs[0]) ? set_origin(operation, view, call) : NULL;
}

Tensor *record_view(const Operation *operation, const Layout *layout, const Call *call) {
    return record_view_as(operation, layout, call->inputs[0]->dtype, call);
}

bool refresh_node(Tensor *x) {
    if (!is_outdated_view(x)) return true;
    History *history = history_of(x);
    if (history->is_untracked_view)
        return FAIL_IN("autograd_apply", "its result is a view of a tensor that was changed in "
                                         "place afterwards; clone one of the two");
    if (node_of(history->base)) {
        Region region = region_of(x, history->base);
        Call call = {INPUTS(history->base), STATE(region)};
        if (!history_set_node(x, node_for(&region_view, x, &call))) return false;
    } else {
        history_drop_node(x);
    }
    history->base_revision = revision_of(history->base);
    return true;
}

/* ---- Writes in place ---- */

Tensor *rewrite_history(Tensor *target, Node *node) {
    Tensor *base = base_of(target);
    if (!base) return history_set_node(target, node);

    /* The base becomes its old self with the view's region replaced. That puts all its views out
     * of date, this one too, and they will take their gradients from the new base. */
    TENSOR_SCOPE;
    Tensor *written = tensor_detach(target);
    if (!written) return node_release(node), NULL;
    Region region = region_of(target, base);
    if (!history_set_node(written, node) ||
        !set_origin(&region_replace, base, &(Call){INPUTS(base, written), STATE(region)}))
        return NULL;
    /* A retained gradient is that of the new values, even if the view is not used again. */
    return !history_of(target)->retains_grad || refresh_node(target) ? target : NULL;
}

Tensor *record_write(const Operation *operation, Tensor *target, const Call *call) {
    if (!target) return NULL;
    tensor_mark_written(target);
    if (needs_node(target, call) && !rewrite_history(target, node_for(operation, target, call)))
        return NULL;
    bool ok = !detects_anomalies || anomaly_check_values(operation->name, target, inputs_of(call));
    return ok ? target : NULL;
}

/* ---- Several results ---- */

Node *joint_node_for(const Operation *operation, int result_count, const Call *call) {
    Node *joint = node_for(operation, NULL, call);
    if (!joint) return NULL;
    joint->kind = NODE_JOINT;
    joint->result_count = result_count;
    return joint;
}

static bool set_origins(const Operation *operation, TensorList views, const Call *call) {
    if (!is_recording(call->inputs, call->count)) return true;
    Node *joint = joint_node_for(operation, views.count, call);
    bool ok = joint;
    for (int i = 0; ok && i < views.count; i++)
        ok = history_set_node(views.items[i], node_new_result(joint, i, views.items[i]));
    node_release(joint);
    return ok;
}

TensorList record_views(const Operation *operation, const Layout *layouts, int count,
                        const Call *call) {
    TENSOR_SCOPE;
    Tensor *source = call->inputs[0], **items = scope_allocate(count, sizeof(Tensor *));
    if (!items) return LIST_FAILED;
    for (int i = 0; i < count; i++)
        if (!(items[i] = tensor_alias(source, &layouts[i])) || !mark_as_view(items[i], source))
            return LIST_FAILED;
    TensorList views = {count, items};
    return set_origins(operation, views, call) ? tensor_list_escape(views) : LIST_FAILED;
}
