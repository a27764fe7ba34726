/* Folders in Hugging Face's layout. */
#include "tests/support.h"
#include "tests/tiny_models.h"

static int published_models(void) { return TINY_MODELS - TINY_GPT2; }

/* Saves a model as the folder "m", and gives what it makes of x. */
static Tensor *save(int kind, Tensor *x) {
    Module *model = tiny_model(kind);
    module_eval(model);
    EXPECT(model_save_pretrained(model, "m"));
    Tensor *y = module_forward(model, x);
    module_free(model);
    return y;
}

static Tensor *run_and_free(Module *model, Tensor *x) {
    Tensor *y = module_forward(model, x);
    module_free(model);
    return y;
}

static void edit_config(const char *script) {
    EXPECT(run("sed -i '%s' m/config.json", script).status == 0);
}

/* Rewrites the weights with `old` in their names replaced, or for NULL without those that have it.
 */
static void rename_weights(const char *old, const char *new) {
    NamedTensors all = safetensors_load("m/model.safetensors");
    Tensor *tensors[128];
    const char *names[128];
    int count = 0;
    for (int i = 0; i < all.tensors.count; i++) {
        const char *name = all.names[i], *at = strstr(name, old);
        if (at && !new) continue;
        names[count] = at ? text("%.*s%s%s", (int)(at - name), name, new, at + strlen(old)) : name;
        tensors[count++] = all.tensors.items[i];
    }
    EXPECT(safetensors_save((NamedTensors){{count, tensors}, names}, "m/model.safetensors"));
}

TEST_EACH(a_saved_folder_loads_as_it_was, published_models) {
    Tensor *x = tiny_input(TINY_GPT2 + _i), *y = save(TINY_GPT2 + _i, x);
    Module *model = model_from_pretrained("m");
    EXPECT(model && !module_is_training(model) && model_save_pretrained(model, "a/new/folder"));
    EXPECT_TEXT(read_file("a/new/folder/config.json", NULL), read_file("m/config.json", NULL));
    Module *twin = model_from_config(model_config(model));
    EXPECT_TEXT(module_repr(twin), module_repr(model));
    EXPECT(tensor_equal(run_and_free(model, x), y));
    module_free(twin);
}

TEST_ON_GPU(a_folder_loads_onto_a_gpu_and_generates) {
    save(TINY_LLAMA, tiny_input(TINY_LLAMA));
    Module *here = model_from_pretrained("m"), *there = model_from_pretrained("m", .device = GPU);
    EXPECT(tensor_is_cuda(module_parameter(there, "lm_head.weight")));
    EXPECT(tensor_equal(model_generate(there, T("[1, 2]"), .temperature = 0, .max_new_tokens = 3),
                        model_generate(here, T("[1, 2]"), .temperature = 0, .max_new_tokens = 3)));
    EXPECT(model_generate(there, T("[1, 2]"), .top_k = 5, .top_p = 0.9, .max_new_tokens = 1));
    module_free(here), module_free(there);
}

TEST(weights_load_from_any_float_dtype) {
    Tensor *x = tiny_input(TINY_LLAMA), *y = save(TINY_LLAMA, x);
    static const DType dtypes[] = {DTYPE_F64, DTYPE_F16, DTYPE_BF16};
    for (int i = 0; i < TAPER_LENGTH(dtypes); i++) {
        Module *model = model_from_pretrained("m", .dtype = dtypes[i]);
        EXPECT(model_save_pretrained(model, "cast"));
        module_free(model);
        EXPECT_MENTIONS(read_file("cast/config.json", NULL), dtype_name(dtypes[i]));
        EXPECT(tensor_dtype(run_and_free(model_from_pretrained("cast", .dtype = DTYPE_AUTO), x)) ==
               dtypes[i]);
        Tensor *widened = run_and_free(model_from_pretrained("cast"), x);
        EXPECT(tensor_dtype(widened) == DTYPE_F32);
        EXPECT_CLOSE(widened, y, 0.03);
    }
}

