#include "train/config.h"

#include <errno.h>
#include <math.h>
#include <strings.h>

#define KEY_ROW(section, name, type, fallback, help, ...)                                          \
    {#section, #name, #section "." #name, TYPE_##type, offsetof(Config, section##_##name),         \
     fallback, help,  __VA_ARGS__},
const Key config_keys[] = {FOR_EACH_KEY(KEY_ROW)};
const int config_key_count = TAPER_LENGTH(config_keys);

/* ---- Finding keys ---- */

/* Whether `word` is in a list such as "adamw, sgd". */
static bool is_among(const char *word, const char *list) {
    for (const char *at = list; at && *at; at += strspn(at, ", ")) {
        size_t length = strcspn(at, ",");
        if (length == strlen(word) && !strncmp(at, word, length)) return true;
        at += length;
    }
    return false;
}

bool config_is_section(const char *name) {
    for (int i = 0; i < config_key_count; i++)
        if (!strcmp(config_keys[i].section, name)) return true;
    return false;
}

/* The key or section that was most likely meant. A right name in a wrong section comes first. */
static const char *suggest(const char *name) {
    const char *dot = strrchr(name, '.'), *last = dot ? dot + 1 : name;
    Nearest whole = {.word = name}, short_name = {.word = last};
    const Key *by_short_name = config_keys;
    for (const Key *key = config_keys; key < config_keys + config_key_count; key++) {
        if (is_among(last, key->aliases)) return key->full_name;
        nearest_consider(&whole, dot ? key->full_name : key->section);
        if (!strcmp(key->name, "name")) continue; /* Every section has one. */
        nearest_consider(&short_name, key->name);
        if (short_name.best == key->name) by_short_name = key;
    }
    bool is_close = short_name.distance <= strlen(last) / 3;
    return is_close && short_name.distance < whole.distance ? by_short_name->full_name : whole.best;
}

const Key *config_find_key(const char *name, const char *where) {
    for (int i = 0; i < config_key_count; i++)
        if (!strcmp(config_keys[i].full_name, name)) return &config_keys[i];
    if (config_is_section(name))
        return FAIL("%s: %s is a section, which holds keys such as %s", where, name,
                    strcmp(name, "train") ? "name" : "epochs");
    return FAIL("%s: unknown key \"%s\"; did you mean %s?", where, name, suggest(name));
}

/* ---- Reading values ---- */

static bool refuse(const Key *key, const Setting *s, const char *expected, const char *text) {
    return FAIL("%s: %s must be %s, but is \"%s\"", s->where, key->full_name, expected, text);
}

/* Also "1e3" for an integer, and "10_000". */
static bool parse_number(const Key *key, const Setting *s, const char *text, Value *value) {
    char digits[64], *end;
    size_t length = 0;
    for (const char *c = text; *c && length + 1 < sizeof digits; c++)
        if (*c != '_') digits[length++] = *c;
    digits[length] = '\0';

    bool wants_whole = key->type != TYPE_NUMBER;
    double number = value->number = strtod(digits, &end);
    if (length == 0 || length + 1 == sizeof digits || *end || !isfinite(number) ||
        (wants_whole && number != floor(number)))
        return refuse(key, s, wants_whole ? "a whole number" : "a number such as 0.5 or 1e-3",
                      text);
    errno = 0;
    value->integer = strtoll(digits, &end, 10); /* Exact, where the double may not be. */
    bool fits = !wants_whole || (*end ? fabs(number) < 0x1p63 : errno == 0);
    if (wants_whole && fits && *end) value->integer = (int64_t)number;
    if (fits && number >= key->low && number <= key->high) return true;

    char range[64];
    if (isinf(key->high))
        snprintf(range, sizeof range, "at least %g%s", key->low,
                 wants_whole ? " and below 2^63" : "");
    else snprintf(range, sizeof range, "from %g to %g", key->low, key->high);
    return refuse(key, s, range, text);
}

static bool parse_boolean(const Key *key, const Setting *s, const char *text, Value *value) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (int i = 0; i < TAPER_LENGTH(words); i++)
        if (!strcasecmp(text, words[i])) return value->boolean = i % 2, true;
    return refuse(key, s, "true or false", text);
}

static char *resolve_path(const Setting *s, const char *path) {
    const char *home = getenv("HOME");
    /* A shell leaves the ~ in key=~/folder alone. */
    if (home && path[0] == '~' && (path[1] == '/' || !path[1]))
        return format_text("%s%s", home, path + 1);
    return s->folder && *path != '/' ? format_text("%s/%s", s->folder, path)
                                     : format_text("%s", path);
}

