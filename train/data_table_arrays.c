/* Pairs of .npy files. */
#include <math.h>
#include <sys/stat.h>

#include "train/data_table.h"

#define SCALING_FILE "arrays.safetensors"
#define SCALING_VERSION 1
#define FEW_CLASSES 20

typedef struct {
    Tensor *mean, *std; /* Of each channel of images, and else of each feature. */
    Tensor *labels;     /* Each class's number, in order. It is empty for regression. */
    Tensor *val_rows;   /* NULL if validation has a file of its own. */
    char *val_path, *inputs_path;
} Arrays;

static Arrays *arrays_of(Data *data) {
    return data->own ? data->own : (data->own = new_array(1, sizeof(Arrays)));
}

/* ---- Finding the files ---- */

static const char *const pairs[][2] = {{"inputs", "targets"},
                                       {"images", "labels"},
                                       {"features", "labels"},
                                       {"x", "y"},
                                       {"X", "y"},
                                       {"X", "Y"}};

static bool is_file(const char *path) {
    struct stat status;
    return path && stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

static int folder_size(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* In a folder, such as x_train.npy, train_x.npy or x.npy. */
static const char *find_inputs(const char *path, const char *part) {
    if (!folder_has(path, ".")) return path;
    for (int form = 0; form < 3; form++)
        for (int i = 0; i < TAPER_LENGTH(pairs); i++) {
            const char *file = form == 0   ? taper_format("%s/%s_%s.npy", path, pairs[i][0], part)
                               : form == 1 ? taper_format("%s/%s_%s.npy", path, part, pairs[i][0])
                                           : taper_format("%s/%s.npy", path, pairs[i][0]);
            if (is_file(file)) return file;
        }
    if (!strcmp(part, "val")) return find_inputs(path, "test");
    return FAIL("the folder %s has no x.npy, x_%s.npy or inputs.npy; name the file of inputs", path,
                part);
}

/* The file whose name has "y" for the inputs' "x", say. */
static const char *find_partner(const char *path) {
    const char *name = path + folder_size(path);
    for (int i = 0; i < TAPER_LENGTH(pairs); i++)
        for (const char *at = name; (at = strstr(at, pairs[i][0])); at++) {
            const char *rest = at + strlen(pairs[i][0]);
            if ((at > name && !strchr("_-.", at[-1])) || !strchr("_-.", *rest)) continue;
            const char *file = taper_format("%.*s%s%s", (int)(at - path), path, pairs[i][1], rest);
            if (is_file(file)) return file;
        }
    return FAIL("found no targets for %s; name the pair like x_val.npy and y_val.npy, or for "
                "training give data.target=FILE",
                path);
}

/* As any path, or else beside the inputs. The run keeps it in full. */
static const char *find_targets(Config *config, const char *inputs) {
    const Value *given = &config->data_target;
    if (!given->is_set) return find_partner(inputs);
    const char *path = taper_format("%s", given->text); /* It outlives the key's own. */
    if (*given->text != '/' && given->source == FROM_FILE)
        path = taper_format("%.*s%s", folder_size(given->where), given->where, given->text);
    if (!is_file(path)) path = taper_format("%.*s%s", folder_size(inputs), inputs, given->text);
    AUTO_FREE char *full = is_file(path) ? realpath(path, NULL) : NULL;
    if (!full) return FAIL("%s: data.target: there is no file %s", given->where, given->text);
    return config_resolve(config, "data.target", (const char *[]){full}, 1) ? path : NULL;
}

/* ---- Targets ---- */

/* As float64 [samples, outputs]. Unless they are values, one-hot rows become their classes. */
static Tensor *load_targets(const char *path, Tensor *inputs, bool are_values) {
    Tensor *y = path && inputs ? npy_load(path) : NULL;
    if (!y) return NULL;
    int64_t count = tensor_size(inputs, 0);
    if (tensor_ndim(y) < 1 || tensor_ndim(y) > 2 || tensor_size(y, 0) != count || !tensor_numel(y))
        return FAIL("%s has the shape %s, but there are %" PRId64 " inputs, and each needs one row",
                    path, shape_repr(tensor_shape(y)), count);
    y = tensor_contiguous(tensor_reshape(tensor_double(y), SHAPE(count, -1)));
    const double *values = tensor_data(y);
    if (!values) return NULL;
    int64_t width = tensor_size(y, 1);
    bool is_one_hot = width > 1 && !are_values;
    for (int64_t row = 0; row < count; row++) {
        double sum = 0;
        for (const double *value = values + row * width; value < values + (row + 1) * width;
             value++)
            sum += *value, is_one_hot &= *value == 0 || *value == 1;
        if (!isfinite(sum)) return FAIL("%s[%" PRId64 "] has a NaN or an infinity", path, row);
        is_one_hot &= sum == 1;
    }
    return is_one_hot ? tensor_double(tensor_argmax(y, .dim = 1, .keepdim = true)) : y;
}

/* A few integers are classes, and so are well-used ones from 0 without a gap. */
static Tensor *find_labels(Tensor *y, TableTask task, const char *path) {
    Tensor *none = tensor_zeros(SHAPE(0), .dtype = DTYPE_F64);
    if (task == TASK_REGRESSION || (task == TASK_AUTO && tensor_size(y, 1) > 1)) return none;
    if (tensor_size(y, 1) > 1)
        return FAIL("%s needs one class for each sample, or one-hot rows", path);
    Tensor *labels = tensor_unique(y).values;
    const double *label = tensor_data(labels);
    if (!label) return NULL;
    int64_t count = tensor_numel(labels), rows = tensor_numel(y);
    if (count < 2) return FAIL("%s has only one value, so there is nothing to learn", path);
    if (task == TASK_CLASSIFICATION) return labels;
    if (!tensor_equal(labels, tensor_floor(labels))) return none;
    bool are_classes =
        count == 2 || (count <= FEW_CLASSES && count * 2 <= rows) ||
        (label[0] == 0 && label[count - 1] == (double)(count - 1) && count * 5 <= rows);
    fprintf(stderr, "%s: %" PRId64 " different integers, so they are %s\n", path, count,
            are_classes ? "classes (or set data.task=regression)"
                        : "values (or set data.task=classification)");
    return are_classes ? labels : none;
}

static bool name_classes(Problem *problem, Tensor *labels, const Value *given) {
    int64_t count = tensor_numel(labels);
    if (given->is_set && given->name_count != count)
        return FAIL("%s: data.classes has %d names, but the data has %" PRId64 " classes",
                    given->where, given->name_count, count);
    AUTO_FREE const char **names = new_array(count, sizeof *names);
    for (int64_t i = 0; names && i < count; i++) {
        names[i] = given->is_set ? given->names[i]
                                 : taper_format("%.15g", ((double *)tensor_data(labels))[i]);
        if (!names[i]) return false;
    }
    return names && problem_set_classes(problem, names, count);
}

static Tensor *encode_targets(const Data *data, Tensor *y, const char *path) {
    if (!y) return NULL;
    Tensor *labels = ((const Arrays *)data->own)->labels;
    int64_t width = tensor_numel(labels) ? 1 : data->problem.outputs;
    if (width && tensor_size(y, 1) != width)
        return FAIL("%s has %" PRId64 " targets for each sample, but the model has %" PRId64, path,
                    tensor_size(y, 1), width);
    if (tensor_numel(labels) == 0) return y;
    y = tensor_flatten(y);
    Tensor *strangers = tensor_nonzero(tensor_logical_not(tensor_isin(y, labels)));
    if (tensor_numel(strangers) > 0)
        return FAIL("%s[%" PRId64 "] is not one of the %" PRId64 " classes of the training set",
                    path, *(int64_t *)tensor_data(strangers), tensor_numel(labels));
    return strangers ? tensor_searchsorted(labels, y) : NULL;
}

/* ---- Inputs ---- */

static bool fit_scaling(Arrays *arrays, Tensor *x) {
    if (!x) return false;
    Shape dims = {0};
    for (int d = 0, ndim = tensor_ndim(x); d < ndim; d++)
        if (d != (ndim >= 4 ? 1 : ndim - 1)) dims.size[dims.ndim++] = d;
    Tensor *std = tensor_std(x, .dims = dims, .keepdim = true, .correction = 0);
    return tensor_assign(&arrays->mean, tensor_mean(x, .dims = dims, .keepdim = true)) &&
           tensor_assign(&arrays->std, tensor_where(tensor_gt(std, 0), std, 1));
}

/* Grey images may lack their one channel. */
static Tensor *load_inputs(Problem *problem, const char *path, bool are_images) {
    Tensor *x = path ? npy_load_inputs(path) : NULL;
    if (!x) return NULL;
    if (tensor_ndim(x) == 3 && (are_images || problem->sample.ndim == 3))
        x = tensor_unsqueeze(x, 1);
    if (!x) return NULL;
    Shape shape = tensor_shape(x), sample = shape_from(shape.size + 1, shape.ndim - 1);
    if (problem->sample.ndim == 0) problem->sample = sample;
    if (shape_equal(sample, problem->sample)) return x;
    return FAIL("%s has %" PRId64 " samples of shape %s, but the model takes %s", path,
                shape.size[0], shape_repr(sample), shape_repr(problem->sample));
}

static Tensor *scaled(const Arrays *arrays, Tensor *x) {
    return tensor_div_(tensor_sub_(x, arrays->mean), arrays->std);
}

static bool keep_path(char **slot, const char *path) {
    free(*slot);
    return (*slot = format_text("%s", path));
}

/* ---- The kind ---- */

static bool open_and_split(Data *data, Arrays *arrays, Config *config) {
    Problem *problem = &data->problem;
    bool is_new = problem->outputs == 0;
    TableTask task = !is_new ? (problem->goal == GOAL_VALUE ? TASK_REGRESSION : TASK_CLASSIFICATION)
                     : config->data_classes.is_set ? TASK_CLASSIFICATION
                                                   : rows_task(config);
    const char *path = find_inputs(config->data_path.text, "train");
    Tensor *x = load_inputs(problem, path, is_among(config->model_name.text, "cnn, vit, " RESNETS));
    const char *y_path = x ? find_targets(config, path) : NULL;
    Tensor *y = load_targets(y_path, x, task == TASK_REGRESSION);
    if (!y || (is_new && !tensor_assign(&arrays->labels, find_labels(y, task, y_path))))
        return false;
    TensorList split = rows_split(config, y = encode_targets(data, y, y_path));
    if (!split.items) return false;
    Tensor *training = split.items[0], *held_out = split.items[1];
    if (is_new && !(tensor_numel(arrays->labels)
                        ? name_classes(problem, arrays->labels, &config->data_classes)
                        : rows_fit_values(problem, tensor_index_select(y, 0, training))))
        return false;
    if (!arrays->mean && !fit_scaling(arrays, tensor_index_select(x, 0, training))) return false;
    if (!(data->train = rows_dataset(problem, scaled(arrays, x), y, training))) return false;
    if (tensor_numel(held_out) == 0) return true;
    arrays->val_rows = tensor_keep(held_out);
    return keep_path(&arrays->val_path, path) &&
           (data->val = rows_dataset(problem, x, y, held_out));
}

static bool open_arrays(Data *data, Config *config, bool trains) {
    TENSOR_SCOPE;
    Arrays *arrays = arrays_of(data);
    const Value *val_path = &config->data_val_path;
    if (!arrays || ((trains || !val_path->is_set) && !open_and_split(data, arrays, config)))
        return false;
    if (!val_path->is_set) return true;
    const char *path = find_inputs(val_path->text, "val");
    Tensor *x = load_inputs(&data->problem, path, false);
    const char *y_path = x ? find_partner(path) : NULL;
    Tensor *y =
        encode_targets(data, load_targets(y_path, x, data->problem.goal == GOAL_VALUE), y_path);
    return y && keep_path(&arrays->val_path, path) &&
           (data->val = rows_dataset(&data->problem, scaled(arrays, x), y, TENSOR_NONE));
}

static bool save_scaling(const Data *data, const char *folder) {
    TENSOR_SCOPE;
    const Arrays *arrays = data->own;
    const char *names[] = {"version", "mean", "std", "labels"};
    TensorList tensors =
        TENSORS(tensor_full(SHAPE(1), SCALING_VERSION), arrays->mean, arrays->std, arrays->labels);
    return safetensors_save((NamedTensors){tensors, names},
                            taper_format("%s/" SCALING_FILE, folder));
}

static bool load_scaling(Data *data, const char *model) {
    TENSOR_SCOPE;
    Arrays *arrays = arrays_of(data);
    Safetensors *file = arrays ? safetensors_open(taper_format("%s/" SCALING_FILE, model)) : NULL;
    bool ok = file &&
              (!(tensor_item(safetensors_get_tensor(file, "version")) > SCALING_VERSION) ||
               FAIL("%s/" SCALING_FILE " is from a later version of taper", model)) &&
              tensor_assign(&arrays->mean, safetensors_get_tensor(file, "mean")) &&
              tensor_assign(&arrays->std, safetensors_get_tensor(file, "std")) &&
              tensor_assign(&arrays->labels, safetensors_get_tensor(file, "labels"));
    safetensors_close(file);
    return ok;
}

static Dataset *open_samples(Data *data, const char *path) {
    TENSOR_SCOPE;
    Arrays *arrays = data->own;
    if (!keep_path(&arrays->inputs_path, path)) return NULL;
    return dataset_from_tensors(scaled(arrays, load_inputs(&data->problem, path, false)),
                                TENSOR_NONE);
}

static Exhibit exhibit_sample(const Data *data, const Dataset *dataset, int64_t index,
                              bool with_picture) {
    const Arrays *arrays = data->own;
    bool is_val = dataset == data->val;
    int64_t row =
        is_val && arrays->val_rows ? ((int64_t *)tensor_data(arrays->val_rows))[index] : index;
    Exhibit exhibit = {.place = taper_format("%s[%" PRId64 "]",
                                             is_val ? arrays->val_path : arrays->inputs_path, row)};
    Shape sample = data->problem.sample;
    if (!with_picture || sample.ndim != 3 || (sample.size[0] != 1 && sample.size[0] != 3))
        return exhibit;
    Tensor *x = tensor_list_at(dataset_get((Dataset *)dataset, index), 0);
    x = tensor_reshape(tensor_add(tensor_mul(x, arrays->std), arrays->mean), sample);
    x = tensor_sub(x, tensor_min(x)); /* Its range is unknown, so it is stretched. */
    exhibit.picture = tensor_type(tensor_mul(tensor_div(x, tensor_max(x)), 255), DTYPE_U8);
    return exhibit;
}

static void free_arrays(Data *data) {
    Arrays *arrays = data->own;
    if (!arrays) return;
    tensor_release(arrays->mean), tensor_release(arrays->std);
    tensor_release(arrays->labels), tensor_release(arrays->val_rows);
    free(arrays->val_path), free(arrays->inputs_path), free(arrays);
}

const DataKind array_data = {
    .load = load_scaling,
    .open = open_arrays,
    .save = save_scaling,
    .open_inputs = open_samples,
    .exhibit = exhibit_sample,
    .free = free_arrays,
};
