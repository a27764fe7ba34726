/* Applying a fitted encoding to a table, and keeping it in a file. */
#include "data/table_encoding.h"

#include <errno.h>
#include <float.h>

#include <taper/creation.h>
#include <taper/io.h>

#include "engine/tensor.h"

static bool is_list_of_texts(const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_string(json_array_get(list, i))) return false;
    return json_array_size(list) > 0;
}

bool field_unpack(json_t *json, Field *field) {
    *field = (Field){.std = 1};
    return json_unpack(json, "{ss s?s s?o s?o s?F s?F s?F}", "name", &field->name, "unit",
                       &field->unit, "categories", &field->categories, "names", &field->names,
                       "mean", &field->mean, "std", &field->std, "fill", &field->fill) == 0 &&
           field->std > 0 && (!field->names || is_list_of_texts(field->names)) &&
           (field->categories ? is_list_of_texts(field->categories) : field->unit != NULL);
}

char encoding_decimal(const TableEncoding *encoding) {
    const char *mark = json_string_value(json_object_get(encoding->root, "decimal"));
    return (char)(!mark ? 0 : strcmp(mark, "comma") == 0 ? ',' : '.');
}

static json_t *class_names(const TableEncoding *encoding) {
    const json_t *target = json_object_get(encoding->root, "target");
    json_t *names = json_object_get(target, "names");
    return names ? names : json_object_get(target, "categories");
}

int64_t table_encoding_class_count(const TableEncoding *encoding) {
    return PRESENT(encoding) ? (int64_t)json_array_size(class_names(encoding)) : -1;
}

const char *table_encoding_class_name(const TableEncoding *encoding, int64_t label) {
    if (!PRESENT(encoding)) return NULL;
    const char *name = json_string_value(json_array_get(class_names(encoding), label));
    return name ? name : FAIL("there is no class %" PRId64, label);
}

void table_encoding_free(TableEncoding *encoding) {
    if (encoding) json_decref(encoding->root);
    free(encoding);
}

/* ---- Inputs ---- */

/* Where one column's features go. */
typedef struct {
    const TableEncoding *encoding;
    Table *table;
    int64_t column;
    float *first;
    int64_t stride;
} Slot;

typedef struct {
    int64_t count, first_row;
} Tally;

static void tally_row(Tally *tally, int64_t row) {
    if (tally->count++ == 0) tally->first_row = row;
}

static bool report_empty(const Slot *slot, Tally empty, const char *filling) {
    if (empty.count == 0) return true;
    if (!json_is_true(json_object_get(slot->encoding->root, "fills")))
        return REFUSE_CELL(
            slot->table, empty.first_row, slot->column,
            "the cell has no value; to fill such cells, train with data.fill=median");
    table_note(slot->table, line_of(slot->table, empty.first_row),
               "column %s: filled %" PRId64 " empty cell%s with %s",
               quoted(name_of(slot->table, slot->column)), empty.count, empty.count > 1 ? "s" : "",
               filling);
    return true;
}

static bool encode_numbers(const Slot *slot, const Field *field) {
    const double *values =
        column_numbers(slot->table, slot->column, field->unit, encoding_decimal(slot->encoding));
    if (!values) return false;
    Tally empty = {0};
    for (int64_t row = 0; row < (int64_t)slot->table->rows.count; row++) {
        if (isnan(values[row])) tally_row(&empty, row);
        double value =
            ((isnan(values[row]) ? field->fill : values[row]) - field->mean) / field->std;
        if (fabs(value) > FLT_MAX)
            return REFUSE_CELL(slot->table, row, slot->column,
                               "%g is too far from the training rows", values[row]);
        slot->first[row * slot->stride] = (float)value;
    }
    char filling[32];
    snprintf(filling, sizeof filling, "%g", field->fill);
    return report_empty(slot, empty, filling);
}