TEST(shards_load) {
    Tensor *x = tiny_input(TINY_GPT2), *y = save(TINY_GPT2, x);
    NamedTensors all = safetensors_load("m/model.safetensors");
    EXPECT(
        safetensors_save((NamedTensors){{5, all.tensors.items}, all.names}, "m/one.safetensors"));
    EXPECT(safetensors_save(
        (NamedTensors){{all.tensors.count - 5, all.tensors.items + 5}, all.names + 5},
        "m/two.safetensors"));
    EXPECT(remove("m/model.safetensors") == 0);
    EXPECT_REFUSED(model_from_pretrained("m"), "m has no model.safetensors");
    write_text("m/model.safetensors.index.json",
               "{\"weight_map\": {\"a\": \"one.safetensors\", \"b\": \"two.safetensors\", \"c\": "
               "\"one.safetensors\"}}");
    EXPECT(tensor_equal(run_and_free(model_from_pretrained("m"), x), y));
    EXPECT(remove("m/two.safetensors") == 0);
    EXPECT_REFUSED(model_from_pretrained("m"), "two.safetensors");
}

TEST(older_spellings_of_names_load) {
    Tensor *x = tiny_input(TINY_BERT), *y = save(TINY_BERT, x);
    rename_weights("LayerNorm.weight", "LayerNorm.gamma");
    rename_weights("LayerNorm.bias", "LayerNorm.beta");
    rename_weights("bert.", "");
    EXPECT(tensor_equal(run_and_free(model_from_pretrained("m"), x), y));
}

TEST(the_prefixes_of_wrappers_are_removed_from_a_folder) {
    Tensor *x = tiny_input(TINY_VIT), *y = save(TINY_VIT, x);
    rename_weights("", "_orig_mod.");
    rename_weights("", "module.");
    EXPECT(freopen("notes", "w", stderr));
    EXPECT(tensor_equal(run_and_free(model_from_pretrained("m"), x), y) && fflush(stderr) == 0);
    EXPECT_TEXT(read_file("notes", NULL),
                "taper: removed the prefix \"module._orig_mod.\" from the names in m\n");
    EXPECT(tensor_size(run_and_free(model_from_pretrained("m", .num_classes = 5), x), 1) == 5);
}

TEST(a_config_loads_in_utf16_and_a_chat_template_is_kept) {
    Tensor *x = tiny_input(TINY_GPT2), *y = save(TINY_GPT2, x);
    EXPECT(run("iconv -t UTF-16 m/config.json >wide && mv wide m/config.json").status == 0);
    write_text("m/chat_template.jinja", "{{ messages }}");
    Module *model = model_from_pretrained("m");
    EXPECT(model_save_pretrained(model, "copy") && tensor_equal(run_and_free(model, x), y));
    EXPECT_TEXT(read_file("copy/chat_template.jinja", NULL), "{{ messages }}");
}

TEST(saving_leaves_the_model_as_it_is) {
    Module *model = tiny_model(TINY_GPT2);
    const char *config = model_config(model);
    EXPECT(model_save_pretrained(model, "m") && model_config(model) == config);
    EXPECT_REFUSED(model_save_pretrained(model, NULL), "no name");
    EXPECT_REFUSED(model_save_pretrained(model, ""), "no name");
    module_free(model);
}

TEST(a_tied_weight_loads_by_either_name_and_stays_tied) {
    Tensor *x = tiny_input(TINY_GPT2), *y = save(TINY_GPT2, x);
    rename_weights("transformer.wte", "lm_head");
    Module *model = model_from_pretrained("m");
    EXPECT(module_parameter(model, "lm_head.weight") ==
           module_parameter(model, "transformer.wte.weight"));
    EXPECT(tensor_equal(run_and_free(model, x), y));

    save(TINY_LLAMA, x);
    edit_config("s/\"tie_word_embeddings\": false/\"tie_word_embeddings\": true/");
    EXPECT_REFUSED(model_from_pretrained("m"), "lm_head.weight", "differ");
}

TEST(wrong_weights_are_named) {
    save(TINY_GPT2, tiny_input(TINY_GPT2));
    edit_config("s/\"n_positions\": 16/\"n_positions\": 32/");
    EXPECT_REFUSED(model_from_pretrained("m"), "transformer.wpe.weight", "[16, 16]", "[32, 16]");
    edit_config("s/\"n_positions\": 32/\"n_positions\": 16/; s/\"n_layer\": 2/\"n_layer\": 1/");
    EXPECT_REFUSED(model_from_pretrained("m"), "no place for", "transformer.h.1.", "4 more");
    edit_config("s/\"n_layer\": 1/\"n_layer\": 2/");
    rename_weights("h.1.mlp.c_fc.bias", NULL);
    EXPECT_REFUSED(model_from_pretrained("m"), "lacks", "transformer.h.1.mlp.c_fc.bias");
}

