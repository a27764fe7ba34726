/* Saving a module's state, and loading it by name. */
#include <taper/io.h>

#include "autograd/checks.h"
#include "engine/text.h"
#include "nn/module.h"

DEFINE_DEFAULTS(LoadOptions, taper_load_options)

bool module_save(Module *self, const char *path) {
    TENSOR_SCOPE;
    return safetensors_save(module_state_dict(self), path);
}

typedef struct {
    const char *caller, *origin;
    NamedTensors own, given;
    size_t prefix; /* The length of what all the given names start with, and ours do not. */
} Loading;

static int position_in(NamedTensors named, size_t prefix, const char *name) {
    for (int i = 0; i < named.tensors.count; i++)
        if (!strcmp(named.names[i] + prefix, name)) return i;
    return -1;
}

/* The given tensor for our `i`th, or NULL. */
static Tensor *source_of(const Loading *l, int i) {
    int position = position_in(l->given, l->prefix, l->own.names[i]);
    return position < 0 ? NULL : l->given.tensors.items[position];
}

/* Whether it, or a name that it is tied to, is given. */
static bool is_covered(const Loading *l, int i) {
    for (int other = 0; other < l->own.tensors.count; other++)
        if (l->own.tensors.items[other] == l->own.tensors.items[i] && source_of(l, other))
            return true;
    return false;
}

/* The length of a prefix that DataParallel or torch.compile put on every given name, or 0. */
static size_t wrapper_prefix(const Loading *l) {
    static const char *const wrappers[] = {"module.", "_orig_mod."};
    for (int i = 0; i < l->own.tensors.count; i++)
        if (source_of(l, i)) return 0;
    for (int w = 0; w < TAPER_LENGTH(wrappers); w++) {
        int length = (int)strlen(wrappers[w]), count = 0;
        while (count < l->given.tensors.count &&
               !strncmp(l->given.names[count] + l->prefix, wrappers[w], length))
            count++;
        if (count > 0 && count == l->given.tensors.count) return length;
    }
    return 0;
}

static void list_name(Text *text, int *count, const char *heading, const char *name) {
    enum { MOST_LISTED = 12 };
    if (*count < MOST_LISTED) text_append(text, "%s%s", *count ? ", " : heading, name);
    if ((*count)++ == MOST_LISTED) text_append(text, " and more");
}

static bool check_names(const Loading *l) {
    Text text = {0};
    int missing = 0, extra = 0;
    for (int i = 0; i < l->own.tensors.count; i++)
        if (!is_covered(l, i)) list_name(&text, &missing, "; it lacks ", l->own.names[i]);
    for (int i = 0; i < l->given.tensors.count; i++)
        if (position_in(l->own, 0, l->given.names[i] + l->prefix) < 0)
            list_name(&text, &extra, "; the module has no ", l->given.names[i]);
    const char *differences = scope_adopt(text_take(&text), free);
    return differences &&
           (missing + extra == 0 ||
            FAIL_IN(l->caller, "%s does not match the module%s", l->origin, differences));
}

static bool check_tensors(const Loading *l) {
    for (int i = 0; i < l->own.tensors.count; i++) {
        const Tensor *source = source_of(l, i), *own = l->own.tensors.items[i];
        if (source && !shapes_match(&source->shape, &own->shape))
            return FAIL_IN(l->caller, "%s has the shape %s in %s, but %s in the module",
                           l->own.names[i], SHOW(source->shape), l->origin, SHOW(own->shape));
        if (source && !check_writable(l->caller, own, NULL, 0)) return false;
    }
    return true;
}

static bool load_state(Loading *l, bool strict) {
    NO_GRAD;
    if (!l->own.tensors.items || !l->given.tensors.items) return false;
    for (size_t length; (length = wrapper_prefix(l));) l->prefix += length;
    if ((strict && !check_names(l)) || !check_tensors(l)) return false;
    if (l->prefix)
        fprintf(stderr, "taper: removed the prefix \"%.*s\" from the names in %s\n", (int)l->prefix,
                l->given.names[0], l->origin);
    for (int i = 0; i < l->own.tensors.count; i++)
        if (source_of(l, i) && !tensor_copy_(l->own.tensors.items[i], source_of(l, i)))
            return false;
    return true;
}

bool(module_load)(Module *self, const char *path, LoadOptions options) {
    if (!module_present(__func__, self)) return false;
    TENSOR_SCOPE;
    return load_state(
        &(Loading){__func__, path, module_state_dict(self), safetensors_load(path), 0},
        options.strict);
}

bool(module_load_state_dict)(Module *self, NamedTensors state, LoadOptions options) {
    if (!module_present(__func__, self) || !list_present(__func__, state.tensors) ||
        !PRESENT(state.names))
        return false;
    for (int i = 0; i < state.tensors.count; i++)
        if (!PRESENT(state.names[i])) return false;
    TENSOR_SCOPE;
    return load_state(&(Loading){__func__, "the saved state", module_state_dict(self), state, 0},
                      options.strict);
}

bool module_copy_state(Module *self, Module *source) {
    TENSOR_SCOPE;
    return load_state(
        &(Loading){__func__, "the source", module_state_dict(self), module_state_dict(source), 0},
        true);
}