static bool encode_categories(const Slot *slot, const Field *field) {
    const Table *table = slot->table;
    const int64_t *places = categories_find(field->categories, table, slot->column);
    if (!places) return false;
    Tally empty = {0}, unseen = {0};
    for (int64_t row = 0; row < (int64_t)table->rows.count; row++) {
        if (table_cell_is_missing(cell_at(table, row, slot->column))) tally_row(&empty, row);
        else if (places[row] < 0) tally_row(&unseen, row);
        if (places[row] >= 0) slot->first[row * slot->stride + places[row]] = 1;
    }
    if (unseen.count)
        table_note(
            table, line_of(table, unseen.first_row),
            "column %s: %s is no category from training, so it counts as none of them (%" PRId64
            " such cell%s)",
            quoted(name_of(table, slot->column)),
            quoted(cell_at(table, unseen.first_row, slot->column)), unseen.count,
            unseen.count > 1 ? "s" : "");
    return report_empty(slot, empty, "a category of their own");
}

static int64_t width_of(const json_t *input) {
    return max_i64((int64_t)json_array_size(json_object_get(input, "categories")), 1);
}

Tensor *table_encode_inputs(const TableEncoding *encoding, Table *table) {
    if (!PRESENT(encoding, table)) return NULL;
    const json_t *inputs = json_object_get(encoding->root, "inputs");
    if (!inputs) return FAIL("the encoding is not fitted; call table_encoding_fit first");
    TENSOR_SCOPE;
    C_LOCALE;
    Slot slot = {encoding, table, .stride = 0};
    for (size_t i = 0; i < json_array_size(inputs); i++)
        slot.stride += width_of(json_array_get(inputs, i));
    Tensor *features = tensor_zeros(SHAPE((int64_t)table->rows.count, slot.stride),
                                    .dtype = DTYPE_F32, .device = DEVICE_CPU);
    if (!features) return NULL;
    slot.first = data_of(features);
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        TENSOR_SCOPE;
        Field field;
        if (!field_unpack(json_array_get(inputs, i), &field)) return FAIL_IN(NULL, "out of memory");
        slot.column = table_find_column(table, field.name);
        if (slot.column < 0 ||
            !(field.categories ? encode_categories : encode_numbers)(&slot, &field))
            return NULL;
        slot.first += width_of(json_array_get(inputs, i));
    }
    return tensor_escape(features);
}

/* ---- Files ---- */

static bool write_json(FILE *file, void *root) {
    C_LOCALE;
    bool is_written = json_dumpf(root, file, JSON_INDENT(1)) == 0 && fputc('\n', file) != EOF;
    return is_written || ferror(file) || FAIL_IN(NULL, "out of memory");
}

bool table_encoding_save(const TableEncoding *encoding, const char *path) {
    return PRESENT(encoding, path) && taper_replace_file(path, write_json, encoding->root);
}

static const char *find_fault(const json_t *root) {
    json_int_t version = json_integer_value(json_object_get(root, "version"));
    if (version > ENCODING_VERSION) return "it is from a later version of taper";
    const json_t *inputs = json_object_get(root, "inputs");
    Field field;
    bool ok = version > 0 && (!inputs || json_array_size(inputs) > 0) &&
              field_unpack(json_object_get(root, "target"), &field) &&
              (!field.names || json_array_size(field.names) == json_array_size(field.categories));
    for (size_t i = 0; ok && i < json_array_size(inputs); i++)
        ok = field_unpack(json_array_get(inputs, i), &field);
    return ok ? NULL : "it is damaged, or no encoding of columns";
}

TableEncoding *table_encoding_load(const char *path) {
    if (!PRESENT(path)) return NULL;
    C_LOCALE;
    json_error_t error;
    errno = 0; /* jansson blames the text for an allocation that fails. */
    json_t *root = json_load_file(path, 0, &error);
    const char *fault = root ? find_fault(root) : error.text;
    if (fault && errno == ENOMEM) fault = "out of memory";
    TableEncoding *encoding = fault ? FAIL_IN(NULL, "cannot read %s: %s", path, fault)
                                    : memory_allocate(sizeof *encoding);
    if (encoding) encoding->root = root;
    else json_decref(root);
    return encoding;
}
