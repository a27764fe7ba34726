#include "train/task.h"

#include <math.h>

/* ---- Data ---- */

typedef struct {
    Shape sample;
    int64_t classes;
} Problem;

static bool name_classes(Config *config, const Dataset *dataset) {
    const Value *given = &config->data_classes;
    int count = (int)dataset_class_count(dataset);
    if (given->is_set)
        return given->name_count == count ||
               FAIL("%s: data.classes has %d names, but the data has %d classes", given->where,
                    given->name_count, count);
    AUTO_FREE const char **names = new_array(count, sizeof(char *));
    if (!names) return false;
    for (int i = 0; i < count; i++) names[i] = dataset_class_name(dataset, i);
    return config_resolve(config, "data.classes", names, count);
}

static DataLoader *loader_for(Dataset *dataset, Config *config, Device device, bool train,
                              Problem *problem) {
    if (!dataset)
        return FAIL("%s%s", taper_error(), config->data_path.is_set ? "" : " (data.path=FOLDER)");
    if (dataset_length(dataset) == 0)
        return FAIL("the %s set has no samples", train ? "training" : "validation");
    TENSOR_SCOPE;
    *problem = (Problem){tensor_shape(tensor_list_at(dataset_get(dataset, 0), 0)),
                         dataset_class_count(dataset)};
    if (problem->sample.ndim < 0 || !name_classes(config, dataset)) return NULL;
    return dataloader_new(dataset, .batch_size = config->data_batch_size.integer,
                          .shuffle = train && config->data_shuffle.boolean, .device = device,
                          .num_workers = (int)config->data_workers.integer);
}

static bool open_split(Task *task, Config *config, bool train, Problem *problem) {
    Dataset *dataset = dataset_fashion_mnist(.train = train, .path = config->data_path.text);
    DataLoader *loader = *(train ? &task->train : &task->val) =
        loader_for(dataset, config, task->device, train, problem);
    if (loader) *(train ? &task->train_samples : &task->val_samples) = dataset_length(dataset);
    dataset_free(dataset);
    return loader;
}

/* ---- The model ---- */

static Module *build_model(Task *task, const Config *config, const Problem *problem) {
    if (!strcmp(config->model_name.text, "cnn"))
        return model_cnn(problem->sample, problem->classes,
                         .dropout = config->model_dropout.number);
    int64_t features = 1;
    for (int d = 0; d < problem->sample.ndim; d++) features *= problem->sample.size[d];
    task->flattens = true;
    return model_mlp(features, problem->classes, .hidden = config->model_hidden.sizes);
}

bool task_init(Task *task, Config *config, bool trains) {
    task->device = device_parse(config->train_device.text);
    const char *device = device_name(task->device),
               *problem_with_device = device_unavailable_reason(task->device);
    if (problem_with_device)
        return FAIL("%s: the device %s is not available: %s; use train.device=cpu",
                    config->train_device.where, device, problem_with_device);
    if (!config_resolve(config, "train.device", &device, 1)) return false;
    const char *precision = config->train_precision.text;
    task->autocast = !strcmp(precision, "bf16")  ? DTYPE_BF16
                     : !strcmp(precision, "f16") ? DTYPE_F16
                                                 : DTYPE_AUTO;
    taper_set_num_threads((int)config->train_threads.integer);

    Problem training, problem;
    if ((trains && !open_split(task, config, true, &training)) ||
        !open_split(task, config, false, &problem))
        return false;
    if (trains && !shape_equal(training.sample, problem.sample))
        return FAIL("the training and validation samples differ in shape");
    taper_manual_seed((uint64_t)config->train_seed.integer);
    task->model = build_model(task, config, &problem);
    return module_to(task->model, task->device);
}

void task_free(Task *task) {
    dataloader_free(task->train);
    dataloader_free(task->val);
    module_free(task->model);
}

/* ---- Scoring ---- */

Tensor *task_loss(const Task *task, Tensor *inputs, Tensor *targets, ScoreLog *log) {
    TENSOR_SCOPE;
    Tensor *logits = module_forward(
        task->model, task->flattens ? tensor_flatten(inputs, .start_dim = 1) : inputs);
    Tensor *loss = tensor_cross_entropy(logits, targets);
    Tensor *correct = tensor_sum(tensor_eq(tensor_argmax(logits, .dim = 1), targets));
    return score_log_write(log, loss, correct) ? tensor_escape(loss) : NULL;
}

static bool add_up(ScoreLog *log, Score *total) {
    int count = score_log_read(log);
    for (int i = 0; i < count; i++) *total = score_add(*total, log->scores[i]);
    return count >= 0;
}

bool task_validate(const Task *task, Score *total) {
    NO_GRAD;
    SCORE_LOG(log);
    if (!score_log_init(&log, task->device)) return false;
    module_eval(task->model);
    *total = (Score){0};
    for (Batch batch; dataloader_next(task->val, &batch);) {
        TENSOR_SCOPE;
        AUTOCAST(task->autocast);
        if (!task_loss(task, batch.inputs, batch.targets, &log) ||
            !score_log_add(&log, tensor_size(batch.targets, 0)) ||
            (score_log_is_full(&log) && !add_up(&log, total)))
            return false;
    }
    if (dataloader_failed(task->val) || !add_up(&log, total)) return false;
    return isfinite(total->loss) || FAIL("the validation loss is not finite");
}
