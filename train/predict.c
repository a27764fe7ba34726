/* taper predict */
#include <math.h>

#include "train/options.h"
#include "train/task.h"

enum { LARGEST_BATCH = 256, NUMBERS_IN_A_BATCH = 1 << 21 };

/* JSON has no NaN. */
static void print_number(double x, int digits) {
    if (isfinite(x)) printf("%.*g", digits, x);
    else fputs("null", stdout);
}

static bool print_values(const Problem *p, Tensor *outputs) {
    const double *values = tensor_data(outputs);
    if (!values) return false;
    fputs(p->outputs > 1 ? "\"value\": [" : "\"value\": ", stdout);
    for (int64_t i = 0; i < p->outputs; i++)
        fputs(i ? ", " : "", stdout), print_number(values[i] * p->target_std + p->target_mean, 9);
    fputs(p->outputs > 1 ? "]" : "", stdout);
    return true;
}

static void print_class(const Problem *p, int64_t label, double probability) {
    fputs("\"label\": ", stdout), print_json_text(stdout, p->class_names[label]);
    fputs(", \"probability\": ", stdout), print_number(probability, 6);
}

static bool print_classes(const Problem *p, Tensor *logits, int64_t top_k) {
    int64_t count = top_k < 1 ? 1 : top_k > p->outputs ? p->outputs : top_k;
    ValuesIndices top = tensor_topk(tensor_softmax(logits, 0), count);
    const double *probabilities = tensor_data(top.values);
    const int64_t *labels = tensor_data(top.indices);
    if (!probabilities || !labels) return false;
    print_class(p, labels[0], probabilities[0]);
    for (int64_t i = 0; top_k && i < count; i++) {
        fputs(i ? ", {" : ", \"top\": [{", stdout), print_class(p, labels[i], probabilities[i]);
        fputs(i + 1 < count ? "}" : "}]", stdout);
    }
    return true;
}

/* Rows and lines are known by their order, and whole files by their names. */
static bool print_line(const Data *data, const Dataset *inputs, int64_t index, Tensor *outputs,
                       int64_t top_k) {
    TENSOR_SCOPE;
    putchar('{');
    Exhibit exhibit =
        data->kind->has_files ? data->kind->exhibit(data, inputs, index, false) : (Exhibit){0};
    if (exhibit.place)
        fputs("\"file\": ", stdout), print_json_text(stdout, exhibit.place), fputs(", ", stdout);
    const Problem *p = &data->problem;
    return (p->goal == GOAL_VALUE ? print_values(p, outputs) : print_classes(p, outputs, top_k)) &&
           puts("}") >= 0;
}

static int64_t batch_size_for(const Problem *p) {
    enum { NUMBERS_IN_A_TOKEN = 512 };
    int64_t size = p->vocabulary ? NUMBERS_IN_A_BATCH / NUMBERS_IN_A_TOKEN : NUMBERS_IN_A_BATCH;
    for (int d = 0; d < p->sample.ndim; d++) size /= p->sample.size[d] > 0 ? p->sample.size[d] : 1;
    return size < 1 ? 1 : size > LARGEST_BATCH ? LARGEST_BATCH : size;
}

static bool predict_file(Task *task, const char *path, int64_t top_k) {
    NO_GRAD;
    Data *data = &task->data;
    Dataset *inputs = data->kind->open_inputs(data, path);
    DataLoader *loader =
        dataloader_new(inputs, .batch_size = batch_size_for(&data->problem), .device = task->device,
                       .num_workers = 1, .collate = data->val_collate);
    bool done = loader;
    int64_t index = 0;
    for (Batch batch; done && dataloader_next(loader, &batch);) {
        TENSOR_SCOPE;
        Tensor *outputs = tensor_contiguous(
            tensor_to(task_forward(task, batch.inputs), .device = DEVICE_CPU, .dtype = DTYPE_F64));
        done = outputs &&
               (tensor_size(outputs, -1) == data->problem.outputs ||
                FAIL("the model has %" PRId64 " outputs, but its " PROBLEM_FILE " says %" PRId64,
                     tensor_size(outputs, -1), data->problem.outputs));
        for (int64_t row = 0; done && row < tensor_size(outputs, 0); row++)
            done = print_line(data, inputs, index++, tensor_select(outputs, 0, row), top_k);
        fflush(stdout);
    }
    done = done && !dataloader_failed(loader);
    dataloader_free(loader);
    dataset_free(inputs);
    return done;
}

int command_predict(const Arguments *given) {
    Arguments arguments = *given;
    bool takes_best = false;
    int64_t top_k = 0;
    const char *device = "auto";
    if (!take_options(&arguments, (Option[]){{"--best", .flag = &takes_best},
                                             {"--top-k", .integer = &top_k, .low = 1, .high = 1e9},
                                             {"--device", .text = &device},
                                             {0}}))
        return EXIT_USAGE;
    if (arguments.count < 2)
        return (void)FAIL("predict needs a MODEL and at least one FILE"), EXIT_USAGE;

    MODEL_SOURCE(source);
    if (!source_open(&source, arguments.words[0])) return EXIT_FAILURE;
    if (source.problem.outputs == 0)
        return (void)FAIL("%s does not classify whole texts; train it to, as model.from",
                          source.place),
               EXIT_USAGE;
    if (source.problem.goal == GOAL_NEXT_TOKEN)
        return (void)FAIL("%s is a language model; use \"taper generate\"", source.place),
               EXIT_USAGE;
    TASK(task);
    if (!config_resolve(&source.config, "train.device", &device, 1) ||
        !task_load(&task, &source, takes_best))
        return EXIT_FAILURE;
    for (int i = 1; i < arguments.count; i++)
        if (!predict_file(&task, arguments.words[i], top_k)) return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
