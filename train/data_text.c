/* Running text, for language models. */
#include "train/data_text.h"

#define TOKENIZER_FILE "tokenizer.json"

/* ---- The tokenizer ---- */

/* A model that is to be fine-tuned may get its tokenizer from elsewhere. */
bool load_tokenizer(Data *data, const char *model) {
    const char *path = hub_file(model, TOKENIZER_FILE, .optional = !data->problem.outputs);
    return path && (!*path || (data->tokenizer = tokenizer_load(path)));
}

/* Unless it is told, transformers takes the model's usual kind of tokenizer, and gives other ids.
 */
bool save_tokenizer(const Data *data, const char *folder) {
    const char *settings = taper_format(
        "{\"tokenizer_class\": \"PreTrainedTokenizerFast\"%s}\n",
        tokenizer_token_to_id(data->tokenizer, "[PAD]") < 0 ? "" : ", \"pad_token\": \"[PAD]\"");
    return tokenizer_save(data->tokenizer, taper_format("%s/" TOKENIZER_FILE, folder)) &&
           save_text(taper_format("%s/tokenizer_config.json", folder), settings);
}

bool choose_tokenizer(Data *data, const Config *config) {
    const Value *given = &config->data_tokenizer, *from = &config->model_from;
    if (data->problem.outputs) return true;
    if (given->is_set && strcmp(given->text, "char") != 0) {
        tokenizer_free(data->tokenizer);
        bool is_model = !strncmp(given->text, "hf:", 3) || folder_has(given->text, ".");
        data->tokenizer = (is_model ? tokenizer_from_pretrained : tokenizer_load)(given->text);
        return data->tokenizer || FAIL("%s: data.tokenizer: %s", given->where, taper_error());
    }
    if (given->is_set && data->tokenizer)
        fprintf(stderr, "taper: %s keeps its own tokenizer, in place of a new one of characters\n",
                from->text);
    return data->tokenizer || !from->is_set ||
           FAIL("%s: %s has no " TOKENIZER_FILE "; give the one that it was trained with as "
                "data.tokenizer",
                from->where, from->text);
}

void set_longest(Data *data, const Config *config, int64_t length) {
    Problem *p = &data->problem;
    bool is_of_run = config->model_from.is_set && folder_has(config->model_from.text, PROBLEM_FILE);
    if (!is_of_run || p->sample.size[0] < length) p->sample = SHAPE(length);
}

/* ---- The datasets ---- */

static Tokenizer *characters_of(const Config *config) {
    const char *own = text_characters(config->data_path.text),
               *other = own && config->data_val_path.is_set
                            ? text_characters(config->data_val_path.text)
                            : "";
    return own && other ? tokenizer_characters(taper_format("%s%s", own, other)) : NULL;
}

static bool open_windows(Data *data, Config *config, bool trains) {
    const Value *val_path = &config->data_val_path, *fraction = &config->data_val_fraction;
    int64_t context = config->data_context.integer;
    if (!val_path->is_set && !fraction->is_set &&
        !config_resolve_number(config, "data.val_fraction", 0.1))
        return false;
    if ((trains || !val_path->is_set) &&
        !(data->train = dataset_text(config->data_path.text, data->tokenizer, .context = context,
                                     .train = trains, .val = val_path->is_set ? NULL : &data->val,
                                     .val_fraction = fraction->number)))
        return false;
    return !val_path->is_set || (data->val = dataset_text(val_path->text, data->tokenizer,
                                                          .context = context, .train = false));
}

static bool open_text(Data *data, Config *config, bool trains) {
    TENSOR_SCOPE;
    Problem *p = &data->problem;
    const Value *context = &config->data_context;
    if (context->source == FROM_DEFAULT && p->sample.ndim && p->sample.size[0] < context->integer &&
        !config_resolve_number(config, "data.context", (double)p->sample.size[0]))
        return false;
    if (!choose_tokenizer(data, config) ||
        (!data->tokenizer && !(data->tokenizer = characters_of(config))))
        return false;
    if (!p->outputs) {
        p->goal = GOAL_NEXT_TOKEN;
        p->vocabulary = p->outputs = tokenizer_vocab_size(data->tokenizer);
        set_longest(data, config, context->integer);
    }
    return open_windows(data, config, trains);
}

static Exhibit exhibit_window(const Data *data, const Dataset *dataset, int64_t index,
                              bool with_picture) {
    (void)with_picture;
    Tensor *ids = tensor_list_at(dataset_get((Dataset *)dataset, index), 0);
    return (Exhibit){.text = tokenizer_decode(data->tokenizer, ids)};
}

const DataKind text_data = {
    .load = load_tokenizer, .open = open_text, .save = save_tokenizer, .exhibit = exhibit_window};