TEST(wrong_configs_are_named) {
    EXPECT_REFUSED(model_from_pretrained("nowhere"), "nowhere");
    EXPECT_REFUSED(model_from_config("{\"model_type\": \"t5\"}"), "\"t5\" is not supported");
    EXPECT_REFUSED(model_from_config("{\"architecture\": \"resnet18d\"}"), "\"resnet18d\"");
    EXPECT_REFUSED(
        model_from_config(
            "{\"model_type\": \"gpt2\", \"architectures\": [\"GPT2ForQuestionAnswering\"]}"),
        "GPT2ForQuestionAnswering");
    EXPECT_REFUSED(model_from_config("{\"model_type\": \"gpt2\", \"n_layer\": \"two\"}"), "n_layer",
                   "whole number");
    EXPECT_REFUSED(model_from_config("{\"model_type\": \"gpt2\", \"n_layer\": 99999}"), "n_layer",
                   "1024");
    EXPECT_REFUSED(model_from_config(
                       "{\"model_type\": \"bert\", \"position_embedding_type\": \"relative_key\"}"),
                   "relative_key");
    EXPECT_REFUSED(
        model_from_config("{\"model_type\": \"llama\", \"rope_scaling\": {\"type\": \"yarn\"}}"),
        "yarn");
    EXPECT_REFUSED(
        model_from_config(
            "{\"architecture\": \"resnet18\", \"model_args\": {\"stem_type\": \"deep\"}}"),
        "stem_type");
    EXPECT_REFUSED(model_from_config("{\n\"a\" 1}"), ":2:", "JSON");
    EXPECT_REFUSED(model_from_config("{\"architecture\": \"resnet18\", \"num_classes\": \"3\"}"),
                   "num_classes", "whole number");
    EXPECT_REFUSED(model_from_config("{}"), "no architecture");
    Module *model = model_mlp(1, 1);
    EXPECT_REFUSED(model_save_pretrained(model, "m"), "module_save");
    module_free(model);
}

static Module *small_with(const char *type, const char *keys) {
    return model_from_config(
        text("{\"model_type\": \"%s\", \"hidden_size\": 4, \"vocab_size\": 4, "
             "\"intermediate_size\": 4, \"num_hidden_layers\": 1, \"num_attention_heads\": 1, %s}",
             type, keys));
}

TEST(only_llama3s_rotary_positions_are_scaled) {
    Module *model = small_with(
        "llama",
        "\"rope_parameters\": {\"rope_type\": \"default\", \"factor\": 8, \"rope_theta\": 77}");
    EXPECT_MENTIONS(model_config(model), "\"rope_scaling\": null", "\"rope_theta\": 77");
    module_free(model);
    EXPECT_REFUSED(small_with("llama", "\"rope_scaling\": {\"rope_type\": \"llama3\"}"), "factor");
    EXPECT_REFUSED(small_with("llama", "\"rope_scaling\": \"linear\""), "rope_scaling");
}

TEST(labels_do_not_make_a_classifier) {
    Module *model =
        small_with("bert", "\"num_labels\": 2, \"id2label\": {\"0\": \"a\", \"1\": \"b\"}");
    EXPECT(model && model_class_count(model) == 0);
    module_free(model);
}

TEST(a_new_head_is_drawn_in_the_dtype_of_the_rest) {
    Module *model = tiny_model(TINY_BERT);
    EXPECT(module_to_dtype(model, DTYPE_BF16) && model_save_pretrained(model, "m"));
    module_free(model);
    Tensor *x = tiny_input(TINY_BERT);
    SKIP_INIT;
    Tensor *y = run_and_free(model_from_pretrained("m", .num_classes = 2, .dtype = DTYPE_AUTO), x);
    EXPECT(tensor_dtype(y) == DTYPE_BF16 && tensor_item(tensor_any(y)));
}

