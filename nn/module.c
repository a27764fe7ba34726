/* Building, running and freeing modules. */
#include "nn/module.h"

#include <stdarg.h>
#include <string.h>

#include <taper/autograd.h>

#include "engine/text.h"

DEFINE_DEFAULTS(ModuleOptions, taper_module_options)

/* ---- Building ---- */

Module *(module_new)(const char *type_name, ModuleForward forward, size_t state_size,
                     ModuleOptions options) {
    if (!PRESENT(type_name)) return NULL;
    if (state_size > SIZE_MAX / 2) return FAIL("a state of %zu bytes is too large", state_size);
    Module *self = memory_zeroed(1, sizeof *self + state_size);
    char *name = self ? memory_copy_text(type_name) : NULL;
    if (!name) return free(self), NULL;
    *self = (Module){.type_name = name,
                     .forward = forward,
                     .options = options,
                     .is_training = true,
                     .state_size = state_size};
    return self;
}

Module *layer_new(const char *type_name, ModuleForward forward, const void *state, size_t size) {
    Module *self = module_new(type_name, forward, size);
    if (self) memcpy(self->state, state, size);
    return self;
}

void *module_state(Module *self) { return PRESENT(self) ? self->state : NULL; }

bool module_present(const char *caller, const Module *self) {
    return (self && !self->has_failed) || (error_propagate(caller), false);
}

Module *module_finish(Module *self) {
    return self && self->has_failed ? (module_free(self), NULL) : self;
}

Member *module_member(const Module *self, const char *name, size_t length) {
    for (size_t i = 0; i < self->members.count; i++) {
        Member *member = &self->members.items[i];
        if (!strncmp(member->name, name, length) && !member->name[length]) return member;
    }
    return NULL;
}

static bool check_name(const char *caller, const Module *self, const char *name) {
    if (!PRESENT_IN(caller, name)) return false;
    if (!*name || strchr(name, '.'))
        return FAIL_IN(caller, "the name \"%s\" must not be empty or hold a dot", name);
    if (module_member(self, name, strlen(name)))
        return FAIL_IN(caller, "%s already has a member named \"%s\"", self->type_name, name);
    return true;
}

/* `is_valid` says whether the member passed its own checks. */
static bool add_member(const char *caller, Module *self, const char *name, Member member,
                       bool is_valid) {
    if (!module_present(caller, self)) return false;
    bool added = is_valid && check_name(caller, self, name) &&
                 (member.name = memory_copy_text(name)) && APPEND(self->members, member);
    if (!added) free(member.name);
    self->has_failed = !added;
    return added;
}

static bool contains(const Module *outer, const Module *inner) {
    for (size_t i = 0; i < outer->members.count; i++)
        if (outer->members.items[i].child && contains(outer->members.items[i].child, inner))
            return true;
    return outer == inner;
}

static void forget_parent(Module *child, const Module *parent) {
    size_t i = 0;
    while (child->parents.items[i] != parent) i++;
    child->parents.items[i] = child->parents.items[--child->parents.count];
}

Module *module_add(Module *self, const char *name, Module *child) {
    bool is_circular = self && child && contains(child, self);
    if (is_circular) error_raise(__func__, "%s cannot be a part of itself", child->type_name);
    bool is_linked =
        !is_circular && module_present(__func__, child) && APPEND(child->parents, self);
    if (add_member(__func__, self, name, (Member){MEMBER_CHILD, .child = child}, is_linked))
        return child;
    if (is_linked) forget_parent(child, self);
    if (!is_circular) module_free(child);
    return NULL;
}

Module *module_add_at(Module *self, Module *child, const char *format, ...) {
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    if (PRESENT(format)) text_append_list(&text, format, arguments);
    va_end(arguments);
    TENSOR_SCOPE;
    char *rest = scope_adopt(text_take(&text), free), *name = strsep(&rest, ".");
    Module *parent = name && format ? self : NULL;
    for (; parent && rest; name = strsep(&rest, ".")) {
        Member *member = module_member(parent, name, strlen(name));
        parent = member && member->child ? member->child
                                         : module_add(parent, name, module_new("Module", NULL, 0));
    }
    child = module_add(parent, name, child);
    if (self && !child) self->has_failed = true;
    return child;
}

Tensor *module_add_parameter(Module *self, const char *name, Tensor *value) {
    TENSOR_SCOPE;
    Tensor *leaf = !PRESENT(value) ? NULL : tensor_is_leaf(value) ? value : tensor_detach(value);
    if (leaf && !dtype_is_floating_point(tensor_dtype(leaf)))
        leaf = FAIL("a parameter must be floating point, but is %s; use module_add_buffer",
                    dtype_name(tensor_dtype(leaf)));
    if (!add_member(__func__, self, name, (Member){MEMBER_PARAMETER, .tensor = leaf}, leaf))
        return NULL;
    self->has_failed = !tensor_requires_grad_(tensor_keep(leaf), true);
    return self->has_failed ? NULL : leaf;
}

