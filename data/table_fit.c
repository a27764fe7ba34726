/* Choosing a table's input columns, and learning their statistics from the training rows. */
#include <taper/creation.h>
#include <taper/ops.h>

#include "data/table_encoding.h"
#include "engine/tensor.h"

#define MAX_CATEGORIES 256
/* In fewer rows, a column can look like an identifier by chance. */
#define MIN_IDENTIFIERS 10

DEFINE_DEFAULTS(TableFitOptions, taper_table_fit_options)

typedef enum { USE_AS_FOUND, USE_AS_CATEGORIES, USE_NOT } Use;

typedef struct {
    Table *table;
    Rows rows;
    bool drops_useless, fills_median, fills_mean;
    double fill;
    json_t *inputs;
    int64_t constants, first_constant;
} Fitting;

static bool leave_out(Fitting *fitting, int64_t column, const char *reason) {
    table_note(fitting->table, 0, "left out column %s, which %s",
               quoted(name_of(fitting->table, column)), reason);
    return true;
}

/* Whether to leave out a column that looks like an identifier. A note says so either way. */
static bool drops_identifier(Fitting *fitting, int64_t column, const char *reason) {
    if (fitting->drops_useless) return leave_out(fitting, column, reason);
    table_note(fitting->table, 0, "column %s %s, but is kept, since data.drop does not list auto",
               quoted(name_of(fitting->table, column)), reason);
    return false;
}

/* Training says nothing of any other value in it. Tables of pixels have many, so they share a note.
 */
static bool leave_out_constant(Fitting *fitting, int64_t column) {
    if (fitting->constants++ == 0) fitting->first_constant = column;
    return true;
}

static bool is_named_like_identifier(const char *name) {
    size_t size = strlen(name);
    if (is_one_of(name, "|id|index|unnamed: 0|no|no.|nr|#|row|rowid|rownames|key|")) return true;
    if (size < 3 || !is_one_of(name + size - 2, "|id|")) return false;
    return strchr("_-. ", name[size - 3]) || (name[size - 2] == 'I' && name[size - 3] >= 'a');
}

/* Integers that never repeat, and either have an identifier's name or count the rows. */
static bool is_identifier(const char *name, const double *sorted, int64_t count, bool rises) {
    for (int64_t i = 0; i < count; i++)
        if (sorted[i] != floor(sorted[i]) || (i && sorted[i] == sorted[i - 1])) return false;
    return is_named_like_identifier(name) || (rises && count >= MIN_IDENTIFIERS);
}

static bool counts_rows(const double *values, int64_t rows) {
    int64_t steps = 0; /* Some are longer, where rows had no target. */
    for (int64_t i = 1; i < rows; i++) steps += values[i] == values[i - 1] + 1;
    return (values[0] == 0 || values[0] == 1) && steps * 10 >= (rows - 1) * 9;
}

static bool fit_numbers(Fitting *fitting, int64_t column, const char *unit) {
    Table *table = fitting->table;
    const double *values = column_numbers(table, column, unit, 0);
    if (!values) {
        MUTE_ERRORS;
        if (column_survey(table, column).words)
            taper_set_error("%s (data.categories lists columns of labels)", taper_error());
        return false;
    }
    int64_t rows = fitting->rows.count, count = 0;
    double *known = scope_allocate(rows, sizeof *known), sum = 0;
    if (!known) return false;
    for (int64_t i = 0; i < rows; i++)
        if (!isnan(values[row_at(fitting->rows, i)]))
            sum += known[count++] = values[row_at(fitting->rows, i)];
    if (count == 0) return leave_out(fitting, column, "is empty in the training rows");
    qsort(known, count, sizeof *known, compare_doubles);
    if (is_identifier(name_of(table, column), known, count,
                      counts_rows(values, (int64_t)table->rows.count)) &&
        drops_identifier(fitting, column, "looks like an identifier"))
        return true;

    double fill = fitting->fills_median ? (known[(count - 1) / 2] + known[count / 2]) / 2
                  : fitting->fills_mean ? sum / (double)count
                                        : fitting->fill;
    double mean = (sum + fill * (double)(rows - count)) / (double)rows, squares = 0;
    for (int64_t i = 0; i < rows; i++) squares += pow((i < count ? known[i] : fill) - mean, 2);
    double std = sqrt(squares / (double)rows);
    bool is_constant = known[0] == known[count - 1] && (count == rows || fill == known[0]);
    if (is_constant && fitting->drops_useless) return leave_out_constant(fitting, column);
    return append_json(fitting->inputs,
                       json_pack("{ss ss sf sf sf}", "name", name_of(table, column), "unit", unit,
                                 "mean", mean, "std", is_constant || std == 0 ? 1.0 : std, "fill",
                                 fill));
}