TEST(a_head_is_new_only_when_asked_for) {
    Tensor *x = tiny_input(TINY_VIT), *y = save(TINY_VIT, x);
    EXPECT(tensor_equal(run_and_free(model_from_pretrained("m", .num_classes = 3), x), y));
    EXPECT(!tensor_equal(run_and_free(model_from_pretrained("m", .new_head = true), x), y));
    EXPECT(tensor_size(run_and_free(model_from_pretrained("m", .num_classes = 5), x), 1) == 5);
    rename_weights("classifier", NULL);
    EXPECT_REFUSED(model_from_pretrained("m"), "classifier.weight", "number of classes");

    x = tiny_input(TINY_BERT);
    save(TINY_BERT, x);
    EXPECT(shape_equal(tensor_shape(run_and_free(model_from_pretrained("m", .num_classes = 2), x)),
                       SHAPE(4, 2)));
    rename_weights("layer.0.output.dense.bias", NULL);
    EXPECT_REFUSED(model_from_pretrained("m", .num_classes = 2), "lacks",
                   "layer.0.output.dense.bias");
    save(TINY_GPT2, x);
    EXPECT_REFUSED(model_from_pretrained("m", .num_classes = 2), "no classes");
}

TEST(class_names_and_companion_files_are_saved) {
    for (int kind = TINY_VIT; kind <= TINY_RESNET18; kind++) {
        save(kind, tiny_input(kind));
        write_text("m/preprocessor_config.json", "{\"size\": 8}");
        Module *model = model_from_pretrained("m");
        EXPECT_TEXT(model_class_names(model)[2], "2");
        EXPECT(model_set_class_names(model, (const char *[]){"ant", "b\"ee", "café"}, 3) &&
               model_save_pretrained(model, text("%d", kind)));
        module_free(model);
        EXPECT(file_exists(text("%d/preprocessor_config.json", kind)) == (kind == TINY_VIT));
        model = model_from_pretrained(text("%d", kind));
        EXPECT_TEXT(model_class_names(model)[2], "café");
        EXPECT_REFUSED(model_set_class_names(model, (const char *[]){"ant"}, 1), "3 classes");
        module_free(model);
        model = model_from_pretrained(text("%d", kind), .num_classes = 4);
        EXPECT(model_class_count(model) == 4 && !strstr(model_config(model), "ant"));
        module_free(model);
    }
}

TEST(image_settings_are_read_and_applied) {
    EXPECT(run("mkdir m").status == 0);
    write_text("m/config.json",
               "{\"architecture\": \"resnet18\", \"pretrained_cfg\": {\"input_size\": [3, 4, 4], "
               "\"crop_pct\": 0.5, \"mean\": [0, 0.5, 1], \"std\": [1, 2, 4]}}");
    ImageSettings settings = image_settings_from_pretrained("m");
    EXPECT(shape_equal(settings.resize, SHAPE(8)) && shape_equal(settings.size, SHAPE(4, 4)));
    Transform *transform = transform_from_pretrained("m");
    Tensor *image =
        transform_apply(transform, tensor_full(SHAPE(3, 20, 30), 255, .dtype = DTYPE_U8));
    EXPECT_CLOSE(image, tensor_expand(T("[[[1.]], [[0.25]], [[0]]]"), SHAPE(3, 4, 4)), 1e-6);
    transform_free(transform);

    write_text("m/config.json", "{\"architecture\": \"resnet18\", \"mean\": [0.25, 0, 0]}");
    EXPECT(image_settings_from_pretrained("m").mean[0] == 0.25);
    write_text("m/config.json", "{\"architecture\": \"resnet18\", \"input_size\": [4, 4]}");
    EXPECT_REFUSED(transform_from_pretrained("m"), "input_size");

    write_text("m/config.json", "{\"model_type\": \"vit\", \"image_size\": 8}");
    EXPECT_REFUSED(transform_from_pretrained("m"), "preprocessor_config.json");
    write_text("m/preprocessor_config.json",
               "{\"size\": {\"height\": 9, \"width\": 10}, \"do_normalize\": false}");
    settings = image_settings_from_pretrained("m");
    EXPECT(shape_equal(settings.resize, SHAPE(9, 10)) && settings.mean[2] == 0 &&
           settings.std[2] == 1);
    write_text("m/preprocessor_config.json", "{\"resample\": 1}");
    EXPECT_REFUSED(transform_from_pretrained("m"), "resample");
    write_text("m/preprocessor_config.json", "{\"size\": {\"longest_edge\": 8}}");
    EXPECT_REFUSED(transform_from_pretrained("m"), "setting size");
}
