/* taper bench: the workloads of bench/torch_steps.py, timed in the same way. A step is zero_grad,
 * forward, loss, backward and the optimizer's update, on a fixed random batch, as the trainer
 * takes it, and then a wait for the device. */
#include "train/commands.h"
#include "train/util.h"

enum { WARM_UP_STEPS = 3, FEWEST_STEPS = 5 };

static Module *tiny(void) { return model_mlp(8, 4, .hidden = SHAPE(32, 32)); }
static Module *mlp(void) { return model_mlp(784, 10, .hidden = SHAPE(512, 512)); }
static Module *cnn(void) { return model_cnn(SHAPE(1, 28, 28), 10); }

static Module *resnet18(void) { return model_resnet18(); }
static Module *lstm(void) { return model_lstm(65); }
static Module *gpt_mini(void) {
    return model_gpt2(.vocab_size = 65, .n_positions = 64, .n_embd = 128, .n_head = 4, .n_layer = 4,
                      .resid_pdrop = 0, .embd_pdrop = 0, .attn_pdrop = 0);
}
static Module *gpt2(void) { return model_gpt2(.resid_pdrop = 0, .embd_pdrop = 0, .attn_pdrop = 0); }

typedef struct {
    const char *name;
    Module *(*build)(void);
    Shape input;
    int64_t classes;
    bool takes_tokens, uses_sgd;
} Workload;

static const Workload workloads[] = {
    {"tiny", tiny, {2, {32, 8}}, .classes = 4},
    {"mlp", mlp, {2, {64, 784}}, .classes = 10},
    {"cnn", cnn, {4, {64, 1, 28, 28}}, .classes = 10},
    {"resnet18", resnet18, {4, {16, 3, 224, 224}}, .classes = 1000, .uses_sgd = true},
    {"lstm", lstm, {2, {32, 64}}, .classes = 65, .takes_tokens = true},
    {"gpt-mini", gpt_mini, {2, {12, 64}}, .classes = 65, .takes_tokens = true},
    {"gpt2", gpt2, {2, {4, 64}}, .classes = 50257, .takes_tokens = true},
};

typedef struct {
    double seconds;
    Device device;
    DType autocast;
    int64_t batch, context; /* 0 for each workload's own. */
} Options;

