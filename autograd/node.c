#include "autograd/node.h"

#include <pthread.h>

#include "engine/memory.h"
#include "engine/scope.h"

static _Atomic uint64_t tape_length;

uint64_t tape_position(void) { return tape_length; }

Node *node_new(const Operation *operation, const Tensor *output, int input_count,
               size_t state_size) {
    size_t state_offset = sizeof(Node) + input_count * sizeof(Node *);
    Node *node = memory_allocate(state_offset + state_size);
    if (!node) return NULL;
    *node = (Node){
        .references = 1,
        .position = ++tape_length,
        .operation = operation,
        .grad_fn = operation ? operation->grad_fn : NULL,
        .shape = output->shape,
        .dtype = output->dtype,
        .device = device_of(output),
        .state = (char *)node + state_offset,
        .input_count = input_count,
    };
    for (int i = 0; i < input_count; i++) node->inputs[i] = NULL;
    return node;
}

Node *node_keep(Node *node) {
    if (node) references_add(&node->references);
    return node;
}

void node_spend(Node *node) {
    for (int slot = 0; slot < SAVED_SLOTS; slot++) {
        if (!node->saved[slot].alias) continue;
        tensor_release(node->saved[slot].alias);
        node->saved[slot].alias = NULL;
        node->is_spent = true;
    }
}

/* A loop over a list, since a history may be deeper than the stack. */
void node_release(Node *node) {
    Node *doomed = node && references_drop(&node->references) ? node : NULL;
    while (doomed) {
        node = doomed;
        doomed = node->next_doomed;
        for (int i = 0; i < node->input_count; i++) {
            Node *input = node->inputs[i];
            if (!input || !references_drop(&input->references)) continue;
            input->next_doomed = doomed;
            doomed = input;
        }
        node_spend(node);
        free(node);
    }
}

/* Another thread may be releasing a leaf just as backward reaches it. */
static pthread_mutex_t leaf_lock = PTHREAD_MUTEX_INITIALIZER;

Tensor *node_leaf(Node *node) {
    pthread_mutex_lock(&leaf_lock);
    Tensor *leaf = node->leaf;
    int64_t references = leaf ? leaf->references : 0;
    while (references > 0 &&
           !atomic_compare_exchange_weak(&leaf->references, &references, references + 1))
        continue;
    pthread_mutex_unlock(&leaf_lock);
    return references > 0 ? scope_adopt_tensor(leaf) : TENSOR_NONE;
}

void node_forget_leaf(Node *node) {
    pthread_mutex_lock(&leaf_lock);
    node->leaf = NULL;
    pthread_mutex_unlock(&leaf_lock);
}