Tensor *module_add_buffer(Module *self, const char *name, Tensor *value) {
    TENSOR_SCOPE;
    Tensor *buffer = !PRESENT(value)               ? NULL
                     : tensor_requires_grad(value) ? tensor_detach(value)
                                                   : value;
    return add_member(__func__, self, name, (Member){MEMBER_BUFFER, .tensor = buffer}, buffer)
               ? tensor_keep(buffer)
               : NULL;
}

bool module_set_extra_repr(Module *self, const char *format, ...) {
    if (!module_present(__func__, self) || !PRESENT(format)) return false;
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_append_list(&text, format, arguments);
    va_end(arguments);
    free(self->extra_repr);
    self->extra_repr = text_take(&text);
    return self->extra_repr;
}

static Metadata *metadata_at(const Module *self, const char *key) {
    for (size_t i = 0; i < self->metadata.count; i++)
        if (!strcmp(self->metadata.items[i].key, key)) return &self->metadata.items[i];
    return NULL;
}

bool module_set_metadata(Module *self, const char *key, const char *text) {
    if (!module_present(__func__, self) || !PRESENT(key, text)) return false;
    Metadata *old = metadata_at(self, key), entry = {memory_copy_text(key), memory_copy_text(text)};
    if (!entry.key || !entry.text || (!old && !APPEND(self->metadata, entry)))
        return free(entry.key), free(entry.text), false;
    if (old) free(old->key), free(old->text), *old = entry;
    return true;
}

const char *module_metadata(const Module *self, const char *key) {
    if (!module_present(__func__, self) || !PRESENT(key)) return NULL;
    const Metadata *entry = metadata_at(self, key);
    return entry ? entry->text : "";
}

void module_free(Module *self) {
    if (!self || self->parents.count > 0 || self->holds > 0) return;
    if (self->options.destroy) self->options.destroy(self);
    for (size_t i = 0; i < self->members.count; i++) {
        Member *member = &self->members.items[i];
        if (member->child) forget_parent(member->child, self);
        module_free(member->child);
        tensor_release(member->tensor);
        free(member->name);
    }
    for (size_t i = 0; i < self->metadata.count; i++)
        free(self->metadata.items[i].key), free(self->metadata.items[i].text);
    free(self->metadata.items);
    free(self->members.items);
    free(self->parents.items);
    free(self->type_name);
    free(self->extra_repr);
    free(self);
}

/* ---- Running ---- */

_Thread_local Observer *module_observer;

TensorList module_observed(const Module *self, TensorList outputs) {
    if (module_observer && outputs.items) module_observer->see(module_observer, self, outputs);
    return outputs;
}

Tensor *module_forward(Module *self, Tensor *x) {
    if (!module_present(__func__, self) || !PRESENT(x)) return NULL;
    TENSOR_SCOPE;
    if (self->forward) {
        Tensor *y = self->forward(self, x);
        if (y) module_observed(self, (TensorList){1, &y});
        return y || taper_error()
                   ? tensor_escape(y)
                   : FAIL("the forward function of %s returned NULL", self->type_name);
    }
    TensorList outputs = module_call(self, TENSORS(x));
    if (outputs.items && outputs.count != 1)
        return FAIL("%s gives %d outputs; use module_call", self->type_name, outputs.count);
    return tensor_escape(tensor_list_at(outputs, 0));
}

TensorList module_call(Module *self, TensorList inputs) {
    if (!module_present(__func__, self) || !PRESENT(inputs.items)) return LIST_FAILED;
    TENSOR_SCOPE;
    if (self->options.call)
        return tensor_list_escape(module_observed(self, self->options.call(self, inputs)));
    if (self->forward && inputs.count == 1)
        return tensor_list_escape(TENSORS(module_forward(self, inputs.items[0])));
    if (self->forward)
        error_raise(__func__, "%s takes one input, but got %d", self->type_name, inputs.count);
    else error_raise(__func__, "%s has no forward function", self->type_name);
    return LIST_FAILED;
}

static void set_training(Module *self, bool is_training) {
    self->is_training = is_training;
    for (size_t i = 0; i < self->members.count; i++)
        if (self->members.items[i].child) set_training(self->members.items[i].child, is_training);
}

void module_train(Module *self) {
    if (module_present(__func__, self)) set_training(self, true);
}

void module_eval(Module *self) {
    if (module_present(__func__, self)) set_training(self, false);
}

bool module_is_training(const Module *self) {
    return module_present(__func__, self) && self->is_training;
}
