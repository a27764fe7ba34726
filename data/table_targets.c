/* The column to predict, as classes or values. */
#include <taper/creation.h>

#include "data/table_encoding.h"

#define FEW_CLASSES 20
#define LABEL_SIZE 32

DEFINE_DEFAULTS(TableEncodingOptions, taper_table_encoding_options)

static bool remove_unlabelled(Table *table, int64_t column, bool is_numeric) {
    int64_t count = (int64_t)table->rows.count, kept = 0, first_line = 0;
    for (int64_t row = 0; row < count; row++) {
        const char *cell = cell_at(table, row, column);
        if (!(is_numeric ? number_is_missing(cell) : table_cell_is_missing(cell)))
            table->rows.items[kept++] = table->rows.items[row];
        else if (!first_line) first_line = line_of(table, row);
    }
    const char *name = quoted(name_of(table, column));
    if (kept == 0)
        return FAIL_IN(NULL, "%s: the target %s is empty in every row", table->path, name);
    if (kept < count)
        table_note(table, first_line, "left out the rows that have no %s (%" PRId64 " in all)",
                   name, count - kept);
    table->rows.count = kept;
    return true;
}

static const char *label_of(double value, char label[LABEL_SIZE]) {
    snprintf(label, LABEL_SIZE, "%.15g", value);
    return label;
}

/* Sets `*labels` to the column's distinct numbers, unless they are values to regress on. */
static bool list_numbers(Table *table, int64_t column, const char *unit, TableTask task,
                         json_t **labels) {
    double *values = column_numbers(table, column, unit, 0);
    if (!values || task == TASK_REGRESSION) return values;
    int64_t rows = (int64_t)table->rows.count, distinct = 0;
    bool are_whole = true;
    qsort(values, rows, sizeof *values, compare_doubles);
    for (int64_t i = 0; i < rows; i++) {
        are_whole &= values[i] == floor(values[i]);
        if (i == 0 || values[i] != values[distinct - 1]) values[distinct++] = values[i];
    }
    if (task == TASK_AUTO) {
        bool are_few = are_whole && distinct <= FEW_CLASSES && distinct * 2 <= max_i64(rows, 4);
        if (are_whole)
            table_note(table, 0, "%s has %" PRId64 " different integers, so they are %s",
                       quoted(name_of(table, column)), distinct,
                       are_few ? "classes (or set data.task=regression)"
                               : "values (or set data.task=classification)");
        if (!are_few) return true;
    }
    *labels = scoped_json(json_array());
    for (int64_t i = 0; *labels && i < distinct; i++)
        if (!append_json(*labels, json_string(label_of(values[i], (char[LABEL_SIZE]){0}))))
            return false;
    return *labels;
}

static json_t *list_texts(const Table *table, int64_t column, TableTask task) {
    int64_t rows = (int64_t)table->rows.count;
    Categories classes = categories_count(table, column, (Rows){NULL, rows});
    if (!classes.items) return NULL;
    if (task == TASK_AUTO && classes.count > FEW_CLASSES && classes.count * 2 > rows)
        return REFUSE_CELL(table, 0, column,
                           "texts such as %s are not numbers, and %" PRId64
                           " different ones in %" PRId64
                           " rows are hardly classes; if they are, set data.task=classification",
                           quoted(cell_at(table, 0, column)), classes.count, rows);
    for (int64_t i = 0; i < classes.count && classes.count <= FEW_CLASSES; i++)
        if (classes.items[i].count == 1 && rows > 4 * classes.count)
            table_note(table, line_of(table, classes.items[i].row),
                       "the class %s has this row only; is it misspelt?",
                       quoted(classes.items[i].name));
    return categories_list(classes, classes.count);
}

/* The user's classes are the labels themselves, or else names for numbers. */
static bool take_classes(const Table *table, const char *const *classes, Field *target) {
    json_t *given = scoped_json(json_array()), *seen = scoped_json(json_object());
    bool are_names = false;
    for (; *classes; classes++) {
        if (json_object_get(seen, *classes))
            return FAIL_IN(NULL, "data.classes has %s twice", quoted(*classes));
        if (!map_set(seen, *classes, 0) || !append_json(given, json_string(*classes))) return false;
        Number number;
        are_names |= target->unit && !(number_read(*classes, '.', &number) && !*number.unit);
    }
    if (are_names && json_array_size(given) != json_array_size(target->categories))
        return FAIL_IN(NULL, "data.classes has %zu names, but %s has %zu classes",
                       json_array_size(given), table->path, json_array_size(target->categories));
    *(are_names ? &target->names : &target->categories) = given;
    return given;
}

