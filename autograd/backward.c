/* The backward pass: list the nodes that the outputs depend on, from the last on the tape to the
 * first, and run their derivatives in that order. By the time a node runs, all that used its result
 * have run, so its gradient is complete. The pass keeps its own state, none of it in the nodes. */
#include "autograd/checks.h"
#include "engine/memory.h"

DEFINE_DEFAULTS(BackwardOptions, taper_backward_options)

typedef struct {
    Node *node;
    Tensor *grad;   /* The sum so far, kept; NULL for zero. */
    bool is_target; /* Its gradient is a result of the pass. */
    bool runs;      /* A target lies behind it. */
} Step;

typedef struct {
    const char *caller;
    BackwardOptions options;
    ARRAY_OF(Step) steps;
} Pass;

static void pass_end(Pass *pass) {
    for (size_t i = 0; i < pass->steps.count; i++) tensor_release(pass->steps.items[i].grad);
    free(pass->steps.items);
}

/* ---- Planning ---- */

typedef ARRAY_OF(Node *) Heap; /* With the latest node on top. */

static bool heap_push(Heap *heap, Node *node) {
    if (!APPEND(*heap, node)) return false;
    size_t i = heap->count - 1;
    for (; i > 0 && heap->items[(i - 1) / 2]->position < node->position; i = (i - 1) / 2)
        heap->items[i] = heap->items[(i - 1) / 2];
    heap->items[i] = node;
    return true;
}

static Node *heap_pop(Heap *heap) {
    Node *top = heap->items[0], *last = heap->items[--heap->count];
    size_t i = 0;
    for (size_t child = 1; child < heap->count; i = child, child = 2 * i + 1) {
        if (child + 1 < heap->count &&
            heap->items[child + 1]->position > heap->items[child]->position)
            child++;
        if (heap->items[child]->position <= last->position) break;
        heap->items[i] = heap->items[child];
    }
    heap->items[i] = last;
    return top;
}

static bool list_steps(Pass *pass, TensorList outputs) {
    Heap heap = {0};
    bool ok = true;
    for (int i = 0; i < outputs.count; i++) ok = ok && heap_push(&heap, node_of(outputs.items[i]));
    for (Node *previous = NULL; ok && heap.count > 0;) {
        Node *node = heap_pop(&heap);
        if (node == previous) continue; /* Several nodes use it. */
        previous = node;
        ok = APPEND(pass->steps, (Step){.node = node});
        for (int i = 0; i < node->input_count; i++)
            ok = ok && (!node->inputs[i] || heap_push(&heap, node->inputs[i]));
    }
    free(heap.items);
    return ok;
}

static Step *find_step(const Pass *pass, const Node *node) {
    for (size_t low = 0, high = node ? pass->steps.count : 0; low < high;) {
        Step *middle = &pass->steps.items[(low + high) / 2];
        if (middle->node == node) return middle;
        if (middle->node->position > node->position) low = (low + high) / 2 + 1;
        else high = (low + high) / 2;
    }
    return NULL;
}

static Step *step_if_wanted(const Pass *pass, const Node *node) {
    Step *step = find_step(pass, node);
    return step && (step->is_target || step->runs) ? step : NULL;
}

static bool check_saved(const Pass *pass, const Node *node) {
    if (node->is_spent)
        return FAIL_IN(pass->caller,
                       "the graph was freed by an earlier backward pass through %s; to keep it, "
                       "give that pass .retain_graph = true",
                       node->operation->name);
    for (int slot = 0; slot < SAVED_SLOTS; slot++) {
        const Saved *saved = &node->saved[slot];
        if (saved->alias && saved->alias->storage->version != saved->version)
            return FAIL_IN(pass->caller,
                           "%s needs its %s %s for its gradient, but that was changed in place "
                           "afterwards; change a clone instead",
                           node->operation->name, slot == OUTPUT_SLOT ? "result" : "input",
                           SHOW(saved->alias->shape));
    }
    return true;
}

/* Finds the nodes that must run, and checks that all can before any does. */
static bool choose_steps(Pass *pass) {
    for (size_t s = pass->steps.count; s-- > 0;) {
        Step *step = &pass->steps.items[s];
        for (int i = 0; i < step->node->input_count && !step->runs; i++)
            step->runs = step_if_wanted(pass, step->node->inputs[i]);
        if (step->runs && !check_saved(pass, step->node)) return false;
    }
    return true;
}

/* ---- Running ---- */

