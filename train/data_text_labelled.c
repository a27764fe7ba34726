/* A CSV file of texts and their labels or values. */
#include <strings.h>

#include "train/data_table.h"
#include "train/data_text.h"

#define SETTINGS_FILE "texts.json"
#define LABELS_FILE "labels.json"

enum { VERSION = 1, DEFAULT_LENGTH = 128 };

/* Some rows of a table. The tensors live with the scope. */
typedef struct {
    Table *table;
    int64_t column;
    Tensor *targets; /* Those of all its rows. */
    Tensor *rows;    /* NULL for all. */
} Part;

typedef struct {
    json_t *settings; /* "column", "max_length" and perhaps "delimiter". */
    TableEncoding *labels;
    Table *tables[2]; /* Those of data.path and data.val_path. */
    Part val;         /* It keeps `rows`. */
    char *val_path;
} Own;

static Own *own_of(Data *data) {
    return data->own ? data->own : (data->own = new_array(1, sizeof(Own)));
}

static void free_own(Data *data) {
    Own *own = data->own;
    if (!own) return;
    json_decref(own->settings);
    table_encoding_free(own->labels);
    table_free(own->tables[0]), table_free(own->tables[1]);
    tensor_release(own->val.rows);
    free(own->val_path), free(own);
}

/* ---- The preparation ---- */

static const char *setting(const Own *own, const char *key) {
    return json_string_value(json_object_get(own->settings, key));
}

static int64_t max_length(const Own *own) {
    return json_integer_value(json_object_get(own->settings, "max_length"));
}

static bool set_settings(Own *own, const char *column, int64_t length, const char *delimiter) {
    json_decref(own->settings);
    own->settings = json_pack("{si ss sI ss*}", "version", VERSION, "column", column, "max_length",
                              (json_int_t)length, "delimiter", delimiter);
    return own->settings || FAIL("data.text and data.delimiter must be UTF-8 text");
}

static bool load(Data *data, const char *model) {
    TENSOR_SCOPE;
    Own *own = own_of(data);
    if (!own || !load_tokenizer(data, model)) return false;
    if (!data->problem.outputs || !folder_has(model, PROBLEM_FILE))
        return set_settings(own, "text", data->problem.sample.size[0], NULL);
    const char *path = taper_format("%s/" SETTINGS_FILE, model);
    if (!(own->settings = load_json(path, VERSION))) return false;
    if (!setting(own, "column") || max_length(own) < 1)
        return FAIL("cannot read %s: it is damaged", path);
    return (own->labels = table_encoding_load(taper_format("%s/" LABELS_FILE, model)));
}

static bool save(const Data *data, const char *folder) {
    TENSOR_SCOPE;
    const Own *own = data->own;
    return save_tokenizer(data, folder) &&
           table_encoding_save(own->labels, taper_format("%s/" LABELS_FILE, folder)) &&
           save_json(taper_format("%s/" SETTINGS_FILE, folder), own->settings, JSON_INDENT(2));
}

/* ---- Datasets ---- */

static int64_t row_of(const Part *part, int64_t index) {
    return part->rows ? ((const int64_t *)tensor_data(part->rows))[index] : index;
}

static int64_t count_of(const Part *part) {
    return part->rows ? tensor_numel(part->rows) : table_row_count(part->table);
}

static Tensor *targets_of(const Part *part) {
    return part->rows ? tensor_index_select(part->targets, 0, part->rows) : part->targets;
}

static const char *text_of(const Part *part, int64_t index) {
    return table_cell(part->table, row_of(part, index), part->column);
}

