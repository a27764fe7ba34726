/* A model written in the config, as layers such as "conv2d 32 3 padding=1". Each one's input size
 * comes from passing a blank sample through those before it. */

#include <math.h>

#include "train/model.h"

/* ---- The layers ---- */

enum { MOST_ARGUMENTS = 7 };
#define NEEDED NAN
#define USUAL (-1)

typedef struct {
    Shape input; /* With its batch. */
    const Problem *problem;
    int64_t n[MOST_ARGUMENTS];
    double x[MOST_ARGUMENTS]; /* The same, before they were made whole. */
} Request;

static int64_t channels(const Request *r) { return r->input.size[1]; }
static int64_t features(const Request *r) { return r->input.size[r->input.ndim - 1]; }
static int64_t or_outputs(const Request *r) {
    return r->n[0] == USUAL ? r->problem->outputs : r->n[0];
}

#define BUILDER(name, ...)                                                                         \
    static Module *name(__attribute__((unused)) const Request *r) { return __VA_ARGS__; }
#define SLIDING                                                                                    \
    .stride = r->n[2], .padding = r->n[3], .dilation = r->n[4], .groups = r->n[5], .bias = r->n[6]
/* clang-format off */
BUILDER(linear, nn_linear(features(r), or_outputs(r), .bias = r->n[1]))
BUILDER(conv1d, nn_conv1d(channels(r), or_outputs(r), r->n[1], SLIDING))
BUILDER(conv2d, nn_conv2d(channels(r), or_outputs(r), r->n[1], SLIDING))
BUILDER(max_pool1d, nn_max_pool1d(r->n[0], .stride = r->n[1], .padding = r->n[2]))
BUILDER(max_pool2d, nn_max_pool2d(r->n[0], .stride = r->n[1], .padding = r->n[2]))
BUILDER(avg_pool2d, nn_avg_pool2d(r->n[0], .stride = r->n[1], .padding = r->n[2]))
BUILDER(adaptive_pool, nn_adaptive_avg_pool2d(SHAPE(r->n[0], r->n[0])))
BUILDER(batch_norm, r->input.ndim == 4 ? nn_batch_norm2d(channels(r)) : nn_batch_norm1d(channels(r)))
BUILDER(layer_norm, nn_layer_norm(SHAPE(features(r))))
BUILDER(group_norm, nn_group_norm(r->n[0], channels(r)))
BUILDER(embedding, r->problem->vocabulary ? nn_embedding(r->problem->vocabulary, r->n[0]) : FAIL("the inputs are not tokens"))
BUILDER(lstm, nn_lstm(features(r), r->n[0], .num_layers = (int)r->n[1], .batch_first = true))
BUILDER(gru, nn_gru(features(r), r->n[0], .num_layers = (int)r->n[1], .batch_first = true))
BUILDER(flatten, nn_flatten())
BUILDER(dropout, nn_dropout(r->x[0]))
BUILDER(relu, nn_relu())
BUILDER(leaky_relu, nn_leaky_relu(.negative_slope = r->x[0]))
BUILDER(gelu, nn_gelu())
BUILDER(silu, nn_silu())
BUILDER(elu, nn_elu())
BUILDER(tangent, nn_tanh())
BUILDER(sigmoid, nn_sigmoid())

/* The first of each list of names is PyTorch's. */
typedef struct {
    const char *names;
    Module *(*build)(const Request *r);
    struct {
        const char *names;
        double usual;
        bool is_fraction;
    } arguments[MOST_ARGUMENTS];
} LayerKind;

#define WHOLE(names, usual) {names, usual, false}
#define KERNEL(usual) WHOLE("kernel_size, kernel, size", usual)
#define CONVOLUTION {WHOLE("out_channels, out, channels, filters", USUAL), KERNEL(3), WHOLE("stride", 1), \
    WHOLE("padding", 0), WHOLE("dilation", 1), WHOLE("groups", 1), WHOLE("bias", 1)}
#define POOLING {KERNEL(2), WHOLE("stride", USUAL), WHOLE("padding", 0)}
#define RECURRENT {WHOLE("hidden_size, out", NEEDED), WHOLE("num_layers", 1)}
static const LayerKind kinds[] = {
    {"linear, dense", linear, {WHOLE("out_features, out, units", USUAL), WHOLE("bias", 1)}},
    {"conv1d", conv1d, CONVOLUTION},
    {"conv2d, conv", conv2d, CONVOLUTION},
    {"max_pool1d, maxpool1d", max_pool1d, POOLING},
    {"max_pool2d, maxpool2d, max_pool, maxpool", max_pool2d, POOLING},
    {"avg_pool2d, avgpool2d, avg_pool, avgpool", avg_pool2d, POOLING},
    {"adaptive_avg_pool2d, adaptiveavgpool2d, global_pool", adaptive_pool, {WHOLE("output_size", 1)}},
    {"batch_norm, batchnorm, batch_norm1d, batchnorm1d, batch_norm2d, batchnorm2d", .build = batch_norm},
    {"layer_norm, layernorm", .build = layer_norm},
    {"group_norm, groupnorm", group_norm, {WHOLE("num_groups, groups", NEEDED)}},
    {"embedding", embedding, {WHOLE("embedding_dim, out", NEEDED)}},
    {"lstm", lstm, RECURRENT},
    {"gru", gru, RECURRENT},
    {"flatten", .build = flatten},
    {"dropout", dropout, {{"p, rate", 0.5, true}}},
    {"relu", .build = relu},
    {"leaky_relu, leakyrelu", leaky_relu, {{"negative_slope", 0.01, true}}},
    {"gelu", .build = gelu},
    {"silu", .build = silu},
    {"elu", .build = elu},
    {"tanh", .build = tangent},
    {"sigmoid", .build = sigmoid},
};
/* clang-format on */

