/* The safetensors format: the header's length in 8 little-endian bytes; the header, a JSON object
 * with each tensor's dtype, shape and byte range; then the tensors' row-major bytes, end to end. */
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <sys/stat.h>

#include <taper/io.h>

#include "engine/compute.h"
#include "engine/error.h"
#include "engine/memory.h"
#include "engine/scope.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tensors are written as they lie in memory");

#define MAX_HEADER 100000000
#define METADATA "__metadata__"

/* The format has no complex128. */
static const char *const dtype_codes[] = {
    [DTYPE_BOOL] = "BOOL", [DTYPE_U8] = "U8",   [DTYPE_U16] = "U16",   [DTYPE_U32] = "U32",
    [DTYPE_U64] = "U64",   [DTYPE_I8] = "I8",   [DTYPE_I16] = "I16",   [DTYPE_I32] = "I32",
    [DTYPE_I64] = "I64",   [DTYPE_F16] = "F16", [DTYPE_BF16] = "BF16", [DTYPE_F32] = "F32",
    [DTYPE_F64] = "F64",   [DTYPE_C64] = "C64", [DTYPE_C128] = NULL,
};

static void release_json(void *json) { json_decref(json); }
static int64_t byte_size(const Shape *shape, DType dtype) {
    return shape_numel(shape) * dtype_size(dtype);
}

/* ---- Writing ---- */

typedef struct {
    char *header;
    TensorList tensors; /* In the order of their bytes. */
} Contents;

static json_t *describe(const Tensor *x, int64_t begin) {
    json_t *sizes = json_array();
    for (int d = 0; d < x->shape.ndim; d++)
        if (json_array_append_new(sizes, json_integer(x->shape.size[d])) != 0)
            return json_decref(sizes), NULL;
    json_int_t end = begin + byte_size(&x->shape, x->dtype);
    return json_pack("{s:s, s:o, s:[I, I]}", "dtype", dtype_codes[x->dtype], "shape", sizes,
                     "data_offsets", (json_int_t)begin, end);
}

/* Wider elements come first, which leaves every tensor aligned. */
static bool lay_out(const char *caller, NamedTensors named, Contents *contents) {
    json_t *header = scope_adopt(json_pack("{s:{s:s}}", METADATA, "format", "pt"), release_json);
    Tensor **ordered = scope_allocate(named.tensors.count, sizeof(Tensor *));
    if (!header || !ordered) return FAIL_IN(caller, "out of memory");
    contents->tensors = (TensorList){0, ordered};
    for (int64_t width = 16, offset = 0; width >= 1; width /= 2) {
        for (int i = 0; i < named.tensors.count; i++) {
            Tensor *x = named.tensors.items[i];
            const char *name = named.names[i];
            if (dtype_size(x->dtype) != width) continue;
            if (!PRESENT_IN(caller, name)) return false;
            if (!dtype_codes[x->dtype])
                return FAIL_IN(caller, "\"%s\" is %s, which the format cannot hold", name,
                               dtype_name(x->dtype));
            if (json_object_get(header, name))
                return FAIL_IN(caller, "the name \"%s\" is taken", name);
            if (json_object_set_new(header, name, describe(x, offset)) != 0)
                return FAIL_IN(caller, "the name \"%s\" is not UTF-8, or memory ran out", name);
            ordered[contents->tensors.count++] = x;
            offset += byte_size(&x->shape, x->dtype);
        }
    }
    /* Not json_dumps, which leaves out a key if its buffer cannot grow. */
    size_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    contents->header = scope_allocate(length + 1, 1);
    if (!contents->header) return false;
    return (length > 0 && json_dumpb(header, contents->header, length, JSON_COMPACT) == length) ||
           FAIL_IN(caller, "out of memory");
}

static bool write_contents(FILE *file, void *user) {
    const Contents *contents = user;
    int64_t length = round_up((int64_t)strlen(contents->header), 8);
    fwrite(&length, sizeof length, 1, file);
    fprintf(file, "%-*s", (int)length, contents->header);
    for (int i = 0; i < contents->tensors.count && !ferror(file); i++) {
        TENSOR_SCOPE;
        const Tensor *x = on_host("safetensors_save", contents->tensors.items[i],
                                  contents->tensors.items[i]->dtype);
        if (!x) return false;
        fwrite(data_of(x), 1, byte_size(&x->shape, x->dtype), file);
    }
    return true;
}

bool safetensors_save(NamedTensors tensors, const char *path) {
    if (!list_present(__func__, tensors.tensors) || !PRESENT(tensors.names, path)) return false;
    TENSOR_SCOPE;
    Contents contents;
    return lay_out(__func__, tensors, &contents) &&
           taper_replace_file(path, write_contents, &contents);
}

/* ---- Reading ---- */

typedef struct {
    const char *name;
    DType dtype;
    Shape shape;
    json_int_t begin, end;
} Entry;

typedef struct {
    const char *path;
    FILE *file;
    int64_t file_size, data_start;
    Entry *entries;
    int count;
} Reader;

static bool read_bytes(const Reader *r, void *to, int64_t size) {
    if (fread(to, 1, size, r->file) == (size_t)size) return true;
    return REFUSE(r, "%s", ferror(r->file) ? strerror(errno) : "it ends too early");
}

