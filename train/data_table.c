/* CSV tables. */
#include "train/data_table.h"

#define ENCODING_FILE "columns.json"
#define MAX_SHOWN_CELLS 16

/* ---- Rows ---- */

TensorList rows_split(const Config *config, Tensor *targets) {
    if (!targets) return (TensorList){0};
    const Value *given = &config->data_val_fraction;
    double fraction = config->data_val_path.is_set ? 0 : given->is_set ? given->number : 0.2;
    return dataset_split_indices(tensor_size(targets, 0), fraction,
                                 .labels = tensor_ndim(targets) == 1 ? targets : TENSOR_NONE,
                                 .seed = (uint64_t)config->train_seed.integer);
}

bool rows_fit_values(Problem *problem, Tensor *targets) {
    Tensor *mean = tensor_mean(targets), *std = tensor_std(targets, .correction = 0);
    if (!mean || !std) return false;
    problem->goal = GOAL_VALUE, problem->outputs = tensor_size(targets, 1);
    problem->target_mean = tensor_item(mean);
    problem->target_std = tensor_item(std) > 0 ? tensor_item(std) : 1;
    return true;
}

bool rows_fit_problem(Problem *problem, const TableEncoding *encoding, Tensor *targets) {
    int64_t count = table_encoding_class_count(encoding);
    if (count == 0) return rows_fit_values(problem, targets);
    AUTO_FREE const char **names = new_array(count, sizeof *names);
    for (int64_t i = 0; names && i < count; i++) names[i] = table_encoding_class_name(encoding, i);
    return names && problem_set_classes(problem, names, count);
}

Tensor *rows_scale_targets(const Problem *problem, Tensor *targets) {
    if (problem->goal != GOAL_VALUE) return targets;
    return tensor_float(tensor_div(tensor_sub(targets, problem->target_mean), problem->target_std));
}

Dataset *rows_dataset(const Problem *problem, Tensor *inputs, Tensor *targets, Tensor *rows) {
    Dataset *all = dataset_from_tensors(inputs, rows_scale_targets(problem, targets));
    if (rows == TENSOR_NONE) return all;
    Dataset *some = dataset_subset(all, rows);
    dataset_free(all);
    return some;
}

TableTask rows_task(const Config *config) {
    if (!config->data_task.is_set) return TASK_AUTO;
    return strcmp(config->data_task.text, "regression") ? TASK_CLASSIFICATION : TASK_REGRESSION;
}

TableEncoding *rows_encoding(const Config *config, Table *table, const TableEncoding *inputs) {
    const Value *classes = &config->data_classes;
    if (!config->data_target.is_set)
        return MISUSE("say which column to predict, as data.target=NAME; %s has %s",
                      config->data_path.text, table_column_list(table));
    return table_encoding_new(table, config->data_target.text, .task = rows_task(config),
                              .classes = classes->name_count ? names_of(classes) : NULL,
                              .inputs = inputs);
}

/* ---- Tables ---- */

/* The file that a dataset's samples came from. */
typedef struct {
    Table *table;
    char *path;
    Tensor *rows; /* NULL for all. */
} Sheet;

typedef struct {
    TableEncoding *encoding;
    Sheet val, inputs;
} Tables;

static void sheet_close(Sheet *sheet) {
    table_free(sheet->table), free(sheet->path), tensor_release(sheet->rows);
    *sheet = (Sheet){0};
}

static bool sheet_open(Sheet *sheet, const char *path, const char *delimiter, const char *decimal) {
    sheet_close(sheet);
    sheet->table = table_load(path, .delimiter = delimiter, .decimal = decimal);
    return sheet->table && (sheet->path = format_text("%s", path));
}

static Tables *tables_of(Data *data) {
    return data->own ? data->own : (data->own = new_array(1, sizeof(Tables)));
}

/* An encoding that was loaded to fine-tune keeps its inputs. */
static bool choose_target(Tables *tables, Table *table, const Config *config) {
    TableEncoding *former = tables->encoding;
    tables->encoding = rows_encoding(config, table, former);
    table_encoding_free(former);
    return tables->encoding;
}

static bool fit_inputs(TableEncoding *encoding, Table *table, Tensor *rows, const Config *config) {
    return table_encoding_fit(encoding, table, .rows = rows, .drop = names_of(&config->data_drop),
                              .categories = names_of(&config->data_categories),
                              .fill = config->data_fill.text);
}

/* A recipe's own keys are not worth a word. */
static void note_unused_keys(const Config *config) {
    const Value *given[] = {&config->data_drop, &config->data_fill, &config->data_categories};
    bool has_any = false;
    for (int i = 0; i < TAPER_LENGTH(given); i++)
        has_any |= given[i]->is_set && given[i]->source >= config->model_from.source;
    if (has_any)
        fprintf(stderr,
                "taper: the columns are prepared as they were for %s, whatever data.drop, "
                "data.fill and data.categories say\n",
                config->model_from.text);
}

