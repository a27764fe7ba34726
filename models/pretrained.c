/* Loading and saving folders in Hugging Face's layout. */
#include "models/architecture.h"

PretrainedOptions taper_pretrained_options(void) {
    return (PretrainedOptions){PretrainedOptions_DEFAULTS};
}

/* ---- Loading ---- */

/* The model carries them, so that saving it needs neither the source nor the network. */
static bool load_companions(Module *model, const char *source, const char *const *names) {
    for (; names && *names; names++) {
        const char *path = hub_file(source, *names, .optional = true);
        if (path && !*path) continue;
        const char *text = read_text(path);
        if (!text || !module_set_metadata(model, *names, text)) return false;
    }
    return true;
}

static Module *build_empty(const char *origin, const Architecture *a, json_t *config,
                           int64_t classes) {
    SKIP_INIT;
    return build_published(origin, a, config, classes);
}

Module *(model_from_pretrained)(const char *source, PretrainedOptions options) {
    if (options.dtype != DTYPE_AUTO && !dtype_is_floating_point(options.dtype))
        return FAIL("model_from_pretrained: expected a floating-point dtype, but got %s",
                    dtype_name(options.dtype));
    if (options.num_classes < 0)
        return FAIL("model_from_pretrained: there cannot be %" PRId64 " classes",
                    options.num_classes);
    TENSOR_SCOPE;
    const char *path = hub_file(source, CONFIG_FILE);
    json_auto_t *config = read_object(path);
    const char *origin = config ? taper_format("%s: " CONFIG_FILE, source) : NULL;
    const Architecture *architecture = origin ? architecture_of(origin, config) : NULL;
    if (!architecture) return NULL;

    /* transformers leaves the count out when it is 2. */
    int64_t classes = class_count(config) ? class_count(config) : 2;
    if (options.new_head && !options.num_classes) options.num_classes = classes;
    options.new_head |= options.num_classes && options.num_classes != classes;
    if (options.new_head) forget_class_names(config);

    Module *model = build_empty(origin, architecture, config, options.num_classes);
    if (!model || !load_weights(model, source, architecture, &options) ||
        !load_companions(model, source, architecture->companions))
        return module_free(model), NULL;
    module_eval(model);
    return model;
}

/* ---- Saving ---- */

static bool write_text(FILE *file, void *text) { return fputs(text, file), true; }

static bool save_text(const char *folder, const char *name, const char *text) {
    return text && (!*text || taper_replace_file(taper_format("%s/%s", folder, name), write_text,
                                                 (void *)text));
}

/* transformers expects a tied weight once, under its first name. */
static bool save_weights(NamedTensors all, const char *path) {
    Tensor **tensors = scope_array(all.tensors.count, sizeof(Tensor *));
    const char **names = scope_array(all.tensors.count, sizeof *names);
    if (!tensors || !names) return false;
    int count = 0;
    for (int i = 0; i < all.tensors.count; i++) {
        int first = 0;
        while (all.tensors.items[first] != all.tensors.items[i]) first++;
        if (first == i) tensors[count] = all.tensors.items[i], names[count++] = all.names[i];
    }
    return safetensors_save((NamedTensors){{count, tensors}, names}, path);
}

bool model_save_pretrained(Module *model, const char *folder) {
    TENSOR_SCOPE;
    json_auto_t *config = config_of(__func__, model);
    const Architecture *architecture = config ? architecture_of(__func__, config) : NULL;
    NamedTensors weights = architecture ? module_state_dict(model) : (NamedTensors){0};
    if (!weights.tensors.items) return false;
    if (!folder || !*folder) return FAIL("model_save_pretrained: the folder has no name");
    /* Version 4 of transformers reads the one, and version 5 the other. */
    const char *dtype = dtype_name(tensor_dtype(weights.tensors.items[0]));
    if (architecture->classes && !(put(config, "torch_dtype", json_string(dtype)) &&
                                   put(config, "dtype", json_string(dtype))))
        return false;

    if (!taper_make_folders(folder) ||
        !save_weights(weights, taper_format("%s/" WEIGHTS_FILE, folder)))
        return false;
    for (const char *const *name = architecture->companions; name && *name; name++)
        if (!save_text(folder, *name, module_metadata(model, *name))) return false;
    return save_text(folder, CONFIG_FILE, config_as_text(config));
}