static json_t *read_header(Reader *r) {
    struct stat status;
    if (fstat(fileno(r->file), &status) != 0) return REFUSE(r, "%s", strerror(errno));
    r->file_size = status.st_size;

    uint64_t length;
    if (!read_bytes(r, &length, sizeof length)) return NULL;
    if (length > MAX_HEADER)
        return REFUSE(r, "it is not a safetensors file, or its header is over the limit of 100 MB");
    r->data_start = (int64_t)(sizeof length + length);
    if (r->data_start > r->file_size)
        return REFUSE(r, "it should have at least %" PRId64 " bytes, but has %" PRId64,
                      r->data_start, r->file_size);

    json_error_t problem;
    char *text = scope_allocate(length, 1);
    if (!text || !read_bytes(r, text, (int64_t)length)) return NULL;
    errno = 0;
    json_t *header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &problem);
    if (!header && errno == ENOMEM) return REFUSE(r, "out of memory");
    if (!header) return REFUSE(r, "its header is not valid JSON: %s", problem.text);
    if (!scope_adopt(header, release_json)) return NULL;
    return json_is_object(header) ? header : REFUSE(r, "its header is not a JSON object");
}

static bool read_entry(const Reader *r, Entry *entry, json_t *json) {
    const char *code;
    json_t *sizes;
    if (json_unpack(json, "{s:s, s:o, s:[II!]}", "dtype", &code, "shape", &sizes, "data_offsets",
                    &entry->begin, &entry->end) != 0 ||
        !json_is_array(sizes))
        return REFUSE(r, "\"%s\" needs a dtype, a shape and two data_offsets", entry->name);
    for (int dtype = 0; dtype < TAPER_LENGTH(dtype_codes); dtype++)
        if (dtype_codes[dtype] && !strcmp(dtype_codes[dtype], code)) entry->dtype = (DType)dtype;
    if (entry->dtype == DTYPE_AUTO)
        return REFUSE(r, "\"%s\" has the unsupported dtype %s", entry->name, code);

    entry->shape.ndim = (int)json_array_size(sizes);
    for (int d = 0; d < entry->shape.ndim && d < TENSOR_MAX_DIMS; d++)
        entry->shape.size[d] = json_is_integer(json_array_get(sizes, d))
                                   ? json_integer_value(json_array_get(sizes, d))
                                   : -1;
    if (!shape_check(r->path, &entry->shape)) return false;
    if (entry->begin >= 0 && entry->end >= entry->begin &&
        entry->end - entry->begin == byte_size(&entry->shape, entry->dtype))
        return true;
    return REFUSE(r, "the data_offsets of \"%s\" do not fit %s %s", entry->name,
                  dtype_name(entry->dtype), SHOW(entry->shape));
}

static int by_offset(const void *a, const void *b) {
    const Entry *first = a, *second = b;
    if (first->begin != second->begin) return first->begin < second->begin ? -1 : 1;
    return (first->end > second->end) - (first->end < second->end);
}

/* Checks the whole file against its header, before any memory is taken for a tensor. */
static bool read_entries(Reader *r, json_t *header) {
    if (!(r->entries = scope_allocate(json_object_size(header), sizeof(Entry)))) return false;
    for (void *item = json_object_iter(header); item; item = json_object_iter_next(header, item)) {
        if (!strcmp(json_object_iter_key(item), METADATA)) continue;
        Entry *entry = &r->entries[r->count++];
        entry->name = json_object_iter_key(item);
        if (!read_entry(r, entry, json_object_iter_value(item))) return false;
    }
    qsort(r->entries, r->count, sizeof(Entry), by_offset);
    json_int_t end = 0;
    for (int i = 0; i < r->count; end = r->entries[i++].end)
        if (r->entries[i].begin != end)
            return REFUSE(r, "there is a gap or an overlap before \"%s\"", r->entries[i].name);
    if (end == r->file_size - r->data_start) return true;
    return REFUSE(r, "it should have %" PRIu64 " bytes, but has %" PRId64,
                  (uint64_t)end + r->data_start, r->file_size);
}

static NamedTensors read_tensors(const Reader *r) {
    const char **names = scope_allocate(r->count, sizeof *names);
    Tensor **tensors = scope_allocate(r->count, sizeof(Tensor *));
    if (!names || !tensors) return (NamedTensors){0};
    for (int i = 0; i < r->count; i++) {
        const Entry *entry = &r->entries[i];
        names[i] = entry->name;
        tensors[i] = tensor_new(r->path, entry->shape, entry->dtype, DEVICE_CPU);
        if (!tensors[i] || !read_bytes(r, data_of(tensors[i]), entry->end - entry->begin))
            return (NamedTensors){0};
    }
    return (NamedTensors){{r->count, tensors}, names};
}

NamedTensors safetensors_load(const char *path) {
    if (!PRESENT(path)) return (NamedTensors){0};
    Reader reader = {.path = path, .file = fopen(path, "rbe")};
    if (!reader.file) return (void)REFUSE(&reader, "%s", strerror(errno)), (NamedTensors){0};
    json_t *header = read_header(&reader);
    NamedTensors named =
        header && read_entries(&reader, header) ? read_tensors(&reader) : (NamedTensors){0};
    fclose(reader.file);
    return named;
}