static bool open_and_split(Data *data, Tables *tables, const Config *config) {
    if (!sheet_open(&tables->val, config->data_path.text, config->data_delimiter.text,
                    config->data_decimal.text))
        return false;
    Table *table = tables->val.table;
    Problem *problem = &data->problem;
    bool is_new = problem->outputs == 0, is_fitted = tables->encoding;
    if (is_new && !choose_target(tables, table, config)) return false;
    Tensor *targets = table_encode_targets(tables->encoding, table);
    TensorList split = rows_split(config, targets);
    if (!split.items) return false;
    if (is_new && is_fitted) note_unused_keys(config);
    Tensor *training = split.items[0], *held_out = split.items[1];
    if ((!is_fitted && !fit_inputs(tables->encoding, table, training, config)) ||
        (is_new &&
         !rows_fit_problem(problem, tables->encoding, tensor_index_select(targets, 0, training))))
        return false;
    Tensor *inputs = table_encode_inputs(tables->encoding, table);
    if (!(data->train = rows_dataset(problem, inputs, targets, training))) return false;
    problem->sample = SHAPE(tensor_size(inputs, 1));
    if (tensor_numel(held_out) == 0) return true;
    tables->val.rows = tensor_keep(held_out);
    return (data->val = rows_dataset(problem, inputs, targets, held_out));
}

static bool open_tables(Data *data, Config *config, bool trains) {
    TENSOR_SCOPE;
    Tables *tables = tables_of(data);
    const Value *val_path = &config->data_val_path;
    if (!tables || ((trains || !val_path->is_set) && !open_and_split(data, tables, config)))
        return false;
    if (!val_path->is_set) return true;
    if (!sheet_open(&tables->val, val_path->text, config->data_delimiter.text,
                    config->data_decimal.text))
        return false;
    Tensor *targets = table_encode_targets(tables->encoding, tables->val.table);
    Tensor *inputs = targets ? table_encode_inputs(tables->encoding, tables->val.table) : NULL;
    return (data->val = rows_dataset(&data->problem, inputs, targets, TENSOR_NONE));
}

static bool load_encoding(Data *data, const char *model) {
    TENSOR_SCOPE;
    Tables *tables = tables_of(data);
    return tables &&
           (tables->encoding = table_encoding_load(taper_format("%s/" ENCODING_FILE, model)));
}

static bool save_encoding(const Data *data, const char *folder) {
    TENSOR_SCOPE;
    const Tables *tables = data->own;
    return table_encoding_save(tables->encoding, taper_format("%s/" ENCODING_FILE, folder));
}

static Dataset *open_rows(Data *data, const char *path) {
    TENSOR_SCOPE;
    Tables *tables = data->own;
    /* The file may well have a usual separator, even if that of training had not. */
    const char *given = data->trained_with->data_delimiter.text;
    bool splits = given && sheet_open(&tables->inputs, path, given, NULL) &&
                  table_column_count(tables->inputs.table) > 1;
    taper_clear_error();
    if (!splits && !sheet_open(&tables->inputs, path, NULL, NULL)) return NULL;
    return dataset_from_tensors(table_encode_inputs(tables->encoding, tables->inputs.table),
                                TENSOR_NONE);
}

static Exhibit exhibit_row(const Data *data, const Dataset *dataset, int64_t index,
                           bool with_picture) {
    (void)with_picture;
    const Tables *tables = data->own;
    const Sheet *sheet = dataset == data->val ? &tables->val : &tables->inputs;
    int64_t row = sheet->rows ? ((const int64_t *)tensor_data(sheet->rows))[index] : index;
    const char *text = "";
    for (int64_t i = 0; text && i < table_column_count(sheet->table) && i <= MAX_SHOWN_CELLS; i++)
        text = i == MAX_SHOWN_CELLS ? taper_format("%s, ...", text)
                                    : taper_format("%s%s%s: %s", text, i ? ", " : "",
                                                   table_column_name(sheet->table, i),
                                                   table_cell(sheet->table, row, i));
    return (Exhibit){taper_format("%s:%" PRId64, sheet->path, table_line(sheet->table, row)), text,
                     NULL};
}

static void free_tables(Data *data) {
    Tables *tables = data->own;
    if (!tables) return;
    table_encoding_free(tables->encoding);
    sheet_close(&tables->val), sheet_close(&tables->inputs);
    free(tables);
}

const DataKind table_data = {
    .load = load_encoding,
    .open = open_tables,
    .save = save_encoding,
    .open_inputs = open_rows,
    .exhibit = exhibit_row,
    .free = free_tables,
};
