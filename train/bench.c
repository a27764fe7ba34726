/* taper bench: the workloads of bench/torch_steps.py, timed in the same way. A step is zero_grad,
 * forward, loss, backward and the optimizer's update, on a fixed random batch. */
#include "train/commands.h"

enum { WARM_UP_STEPS = 3, FEWEST_STEPS = 5 };

static Module *tiny(void) { return model_mlp(8, 4, .hidden = SHAPE(32, 32)); }
static Module *mlp(void) { return model_mlp(784, 10, .hidden = SHAPE(512, 512)); }
static Module *cnn(void) { return model_cnn(SHAPE(1, 28, 28), 10); }

typedef struct {
    const char *name;
    Module *(*build)(void);
    Shape input;
    int64_t classes;
} Workload;

static const Workload workloads[] = {
    {"tiny", tiny, {2, {32, 8}}, 4},
    {"mlp", mlp, {2, {64, 784}}, 10},
    {"cnn", cnn, {4, {64, 1, 28, 28}}, 10},
};

static bool step(Module *model, Optimizer *optimizer, Tensor *inputs, Tensor *targets) {
    TENSOR_SCOPE;
    optim_zero_grad(optimizer);
    return tensor_backward(tensor_cross_entropy(module_forward(model, inputs), targets)) &&
           optim_step(optimizer);
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool time_steps(Module *model, Optimizer *optimizer, const Workload *workload,
                       double seconds) {
    Tensor *inputs = tensor_randn(workload->input);
    Tensor *targets = tensor_randint(0, workload->classes, SHAPE(workload->input.size[0]));
    for (int i = 0; i < WARM_UP_STEPS; i++)
        if (!step(model, optimizer, inputs, targets)) return false;

    AUTO_FREE double *times = NULL;
    size_t count = 0, capacity = 0;
    for (double deadline = seconds_now() + seconds;
         count < FEWEST_STEPS || seconds_now() < deadline;) {
        double *grown = count < capacity
                            ? times
                            : reallocarray(times, capacity = 2 * capacity + 1024, sizeof *times);
        if (!grown) return FAIL("out of memory");
        times = grown;
        double start = seconds_now();
        if (!step(model, optimizer, inputs, targets)) return false;
        times[count++] = seconds_now() - start;
    }
    qsort(times, count, sizeof *times, by_value);
    printf("{\"workload\": \"%s\", \"ms\": %.5g}\n", workload->name,
           1e3 * (times[(count - 1) / 2] + times[count / 2]) / 2);
    fflush(stdout);
    return true;
}

static bool measure(const Workload *workload, double seconds) {
    TENSOR_SCOPE;
    taper_manual_seed(0);
    Module *model = workload->build();
    /* So small a rate that the batch is never memorised. */
    Optimizer *optimizer = optim_adamw(module_parameters(model), .lr = 1e-6);
    bool done = optimizer && time_steps(model, optimizer, workload, seconds);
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

int command_bench(const Arguments *arguments) {
    AUTO_FREE const Workload **chosen =
        new_array(arguments->count + TAPER_LENGTH(workloads), sizeof(Workload *));
    if (!chosen) return EXIT_FAILURE;
    double seconds = 3;
    int count = 0;
    for (int i = 0; i < arguments->count; i++) {
        const char *word = arguments->words[i];
        bool is_valid;
        if (!strcmp(word, "--seconds"))
            is_valid = parse_seconds(++i < arguments->count ? arguments->words[i] : "", &seconds);
        else if (!strncmp(word, "--seconds=", strlen("--seconds=")))
            is_valid = parse_seconds(strchr(word, '=') + 1, &seconds);
        else is_valid = (chosen[count++] = find_workload(word));
        if (!is_valid) return EXIT_USAGE;
    }
    if (count == 0)
        for (; count < TAPER_LENGTH(workloads); count++) chosen[count] = &workloads[count];
    for (int i = 0; i < count; i++)
        if (!measure(chosen[i], seconds)) return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