/* Undoes the broadcasting, promotion and moves between a node's result and the op that used it. */
static Tensor *conform(Tensor *grad, const Node *node) {
    if (grad && !shapes_match(&grad->shape, &node->shape)) {
        int added = grad->shape.ndim - node->shape.ndim;
        Shape dims = {0};
        for (int d = 0; d < grad->shape.ndim; d++)
            if (d < added || grad->shape.size[d] != node->shape.size[d - added])
                dims.size[dims.ndim++] = d;
        grad = tensor_sum(grad, .dims = dims, .keepdim = dims.ndim > added);
        if (added > 0 && dims.ndim > added) grad = tensor_view(grad, node->shape);
    }
    bool conforms =
        grad && grad->dtype == node->dtype && device_equal(device_of(grad), node->device);
    return conforms ? grad : tensor_to(grad, .dtype = node->dtype, .device = node->device);
}

/* Whether the pass may write into a gradient, or give it away. */
static bool is_own(const Pass *pass, const Tensor *grad) {
    return !pass->options.create_graph && tensor_is_unshared(grad) && !requires_grad(grad) &&
           layout_is_dense(&grad->layout);
}

static bool accumulate(const Pass *pass, Step *step, Tensor *grad) {
    if (grad == TENSOR_NONE) return true;
    grad = conform(grad, step->node);
    if (!grad || !step->grad) return tensor_assign(&step->grad, grad);
    if (is_own(pass, step->grad)) return tensor_add_(step->grad, grad);
    return tensor_assign(&step->grad, tensor_add(step->grad, grad));
}

/* A saved tensor, which gets its history back if this pass is being recorded. */
static bool unpack(const Pass *pass, Node *node, int slot, Tensor **tensor) {
    *tensor = node->saved[slot].alias;
    if (!*tensor || !pass->options.create_graph) return true;
    Node *origin = slot == OUTPUT_SLOT ? node : node->inputs[slot];
    if (!origin) return true;
    *tensor = tensor_detach(*tensor);
    return *tensor && history_set_node(*tensor, node_keep(origin));
}

static bool run_step(const Pass *pass, const Step *step) {
    TENSOR_SCOPE;
    Node *node = step->node;
    Backward b = {.grad = step->grad, .state = node->state};
    for (int slot = 0; slot < SAVED_SLOTS; slot++)
        if (!unpack(pass, node, slot, slot == OUTPUT_SLOT ? &b.output : &b.input[slot]))
            return false;
    for (int i = 0; i < node->input_count; i++) {
        Step *earlier = step_if_wanted(pass, node->inputs[i]);
        if (!earlier) continue;
        b.shape = &earlier->node->shape;
        if (!accumulate(pass, earlier, node->operation->derivative(&b, i))) return false;
    }
    return true;
}

static bool seed(const Pass *pass, Tensor *output) {
    TENSOR_SCOPE;
    Tensor *grad = pass->options.gradient;
    if (grad == TENSOR_NONE)
        grad = tensor_ones(output->shape, .dtype = output->dtype, .device = device_of(output));
    return accumulate(pass, find_step(pass, node_of(output)), grad);
}

/* Leaves each target's step with its gradient. */
static bool run_steps(Pass *pass, TensorList outputs) {
    if (!choose_steps(pass)) return false;
    for (int i = 0; i < outputs.count; i++)
        if (!seed(pass, outputs.items[i])) return false;

    for (size_t s = 0; s < pass->steps.count; s++) {
        Step *step = &pass->steps.items[s];
        Node *node = step->node;
        if (step->runs && step->grad && !run_step(pass, step)) return false;
        if (step->runs && !pass->options.retain_graph && !pass->options.create_graph)
            node_spend(node);
        if (!step->is_target) {
            tensor_release(step->grad);
            step->grad = NULL;
        } else if (!step->grad) {
            TENSOR_SCOPE;
            if (!tensor_assign(&step->grad, tensor_zeros(node->shape, .dtype = node->dtype,
                                                         .device = node->device)))
                return false;
        }
    }
    return true;
}

static bool check_output(const Pass *pass, Tensor *output) {
    const Tensor *gradient = pass->options.gradient;
    if (!requires_grad(output))
        return FAIL_IN(pass->caller, "the tensor does not require gradients: none of its inputs "
                                     "did, or it was computed under NO_GRAD");
    if (gradient == TENSOR_NONE &&
        (numel_of(output) != 1 || dtype_kind(output->dtype) == KIND_COMPLEX))
        return FAIL_IN(pass->caller,
                       "the tensor is %s %s, not one real number; reduce it, or give its .gradient",
                       dtype_name(output->dtype), SHOW(output->shape));
    if (gradient != TENSOR_NONE && !PRESENT_IN(pass->caller, gradient)) return false;
    if (gradient != TENSOR_NONE && !shapes_match(&gradient->shape, &output->shape))
        return FAIL_IN(pass->caller, "the tensor has the shape %s, but .gradient has %s",
                       SHOW(output->shape), SHOW(gradient->shape));
    return refresh_node(output);
}