static bool parse_list(const Key *key, const Setting *s, Value *value) {
    if (key->type == TYPE_SIZES) {
        if (s->count > TENSOR_MAX_DIMS)
            return FAIL("%s: %s can list at most %d sizes", s->where, key->full_name,
                        TENSOR_MAX_DIMS);
        for (int i = 0; i < s->count; i++) {
            if (!parse_number(key, s, s->items[i], value)) return false;
            value->sizes.size[value->sizes.ndim++] = value->integer;
        }
        return true;
    }
    if (!(value->names = new_array(s->count, sizeof(char *)))) return false;
    for (int i = 0; i < s->count; i++)
        if (!(value->names[value->name_count++] = format_text("%s", s->items[i]))) return false;
    return true;
}

static bool parse_value(const Key *key, const Setting *s, Value *value) {
    value->is_set = s->is_list || s->count > 0;
    if (!value->is_set)
        return !key->fallback || FAIL("%s: %s has no value", s->where, key->full_name);
    if (is_list(key)) return parse_list(key, s, value);
    if (s->is_list) return FAIL("%s: %s takes one value, not a list", s->where, key->full_name);

    const char *text = s->items[0];
    switch (key->type) {
    case TYPE_INTEGER:
    case TYPE_NUMBER: return parse_number(key, s, text, value);
    case TYPE_BOOLEAN: return parse_boolean(key, s, text, value);
    case TYPE_PATH:
        return *text ? (value->text = resolve_path(s, text)) != NULL
                     : refuse(key, s, "a path", text);
    default:
        if (key->choices && !is_among(text, key->choices))
            return FAIL("%s: %s must be one of %s, but is \"%s\"", s->where, key->full_name,
                        key->choices, text);
        return (value->text = format_text("%s", text));
    }
}

static void value_free(Value *value) {
    for (int i = 0; i < value->name_count; i++) free(value->names[i]);
    free(value->names);
    free(value->text);
    free(value->where);
    *value = (Value){0};
}

static bool replace_value(Config *config, const Key *key, const Setting *setting) {
    Value *value = value_of(config, key);
    value_free(value);
    value->source = setting->source;
    return (value->where = format_text("%s", setting->where)) && parse_value(key, setting, value);
}

bool config_set(Config *config, const Setting *setting) {
    const Key *key = config_find_key(setting->name, setting->where);
    if (!key) return false;
    const Value *old = value_of(config, key);
    if (old->source != setting->source) return replace_value(config, key, setting);
    if (old->source == FROM_COMMAND_LINE)
        return FAIL("%s: %s is repeated", setting->where, key->full_name);
    return FAIL("%s: %s is repeated; it was first set at %s", setting->where, key->full_name,
                old->where);
}

bool config_resolve(Config *config, const char *name, const char *const *items, int count) {
    Setting setting = {name, "the run", FROM_DEFAULT, .items = items, .count = count};
    const Key *key = config_find_key(name, setting.where);
    return key && replace_value(config, key, &setting);
}

/* ---- The whole ---- */

/* A key for another model, optimizer or schedule is a mistake, unless a later source chose that. */
static bool drop_inapplicable(Config *config) {
    const Value *chosen = NULL;
    for (const Key *key = config_keys; key < config_keys + config_key_count; key++) {
        Value *value = value_of(config, key);
        if (!strcmp(key->name, "name")) chosen = value;
        if (!key->only_for || !chosen || !strcmp(key->only_for, chosen->text)) continue;
        if (value->source > FROM_DEFAULT && value->source >= chosen->source)
            return FAIL("%s: %s is only for %s, but %s.name is %s", value->where, key->full_name,
                        key->only_for, key->section, chosen->text);
        value_free(value);
    }
    return true;
}

bool config_finish(Config *config) {
    Value *epochs = &config->train_epochs, *steps = &config->train_steps;
    if (steps->is_set && steps->source == epochs->source)
        return FAIL("%s: give train.epochs or train.steps, not both", steps->where);
    value_free(steps->is_set && steps->source > epochs->source ? epochs : steps);
    if (!drop_inapplicable(config)) return false;

    const Value *nesterov = &config->optimizer_nesterov, *device = &config->train_device;
    if (nesterov->boolean && config->optimizer_momentum.number == 0)
        return FAIL("%s: optimizer.nesterov needs an optimizer.momentum", nesterov->where);
    if (device_parse(device->text).index < 0)
        return FAIL("%s: train.device must be auto, cpu, cuda or cuda:N, but is \"%s\"",
                    device->where, device->text);
    const char *decay = strcmp(config->optimizer_name.text, "adamw") ? "0" : "0.01";
    return config->optimizer_weight_decay.is_set ||
           config_resolve(config, "optimizer.weight_decay", &decay, 1);
}

void config_free(Config *config) {
    for (int i = 0; i < config_key_count; i++) value_free(value_of(config, &config_keys[i]));
}