static bool describe_target(Table *table, int64_t column, const Survey *survey,
                            const TableEncodingOptions *options, Field *target) {
    TableTask task = options->task;
    if (options->classes && task == TASK_REGRESSION)
        return FAIL_IN(NULL, "data.classes is not for regression");
    if (options->classes) task = TASK_CLASSIFICATION;
    bool is_numeric = task == TASK_REGRESSION ||
                      (survey_finds_numbers(survey) && (task == TASK_AUTO || !survey->words));
    *target = (Field){name_of(table, column), .unit = is_numeric ? survey->unit : NULL};
    if (!remove_unlabelled(table, column, is_numeric)) return false;
    if (is_numeric && !list_numbers(table, column, survey->unit, task, &target->categories))
        return false;
    if (options->classes) {
        if (!take_classes(table, options->classes, target)) return false;
    } else if (!is_numeric && !(target->categories = list_texts(table, column, task))) return false;
    return !target->categories || json_array_size(target->categories) > 1 ||
           FAIL_IN(NULL, "%s: the target %s has only one class, so there is nothing to learn",
                   table->path, quoted(target->name));
}

static bool is_an_input(const TableEncoding *encoding, const Table *table, int64_t column) {
    const json_t *inputs = encoding ? json_object_get(encoding->root, "inputs") : NULL;
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(inputs, i), "name"));
        if (table_match_column(table, name) == column) return true;
    }
    return false;
}

TableEncoding *(table_encoding_new)(Table *table, const char *name, TableEncodingOptions options) {
    int64_t column = PRESENT(table, name) ? table_find_column(table, name) : -1;
    if (column < 0) return NULL;
    TENSOR_SCOPE;
    C_LOCALE;
    if (is_an_input(options.inputs, table, column))
        return FAIL_IN(NULL,
                       "%s: %s cannot be the target, since the trained model takes it as an input",
                       table->path, quoted(name));
    Survey survey = column_survey(table, column);
    Field target;
    if (!describe_target(table, column, &survey, &options, &target)) return NULL;
    const json_t *inputs = options.inputs ? options.inputs->root : NULL;
    const char *decimal = !table->decimal ? NULL : table->decimal == '.' ? "point" : "comma";
    json_t *root = scoped_json(
        json_pack("{si ss* s{ss ss* sO* sO*} sO* sO*}", "version", ENCODING_VERSION, "decimal",
                  decimal, "target", "name", target.name, "unit", target.unit, "categories",
                  target.categories, "names", target.names, "fills",
                  json_object_get(inputs, "fills"), "inputs", json_object_get(inputs, "inputs")));
    TableEncoding *encoding = root ? memory_allocate(sizeof *encoding) : NULL;
    if (encoding) encoding->root = json_incref(root);
    return encoding;
}

static int64_t *find_numbers(const json_t *labels, const double *values, int64_t rows) {
    json_t *places = scoped_json(json_object());
    int64_t *classes = places ? scope_allocate(rows, sizeof *classes) : NULL;
    for (int64_t i = 0; classes && i < (int64_t)json_array_size(labels); i++)
        if (!map_set(places, json_string_value(json_array_get(labels, i)), i)) return NULL;
    for (int64_t row = 0; classes && row < rows; row++)
        classes[row] = map_get(places, label_of(values[row], (char[LABEL_SIZE]){0}));
    return classes;
}

Tensor *table_encode_targets(const TableEncoding *encoding, Table *table) {
    if (!PRESENT(encoding, table)) return NULL;
    TENSOR_SCOPE;
    C_LOCALE;
    Field target;
    if (!field_unpack(json_object_get(encoding->root, "target"), &target))
        return FAIL_IN(NULL, "out of memory");
    int64_t column = table_find_column(table, target.name);
    if (column < 0 || !remove_unlabelled(table, column, target.unit)) return NULL;
    int64_t rows = (int64_t)table->rows.count;
    const double *values = NULL;
    if (target.unit &&
        !(values = column_numbers(table, column, target.unit, encoding_decimal(encoding))))
        return NULL;
    if (!target.categories)
        return tensor_escape(tensor_from_data(values, DTYPE_F64, SHAPE(rows, 1)));

    const int64_t *classes = values ? find_numbers(target.categories, values, rows)
                                    : categories_find(target.categories, table, column);
    if (!classes) return NULL;
    for (int64_t row = 0; row < rows; row++)
        if (classes[row] < 0)
            return REFUSE_CELL(
                table, row, column, "%s is not one of the %zu classes of the training set",
                quoted(cell_at(table, row, column)), json_array_size(target.categories));
    return tensor_escape(tensor_from_data(classes, DTYPE_I64, SHAPE(rows)));
}