/* ---- Adding to the leaves' gradients ---- */

typedef struct {
    Tensor *leaf, *grad;
    Tensor *sum; /* The leaf's gradient, to add to in place; NULL to replace it instead. */
} Delivery;

/* Does all that can fail, and changes no leaf. */
static bool prepare(const Pass *pass, const Step *step, Delivery *delivery) {
    Tensor *leaf = delivery->leaf = node_leaf(step->node), *grad = step->grad;
    if (!leaf || leaf == TENSOR_NONE) return leaf;
    Tensor *old = grad_of(leaf);
    Layout layout = layout_dense(&leaf->layout);
    if (old) {
        bool can_add = !pass->options.create_graph && !requires_grad(old) &&
                       !layout_repeats(&old->layout) && old->storage != grad->storage &&
                       dtype_kind(old->dtype) == KIND_FLOAT;
        if (can_add) delivery->sum = old;
        else grad = tensor_add(old, grad);
    } else if (!is_own(pass, grad) || !layout_matches(&grad->layout, &layout)) {
        grad = tensor_copy_(tensor_new_strided(pass->caller, &layout, leaf->dtype, device_of(leaf)),
                            grad);
    } else if (history_of(grad)) {
        history_of(grad)->is_untracked_view = false; /* What it was a view of is gone. */
    }
    return (delivery->grad = grad);
}

static bool deliver_to_leaves(const Pass *pass) {
    TENSOR_SCOPE;
    Delivery *deliveries = scope_allocate(pass->steps.count, sizeof *deliveries);
    if (!deliveries) return false;
    for (size_t s = 0; s < pass->steps.count; s++)
        if (pass->steps.items[s].is_target && !prepare(pass, &pass->steps.items[s], &deliveries[s]))
            return false;

    bool ok = true;
    for (const Delivery *d = deliveries; d < deliveries + pass->steps.count; d++) {
        if (d->sum) {
            tensor_mark_written(d->sum);
            ok &= compute_add(pass->caller, d->sum, d->grad, 1) != NULL;
        } else if (d->grad) {
            tensor_assign(&history_of(d->leaf)->grad, d->grad);
        }
    }
    return ok;
}

/* ---- The interface ---- */

/* Declares `pass`, and records its ops only if the options say so. */
#define BEGIN_PASS(pass, backward_options)                                                         \
    __attribute__((cleanup(pass_end)))                                                             \
    Pass pass = {.caller = __func__, .options = (backward_options)};                               \
    TAPER_GUARD(bool, autograd_restore) = autograd_set_enabled((backward_options).create_graph)

bool(tensor_backward)(Tensor *x, BackwardOptions options) {
    BEGIN_PASS(pass, options);
    TensorList outputs = {1, &x};
    if (!PRESENT(x) || !check_output(&pass, x) || !list_steps(&pass, outputs)) return false;
    for (size_t s = 0; s < pass.steps.count; s++)
        pass.steps.items[s].is_target = !pass.steps.items[s].node->operation;
    return run_steps(&pass, outputs) && deliver_to_leaves(&pass);
}

TensorList(autograd_grad)(TensorList outputs, TensorList inputs, BackwardOptions options) {
    BEGIN_PASS(pass, options);
    if (!list_present(__func__, outputs) || !list_present(__func__, inputs)) return LIST_FAILED;
    for (int i = 0; i < outputs.count; i++)
        if (!check_output(&pass, outputs.items[i])) return LIST_FAILED;
    if (!list_steps(&pass, outputs)) return LIST_FAILED;

    for (int i = 0; i < inputs.count; i++) {
        Step *step =
            refresh_node(inputs.items[i]) ? find_step(&pass, node_of(inputs.items[i])) : NULL;
        if (!step) {
            error_raise(__func__, "input %d %s", i,
                        requires_grad(inputs.items[i]) ? "was not used to compute the outputs"
                                                       : "does not require gradients");
            return LIST_FAILED;
        }
        step->is_target = true;
    }
    TENSOR_SCOPE;
    Tensor **grads = scope_allocate(inputs.count, sizeof(Tensor *));
    if (!grads || !run_steps(&pass, outputs)) return LIST_FAILED;
    for (int i = 0; i < inputs.count; i++)
        grads[i] = find_step(&pass, node_of(inputs.items[i]))->grad;
    return tensor_list_escape((TensorList){inputs.count, grads});
}
