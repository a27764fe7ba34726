#include "optim/entries.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include <taper/creation.h>
#include <taper/io.h>

#include "engine/error.h"
#include "engine/scope.h"
#include "engine/text.h"

const char *entry_name(const char *format, ...) {
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_append_list(&text, format, arguments);
    va_end(arguments);
    return scope_adopt(text_take(&text), free);
}

/* ---- Writing ---- */

void put_tensor(EntryWriter *writer, const char *name, Tensor *x) {
    writer->failed = writer->failed || !name || !x || !APPEND(writer->names, name) ||
                     !APPEND(writer->tensors, x);
}

void put_number(EntryWriter *writer, const char *name, double value) {
    put_tensor(writer, name, tensor_from_data(&value, DTYPE_F64, SHAPE()));
}

void put_word(EntryWriter *writer, const char *name, const char *word) {
    put_tensor(writer, name, tensor_from_data(word, DTYPE_U8, SHAPE((int64_t)strlen(word))));
}

void put_all(EntryWriter *writer, const char *prefix, NamedTensors named) {
    if (!named.tensors.items) writer->failed = true;
    for (int i = 0; !writer->failed && i < named.tensors.count; i++)
        put_tensor(writer, entry_name("%s%s", prefix, named.names[i]), named.tensors.items[i]);
}

bool save_entries(EntryWriter *writer, const char *path) {
    NamedTensors named = {{(int)writer->tensors.count, writer->tensors.items}, writer->names.items};
    bool saved = !writer->failed && safetensors_save(named, path);
    free(writer->names.items);
    free(writer->tensors.items);
    return saved;
}

/* ---- Reading ---- */

Tensor *find_entry(const EntryReader *r, const char *name) {
    for (int i = 0; i < r->named.tensors.count; i++)
        if (!strcmp(r->named.names[i], name)) return r->named.tensors.items[i];
    return NULL;
}

static Tensor *require_entry(const EntryReader *r, const char *name) {
    Tensor *x = name ? find_entry(r, name) : NULL;
    return x || !name ? x : REFUSE(r, "it was saved without %s", name);
}

Tensor *get_tensor(const EntryReader *r, const char *name, Shape shape) {
    Tensor *x = require_entry(r, name);
    if (!x || (dtype_is_floating_point(x->dtype) && shapes_match(&x->shape, &shape))) return x;
    return REFUSE(r, "its %s is %s %s, but should be floating point %s", name, dtype_name(x->dtype),
                  SHOW(x->shape), SHOW(shape));
}

bool get_number(const EntryReader *r, const char *name, double highest, double *value) {
    const Tensor *x = get_tensor(r, name, SHAPE());
    if (!x) return false;
    *value = tensor_item(x);
    return (isfinite(*value) && *value >= 0 && *value <= highest) ||
           REFUSE(r, "its %s is %g, which is out of range", name, *value);
}

bool get_count(const EntryReader *r, const char *name, int64_t *count) {
    double value;
    if (!get_number(r, name, (double)MAX_COUNT, &value)) return false;
    *count = (int64_t)value;
    return value == floor(value) || REFUSE(r, "its %s is %g, not a whole number", name, value);
}

NamedTensors get_all(const EntryReader *r, const char *prefix) {
    int count = 0, most = r->named.tensors.count;
    const char **names = scope_allocate(most, sizeof *names);
    Tensor **tensors = names ? scope_allocate(most, sizeof(Tensor *)) : NULL;
    for (int i = 0; tensors && i < most; i++) {
        if (strncmp(r->named.names[i], prefix, strlen(prefix)) != 0) continue;
        names[count] = r->named.names[i] + strlen(prefix);
        tensors[count++] = r->named.tensors.items[i];
    }
    return (NamedTensors){{count, tensors}, names};
}

bool match_count(const EntryReader *r, const char *name, size_t own) {
    int64_t count;
    return get_count(r, name, &count) &&
           ((size_t)count == own ||
            REFUSE(r,
                   "its %s is %" PRId64
                   ", but %zu here; give the optimizer the same groups of parameters",
                   name, count, own));
}

bool match_word(const EntryReader *r, const char *name, const char *own) {
    const Tensor *x = require_entry(r, name);
    if (!x) return false;
    int64_t length = x->dtype == DTYPE_U8 ? numel_of(x) : 0;
    if (length == (int64_t)strlen(own) && !memcmp(data_of(x), own, length)) return true;
    return REFUSE(r, "its %s is \"%.*s\", but \"%s\" here", name, (int)min_i64(length, 64),
                  (const char *)data_of(x), own);
}