static Dataset *encode_texts(const Data *data, const char *path, const char *const *texts,
                             int64_t count, Tensor *targets) {
    int64_t longest = max_length(data->own), full = 0;
    Dataset *dataset = dataset_from_texts(texts, count, data->tokenizer, .targets = targets,
                                          .max_length = longest, .pad_id = data->problem.pad_id);
    if (!dataset) return FAIL("%s: %s", path, taper_error());
    for (int64_t i = 0; i < count; i++) {
        TENSOR_SCOPE;
        full += tensor_numel(tensor_list_at(dataset_get(dataset, i), 0)) == longest;
    }
    if (full)
        fprintf(stderr,
                "taper: %s: %" PRId64 " of %" PRId64
                " texts reach data.max_length, and keep their first %" PRId64 " tokens\n",
                path, full, count, longest);
    return dataset;
}

static Dataset *encode_part(const Data *data, const char *path, const Part *part) {
    TENSOR_SCOPE;
    Tensor *targets = targets_of(part);
    if (targets != TENSOR_NONE) targets = rows_scale_targets(&data->problem, targets);
    int64_t count = count_of(part);
    AUTO_FREE const char **texts = new_array(count + 1, sizeof *texts);
    for (int64_t i = 0; texts && i < count; i++) texts[i] = text_of(part, i);
    return texts ? encode_texts(data, path, texts, count, targets) : NULL;
}

static Exhibit exhibit(const Data *data, const Dataset *dataset, int64_t index, bool with_picture) {
    (void)with_picture;
    const Own *own = data->own;
    if (dataset != data->val) return (Exhibit){0};
    int64_t line = table_line(own->val.table, row_of(&own->val, index));
    return (Exhibit){taper_format("%s:%" PRId64, own->val_path, line),
                     .text = text_of(&own->val, index)};
}

/* ---- Fitting to the training rows ---- */

static TableEncoding *new_labels(const Config *config, const Part *part) {
    const Value *target = &config->data_target;
    if (target->is_set && table_find_column(part->table, target->text) == part->column)
        return MISUSE("%s: data.target and data.text name the same column", target->where);
    return rows_encoding(config, part->table, NULL);
}

static Tokenizer *characters_of(const Part *part) {
    size_t size = 2;
    for (int64_t i = 0; i < count_of(part); i++) size += strlen(text_of(part, i));
    AUTO_FREE char *all = new_array(size, 1);
    if (!all) return NULL;
    char *end = stpcpy(all, " ");
    for (int64_t i = 0; i < count_of(part); i++) end = stpcpy(end, text_of(part, i));
    return tokenizer_characters(all, .special_tokens = true);
}

static bool fit_tokens(Data *data, const Config *config, const Part *train) {
    if (!choose_tokenizer(data, config) ||
        (!data->tokenizer && !(data->tokenizer = characters_of(train))))
        return false;
    Problem *p = &data->problem;
    p->vocabulary = tokenizer_vocab_size(data->tokenizer);
    set_longest(data, config, max_length(data->own));
    if (config->model_from.is_set) return true;
    static const char *const pads[] = {"[PAD]", "<pad>", "<|endoftext|>", "<|end_of_text|>"};
    for (int i = 0; i < TAPER_LENGTH(pads); i++)
        if ((p->pad_id = tokenizer_token_to_id(data->tokenizer, pads[i])) >= 0) return true;
    return FAIL("%s: data.tokenizer has no token to pad with, such as [PAD]",
                config->data_tokenizer.where);
}

/* ---- Opening ---- */

static bool read_part(Own *own, const Config *config, bool is_val, Part *part) {
    part->table = own->tables[is_val] =
        table_load(is_val ? config->data_val_path.text : config->data_path.text,
                   .delimiter = config->data_delimiter.text, .decimal = config->data_decimal.text);
    if (!part->table) return false;
    if ((part->column = table_find_column(part->table, config->data_text.text)) < 0)
        return FAIL("data.text: %s", taper_error());
    return (own->labels || (own->labels = new_labels(config, part))) &&
           (part->targets = table_encode_targets(own->labels, part->table));
}

