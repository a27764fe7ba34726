/* A handle is a number that is looked up among all hooks, so it needs no freeing and stays safe to
 * use after its hook is gone. No user's code runs under the lock, so a hook may add and remove
 * hooks, itself too. */
#include "autograd/hooks.h"

#include <pthread.h>
#include <sys/queue.h>

#include "autograd/callback.h"
#include "autograd/tape.h"
#include "engine/memory.h"

typedef struct Hook {
    References references; /* One for being registered, and one for each call in progress. */
    HookHandle handle;
    GradHook call;
    CallbackOptions options;
    Hooks *owner;
    TAILQ_ENTRY(Hook) of_owner;
    LIST_ENTRY(Hook) of_all;
} Hook;

TAILQ_HEAD(Hooks, Hook); /* Oldest first. */

static LIST_HEAD(, Hook) all_hooks;
static _Atomic HookHandle latest_handle;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void hook_release(Hook *hook) {
    if (!references_drop(&hook->references)) return;
    callback_destroy(hook->options.destroy, hook->options.user);
    free(hook);
}

/* ---- Registering ---- */

static Hooks *hooks_of(const char *caller, Tensor *x) {
    if (!PRESENT_IN(caller, x) || !refresh_node(x)) return NULL;
    if (!requires_grad(x)) return FAIL_IN(caller, "the tensor does not require gradients");
    Node *node = node_of(x);
    if (!node->hooks && (node->hooks = memory_allocate(sizeof(Hooks)))) TAILQ_INIT(node->hooks);
    return node->hooks;
}

HookHandle(tensor_register_hook)(Tensor *x, GradHook call, CallbackOptions options) {
    Hooks *hooks = call ? hooks_of(__func__, x) : FAIL("the hook is NULL");
    Hook *hook = hooks ? memory_allocate(sizeof *hook) : NULL;
    if (!hook) return callback_destroy(options.destroy, options.user), 0;
    *hook = (Hook){.references = 1, .call = call, .options = options, .owner = hooks};
    pthread_mutex_lock(&lock);
    HookHandle handle = hook->handle = ++latest_handle;
    TAILQ_INSERT_TAIL(hooks, hook, of_owner);
    LIST_INSERT_HEAD(&all_hooks, hook, of_all);
    pthread_mutex_unlock(&lock);
    return handle;
}

/* ---- Removing ---- */

void autograd_remove_hook(HookHandle handle) {
    pthread_mutex_lock(&lock);
    Hook *hook = LIST_FIRST(&all_hooks);
    while (hook && hook->handle != handle) hook = LIST_NEXT(hook, of_all);
    if (hook) {
        TAILQ_REMOVE(hook->owner, hook, of_owner);
        LIST_REMOVE(hook, of_all);
    }
    pthread_mutex_unlock(&lock);
    if (hook) hook_release(hook);
}

void hooks_free(Hooks *hooks) {
    Hook *hook;
    pthread_mutex_lock(&lock);
    TAILQ_FOREACH(hook, hooks, of_owner) { LIST_REMOVE(hook, of_all); }
    pthread_mutex_unlock(&lock);
    for (Hook *next = TAILQ_FIRST(hooks); (hook = next);) {
        next = TAILQ_NEXT(hook, of_owner);
        hook_release(hook);
    }
    free(hooks);
}

/* ---- Running ---- */

/* The oldest hook whose handle is above `after` and at most `limit`, kept; or NULL. */
static Hook *next_hook(const Hooks *hooks, HookHandle after, HookHandle limit) {
    pthread_mutex_lock(&lock);
    Hook *hook = TAILQ_FIRST(hooks);
    while (hook && hook->handle <= after) hook = TAILQ_NEXT(hook, of_owner);
    if (hook && hook->handle > limit) hook = NULL;
    if (hook) references_add(&hook->references);
    pthread_mutex_unlock(&lock);
    return hook;
}

static Tensor *call_hook(const char *caller, const Hook *hook, Tensor *grad) {
    uint64_t errors = error_count();
    Tensor *other = hook->call(grad, hook->options.user);
    if (!other) return callback_failed(caller, "a hook", errors), NULL;
    if (other == TENSOR_NONE) return grad;
    if (shapes_match(&grad->shape, &other->shape) && grad->dtype == other->dtype &&
        device_equal(device_of(grad), device_of(other)))
        return scope_hold(other);
    return FAIL_IN(caller, "a hook was given a gradient of %s %s on %s, but returned %s %s on %s",
                   dtype_name(grad->dtype), SHOW(grad->shape), device_name(device_of(grad)),
                   dtype_name(other->dtype), SHOW(other->shape), device_name(device_of(other)));
}

Tensor *hooks_apply(const char *caller, const Hooks *hooks, Tensor *grad) {
    HookHandle done = 0, limit = latest_handle; /* Those added meanwhile wait for the next pass. */
    for (Hook *hook; grad && (hook = next_hook(hooks, done, limit)); hook_release(hook)) {
        grad = call_hook(caller, hook, grad);
        done = hook->handle;
    }
    return grad;
}