static bool fit_categories(Fitting *fitting, int64_t column, const Survey *survey, Use use) {
    const Table *table = fitting->table;
    Categories categories = categories_count(table, column, fitting->rows);
    if (!categories.items) return false;
    int64_t known = fitting->rows.count;
    for (int64_t i = 0; i < categories.count; i++)
        if (!*categories.items[i].name) known -= categories.items[i].count;
    if (known == 0) return leave_out(fitting, column, "is empty in the training rows");
    if (use == USE_AS_FOUND && categories.count >= MIN_IDENTIFIERS &&
        categories.count * 2 > known &&
        drops_identifier(fitting, column, "looks like an identifier or free text"))
        return true;
    if (categories.count == 1 && fitting->drops_useless) return leave_out_constant(fitting, column);

    const char *name = quoted(name_of(table, column));
    if (use == USE_AS_FOUND && survey->numbers && survey->words)
        table_note(table, line_of(table, survey->word_row),
                   "column %s has numbers, but also texts such as %s, so all are categories", name,
                   quoted(cell_at(table, survey->word_row, column)));
    if (categories.count > MAX_CATEGORIES)
        table_note(table, 0, "column %s has %" PRId64 " categories; the %d commonest are kept",
                   name, categories.count, MAX_CATEGORIES);
    json_t *names = categories_list(categories, MAX_CATEGORIES);
    return names &&
           append_json(fitting->inputs,
                       json_pack("{ss sO}", "name", name_of(table, column), "categories", names));
}

static bool fit_column(Fitting *fitting, int64_t column, Use use) {
    TENSOR_SCOPE;
    Survey survey = column_survey(fitting->table, column);
    if (use == USE_AS_FOUND && survey_finds_numbers(&survey))
        return fit_numbers(fitting, column, survey.unit);
    return fit_categories(fitting, column, &survey, use);
}

static bool mark_columns(Fitting *fitting, const char *const *names, Use use, Use *uses) {
    for (; names && *names; names++) {
        if (use == USE_NOT && strcmp(*names, "auto") == 0) {
            fitting->drops_useless = true;
            continue;
        }
        int64_t column = table_find_column(fitting->table, *names);
        if (column < 0) return false;
        uses[column] = use;
    }
    return true;
}

static bool take_fill(Fitting *fitting, const char *fill) {
    if (!fill) return true;
    fitting->fills_median = strcmp(fill, "median") == 0,
    fitting->fills_mean = strcmp(fill, "mean") == 0;
    if (fitting->fills_median || fitting->fills_mean) return true;
    Number number;
    if (number_read(fill, '.', &number) && !*number.unit && isfinite((float)number_value(&number)))
        return fitting->fill = number_value(&number), true;
    return FAIL_IN(NULL, "data.fill is median, mean or a number, not %s", quoted(fill));
}

static bool take_rows(Fitting *fitting, Tensor *rows) {
    int64_t count = (int64_t)fitting->table->rows.count;
    fitting->rows = (Rows){NULL, count};
    if (rows == TENSOR_NONE) return true;
    rows = tensor_index_select(tensor_arange(0, count, 1), 0, rows); /* Which checks them. */
    if (!rows) return false;
    fitting->rows = (Rows){data_of(rows), numel_of(rows)};
    return fitting->rows.count > 0 || FAIL_IN("table_encoding_fit", "there are no training rows");
}

bool(table_encoding_fit)(TableEncoding *encoding, Table *table, TableFitOptions options) {
    if (!PRESENT(encoding, table)) return false;
    TENSOR_SCOPE;
    C_LOCALE;
    Fitting fitting = {table, .inputs = scoped_json(json_array())};
    Use *uses = scope_allocate(table->columns.count, sizeof *uses);
    if (!fitting.inputs || !uses || !take_fill(&fitting, options.fill) ||
        !take_rows(&fitting, options.rows) ||
        !mark_columns(&fitting, options.categories, USE_AS_CATEGORIES, uses) ||
        !mark_columns(&fitting, options.drop, USE_NOT, uses))
        return false;
    Field target;
    if (!field_unpack(json_object_get(encoding->root, "target"), &target))
        return FAIL_IN(NULL, "out of memory");
    int64_t target_column = table_match_column(table, target.name);
    for (int64_t column = 0; column < (int64_t)table->columns.count; column++)
        if (column != target_column && uses[column] != USE_NOT &&
            !fit_column(&fitting, column, uses[column]))
            return false;
    if (fitting.constants)
        table_note(table, 0, "left out column %s, which never changes (%" PRId64 " such in all)",
                   quoted(name_of(table, fitting.first_constant)), fitting.constants);
    if (json_array_size(fitting.inputs) == 0)
        return FAIL_IN(NULL, "%s: no column is left to predict %s from", table->path,
                       quoted(target.name));
    return (json_object_set_new(encoding->root, "fills", json_boolean(options.fill)) == 0 &&
            json_object_set(encoding->root, "inputs", fitting.inputs) == 0) ||
           FAIL("out of memory");
}
