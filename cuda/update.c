/* The optimizer's step: one launch for each batch of tensors that share their settings. */
#include "cuda/kernels/update.h"

#include "cuda/cuda.h"

static void *data_or_null(const Tensor *x) { return x ? data_of(x) : NULL; }

static UpdateSettings settings_of(const Update *u) {
    static const UpdateRule rules[] = {
        [UPDATE_SGD] = RULE_SGD, [UPDATE_ADAMW] = RULE_ADAMW, [UPDATE_UNSCALE] = RULE_UNSCALE};
    return (UpdateSettings){.rule = rules[u->rule],
                            .dtype = u->parameter->dtype,
                            .lr = u->lr,
                            .weight_decay = u->weight_decay,
                            .momentum = u->momentum,
                            .dampening = u->dampening,
                            .beta2 = u->beta2,
                            .eps = u->eps,
                            .nesterov = u->nesterov,
                            .scale = data_or_null(u->scale),
                            .overflowed = data_or_null(u->overflowed)};
}

static bool share_settings(const Update *a, const Update *b) {
    return a->parameter->dtype == b->parameter->dtype && a->lr == b->lr &&
           a->weight_decay == b->weight_decay && a->momentum == b->momentum &&
           a->dampening == b->dampening && a->beta2 == b->beta2 && a->eps == b->eps &&
           a->nesterov == b->nesterov;
}

/* A parameter with gaps, or a gradient in another layout, passes through a dense copy. */
static bool update_batch(const char *caller, const Queue *queue, const Update *updates, int count) {
    TENSOR_SCOPE;
    UpdateBatch batch = {settings_of(updates), .count = count};
    const Tensor *weights[UPDATE_BATCH];
    for (int i = 0; i < count; i++) {
        const Update *u = &updates[i];
        const Tensor *x = u->parameter;
        Layout layout = layout_dense(&x->layout);
        weights[i] = conformed(caller, x, &layout, x->dtype, device_of(x));
        const Tensor *grad = conformed(caller, u->grad, &layout, x->dtype, device_of(x));
        if (!weights[i] || !grad) return false;
        batch.items[i] =
            (UpdateItem){.weight = data_of(weights[i]),
                         .state = {data_or_null(u->state[0]), data_or_null(u->state[1])},
                         .grad = data_of(grad),
                         .skipped = data_or_null(u->skipped),
                         .count = numel_of(x),
                         .step = u->step,
                         .first_block = batch.blocks};
        batch.blocks += max_i64(ceil_div(numel_of(x), UPDATE_CHUNK), 1);
    }
    if (!succeeded(caller, launch_update(queue, &batch))) return false;
    for (int i = 0; i < count; i++)
        if (weights[i] != updates[i].parameter &&
            !compute_copy(caller, updates[i].parameter, weights[i]))
            return false;
    return true;
}

bool cuda_update(const char *caller, const Update *updates, size_t count) {
    if (count == 0) return true;
    const Queue *queue = queue_for(caller, device_of(updates->parameter));
    if (!queue) return false;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && end - first < UPDATE_BATCH &&
               share_settings(&updates[first], &updates[end]))
            end++;
        if (!update_batch(caller, queue, updates + first, (int)(end - first))) return false;
    }
    return true;
}