static bool split(const Config *config, Part *train, Part *val) {
    TensorList rows = rows_split(config, train->targets);
    if (!rows.items) return false;
    *val = *train;
    train->rows = rows.items[0], val->rows = rows.items[1];
    return true;
}

static bool take_settings(Data *data, Config *config) {
    const Shape *known = &data->problem.sample;
    int64_t length =
        known->ndim && known->size[0] < DEFAULT_LENGTH ? known->size[0] : DEFAULT_LENGTH;
    return (config->data_max_length.is_set ||
            config_resolve_number(config, "data.max_length", (double)length)) &&
           set_settings(data->own, config->data_text.text, config->data_max_length.integer,
                        config->data_delimiter.text);
}

static bool open_rows(Data *data, Config *config, bool trains) {
    TENSOR_SCOPE;
    Own *own = own_of(data);
    const char *path = config->data_path.text, *val_path = config->data_val_path.text;
    Part train = {0}, val = {0};
    if (!own || !take_settings(data, config) ||
        ((trains || !val_path) && !read_part(own, config, false, &train)) ||
        !(val_path ? read_part(own, config, true, &val) : split(config, &train, &val)))
        return false;
    if (!data->problem.outputs &&
        !(fit_tokens(data, config, &train) &&
          rows_fit_problem(&data->problem, own->labels, targets_of(&train))))
        return false;
    own->val = (Part){val.table, val.column, .rows = val.rows ? tensor_keep(val.rows) : NULL};
    return (own->val_path = format_text("%s", val_path ? val_path : path)) &&
           (!trains || (data->train = encode_part(data, path, &train))) &&
           (data->val = encode_part(data, own->val_path, &val));
}

/* ---- Inputs to predict ---- */

static Dataset *open_column(const Data *data, const char *path) {
    Part all = {table_load(path, .delimiter = setting(data->own, "delimiter")),
                .targets = TENSOR_NONE};
    if (table_column_count(all.table) != 1)
        all.column = table_find_column(all.table, setting(data->own, "column"));
    Dataset *dataset = all.column < 0 ? NULL : encode_part(data, path, &all);
    table_free(all.table);
    return dataset;
}

/* Whether the first line has several cells, and one is the column's name. */
static bool has_header(const char *text, const char *column) {
    for (const char *cell = text;; cell++) {
        size_t size = strcspn(cell, ",;\t|\n"), quotes = size > 2 && *cell == '"';
        bool is_last = !cell[size] || cell[size] == '\n';
        if (size - 2 * quotes == strlen(column) &&
            !strncasecmp(cell + quotes, column, strlen(column)))
            return cell > text || !is_last;
        if (is_last) return false;
        cell += size;
    }
}

static Dataset *open_inputs(Data *data, const char *path) {
    TENSOR_SCOPE;
    const char *ending = strrchr(path, '.');
    if (ending && (!strcasecmp(ending, ".csv") || !strcasecmp(ending, ".tsv")))
        return open_column(data, path);
    char *text = text_load(path);
    if (!text) return NULL;
    for (char *end = text + strlen(text); end > text && strchr(" \t\n", end[-1]);) *--end = 0;
    if (!*text) return FAIL("%s has no text", path);
    if (has_header(text, setting(data->own, "column")))
        return FAIL("%s:1: this looks like a table's header; give a table a name that ends in .csv",
                    path);
    int64_t count = 1;
    for (const char *at = text; *at; at++) count += *at == '\n';
    AUTO_FREE const char **lines = new_array(count, sizeof *lines);
    for (int64_t i = 0; lines && i < count; i++) {
        char *line = strsep(&text, "\n"), *end = line + strlen(line);
        while (end > line && strchr(" \t", end[-1])) *--end = 0; /* As a table's cells are. */
        lines[i] = line + strspn(line, " \t");
    }
    return lines ? encode_texts(data, path, lines, count, TENSOR_NONE) : NULL;
}

const DataKind labelled_text_data = {load, open_rows, save, open_inputs, exhibit, .free = free_own};