static bool step(Stepper *stepper, Tensor *inputs, Tensor *targets) {
    TENSOR_SCOPE;
    return stepper_backward(stepper, TENSORS(inputs, targets)) && stepper_update(stepper) &&
           device_synchronize(tensor_device(inputs));
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool time_steps(Stepper *stepper, const Workload *workload, const Options *options) {
    Shape shape = workload->input;
    if (options->batch) shape.size[0] = options->batch;
    if (options->context && workload->takes_tokens) shape.size[1] = options->context;
    Tensor *inputs =
        workload->takes_tokens ? tensor_randint(0, workload->classes, shape) : tensor_randn(shape);
    Tensor *targets =
        tensor_randint(0, workload->classes, workload->takes_tokens ? shape : SHAPE(shape.size[0]));
    inputs = tensor_to(inputs, .device = options->device);
    targets = tensor_to(targets, .device = options->device);
    if (!inputs || !targets) return false;
    for (int i = 0; i < WARM_UP_STEPS; i++)
        if (!step(stepper, inputs, targets)) return false;

    AUTO_FREE double *times = NULL;
    size_t count = 0, capacity = 0;
    for (double deadline = seconds_now() + options->seconds;
         count < FEWEST_STEPS || seconds_now() < deadline;) {
        double *grown = count < capacity
                            ? times
                            : reallocarray(times, capacity = 2 * capacity + 1024, sizeof *times);
        if (!grown) return FAIL("out of memory");
        times = grown;
        double start = seconds_now();
        if (!step(stepper, inputs, targets)) return false;
        times[count++] = seconds_now() - start;
    }
    qsort(times, count, sizeof *times, by_value);
    printf("{\"workload\": \"%s\", \"ms\": %.5g}\n", workload->name,
           1e3 * (times[(count - 1) / 2] + times[count / 2]) / 2);
    fflush(stdout);
    return true;
}

static bool measure(const Workload *workload, const Options *options) {
    TENSOR_SCOPE;
    taper_manual_seed(0);
    Module *model = workload->build();
    /* So small a rate that the batch is never memorised. */
    Optimizer *optimizer = workload->uses_sgd
                               ? optim_sgd(module_parameters(model), .lr = 1e-6, .momentum = 0.9)
                               : optim_adamw(module_parameters(model), .lr = 1e-6);
    Stepper *stepper = stepper_new(model, optimizer, .autocast = options->autocast);
    bool done =
        stepper && module_to(model, options->device) && time_steps(stepper, workload, options);
    stepper_free(stepper);
    optim_free(optimizer);
    module_free(model);
    return done;
}

static const Workload *find_workload(const char *name) {
    for (int i = 0; i < TAPER_LENGTH(workloads); i++)
        if (!strcmp(workloads[i].name, name)) return &workloads[i];
    return FAIL("unknown workload \"%s\"; \"taper bench --help\" lists them", name);
}

static bool parse_seconds(const char *text, double *seconds) {
    char *end;
    *seconds = strtod(text, &end);
    return (*text && !*end && *seconds >= 0 && *seconds <= 3600) ||
           FAIL("--seconds needs a number from 0 to 3600, but got \"%s\"", text);
}

static bool parse_size(const char *option, const char *text, int64_t *size) {
    char *end;
    *size = strtoll(text, &end, 10);
    return (!*end && *size >= 1 && *size <= INT32_MAX) ||
           FAIL("%s needs a whole number from 1 to %d, but got \"%s\"", option, INT32_MAX, text);
}

static bool parse_device(const char *text, Device *device) {
    *device = device_parse(text);
    return device->index >= 0 || FAIL("--device needs cpu, cuda or cuda:N, but got \"%s\"", text);
}

static bool is_option(const char *word, const char *name) {
    return strcspn(word, "=") == strlen(name) && !strncmp(word, name, strlen(name));
}

/* A value follows "=" or is the next word, to which `*position` then moves. */
static bool parse_option(const Arguments *arguments, int *position, Options *options) {
    const char *word = arguments->words[*position], *equals = strchr(word, '=');
    if (!strcmp(word, "--bf16")) return options->autocast = DTYPE_BF16, true;
    const char *value = equals                           ? equals + 1
                        : ++*position < arguments->count ? arguments->words[*position]
                                                         : "";
    if (is_option(word, "--seconds")) return parse_seconds(value, &options->seconds);
    if (is_option(word, "--device")) return parse_device(value, &options->device);
    if (is_option(word, "--batch")) return parse_size("--batch", value, &options->batch);
    if (is_option(word, "--context")) return parse_size("--context", value, &options->context);
    return FAIL("unknown option \"%s\"; \"taper bench --help\" lists them", word);
}

int command_bench(const Arguments *arguments) {
    AUTO_FREE const Workload **chosen =
        new_array(arguments->count + TAPER_LENGTH(workloads), sizeof(Workload *));
    if (!chosen) return EXIT_FAILURE;
    Options options = {.seconds = 3, .device = DEVICE_CPU};
    int count = 0;
    for (int i = 0; i < arguments->count; i++) {
        const char *word = arguments->words[i];
        bool is_valid = *word == '-' ? parse_option(arguments, &i, &options)
                                     : (chosen[count++] = find_workload(word)) != NULL;
        if (!is_valid) return EXIT_USAGE;
    }
    if (count == 0)
        for (; count < TAPER_LENGTH(workloads); count++) chosen[count] = &workloads[count];
    for (int i = 0; i < count; i++)
        if (!measure(chosen[i], &options)) return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