/* ---- Reading one. Punctuation only separates words, so "linear(8)" and "linear=8" are "linear 8".
 * ---- */

typedef struct {
    char *items[4 * MOST_ARGUMENTS];
    int count;
} Words;

static const char *with_name(const char *list, const char *names) {
    return list ? taper_format("%s%s%.*s", list, *list ? ", " : "", (int)strcspn(names, ","), names)
                : NULL;
}

/* Takes the layer's name out of the words: the first, or the one after "name" or "type". */
static const LayerKind *take_kind(Words *w) {
    int at = 0, taken = 1;
    for (int i = 0; i + 1 < w->count; i++)
        if (is_among(w->items[i], "name, type")) at = i, taken = 2;
    const char *name = w->count ? w->items[at + taken - 1] : "", *all = "";
    for (const LayerKind *kind = kinds; kind < kinds + TAPER_LENGTH(kinds); kind++) {
        all = with_name(all, kind->names);
        if (!is_among(name, kind->names)) continue;
        memmove(w->items + at, w->items + at + taken, ((w->count -= taken) - at) * sizeof(char *));
        return kind;
    }
    return all ? FAIL("there is no layer \"%s\"; there are %s", name, all) : NULL;
}

static bool parse_argument(const char *word, double *value) {
    char *end;
    *value = strtod(word, &end);
    if (is_among(word, "true, false")) return *value = is_among(word, "true"), true;
    return !*end && *value >= 0 && *value <= INT32_MAX;
}

static bool read_arguments(const LayerKind *kind, const Words *w, Request *r) {
    int count = 0, next = 0;
    const char *all = "";
    for (; count < MOST_ARGUMENTS && kind->arguments[count].names; count++) {
        r->x[count] = kind->arguments[count].usual;
        all = with_name(all, kind->arguments[count].names);
    }
    for (int i = 0; all && i < w->count; i++) {
        int slot = 0;
        while (slot < count && !is_among(w->items[i], kind->arguments[slot].names)) slot++;
        if (slot < count && i + 1 < w->count) i++;
        else slot = next++;
        if (slot >= count || !parse_argument(w->items[i], &r->x[slot]))
            return FAIL("\"%s\" does not fit; the layer takes %s%s", w->items[i],
                        count ? all : "nothing",
                        count ? ", and finds its input's size by itself" : "");
    }
    for (int i = 0; all && i < count; i++) {
        if (isnan(r->x[i]) || (r->x[i] != floor(r->x[i]) && !kind->arguments[i].is_fraction))
            return FAIL("it needs a whole number as %s", with_name("", kind->arguments[i].names));
        r->n[i] = (int64_t)r->x[i];
    }
    return all;
}

static Module *build_layer(const char *text, Request request) {
    AUTO_FREE char *copy = format_text("%s", text);
    Words words = {0};
    for (char *rest = copy, *word; (word = strsep(&rest, " \t(),=:"));) {
        if (words.count == TAPER_LENGTH(words.items)) return FAIL("it has too many words");
        if (*word) words.items[words.count++] = word;
    }
    const LayerKind *kind = copy ? take_kind(&words) : NULL;
    return kind && read_arguments(kind, &words, &request) ? kind->build(&request) : NULL;
}

/* ---- The model ---- */

Module *build_sequential(const Value *layers, const Problem *problem) {
    TENSOR_SCOPE;
    NO_GRAD;
    Module *model = (nn_sequential)(NULL, 0);
    Tensor *x = blank_input(problem);
    for (int i = 0; x && i < layers->name_count; i++) {
        Shape shape = tensor_shape(x);
        Module *layer = module_add_at(
            model, build_layer(layers->names[i], (Request){shape, .problem = problem}), "%d", i);
        module_eval(layer);
        if (!(x = module_forward(layer, x)))
            (void)MISUSE("%s: layer %d of model.layers, \"%s\", on inputs %s: %s", layers->where,
                         i + 1, layers->names[i], shape_repr(shape), taper_error());
    }
    module_train(model);
    return x ? model : (module_free(model), NULL);
}
