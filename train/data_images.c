/* Folders of images, and the published image sets. */
#include "train/data_images.h"

/* A new model's images are at most this long a side, unless data.image_size asks for more. */
enum { LARGEST_OWN_SIDE = 128 };

/* The datasets here hold images as they are stored. */
typedef struct {
    ImagePreparation preparation;
    Dataset *train, *val, *inputs;
    Tensor *val_indices; /* If it is set, `val` is a whole folder, and these are held out. */
    bool is_folder;
} Images;

static Images *own(Data *data) {
    return data->own ? data->own : (data->own = new_array(1, sizeof(Images)));
}

static void free_images(Data *data) {
    Images *images = data->own;
    if (!images) return;
    dataset_free(images->train);
    dataset_free(images->val);
    dataset_free(images->inputs);
    tensor_release(images->val_indices);
    free(images);
}

static bool load(Data *data, const char *model) {
    Images *images = own(data);
    if (!images || !image_preparation_load(&images->preparation, model)) return false;
    const ImageSettings *s = &images->preparation.settings;
    data->problem.sample = SHAPE(s->channels, s->size.size[0], s->size.size[1]);
    return true;
}

static bool save(const Data *data, const char *folder) {
    return image_preparation_save(&((const Images *)data->own)->preparation, folder);
}

/* ---- Opening what is stored ---- */

static bool take_classes(Problem *problem, const Dataset *dataset) {
    int64_t count = dataset_class_count(dataset);
    AUTO_FREE const char **names = new_array(count, sizeof *names);
    for (int64_t i = 0; names && i < count; i++) names[i] = dataset_class_name(dataset, i);
    return names && problem_set_classes(problem, names, count);
}

static bool open_published(Images *images, Problem *problem, const Config *config, bool trains) {
    const char *name = config->data_name.text;
    Dataset *(*open)(MnistOptions) = !strcmp(name, "mnist")     ? dataset_mnist
                                     : !strcmp(name, "cifar10") ? dataset_cifar10
                                                                : dataset_fashion_mnist;
    const char *path = config->data_path.text;
    if ((trains && !(images->train = open((MnistOptions){.train = true, .path = path}))) ||
        !(images->val = open((MnistOptions){.train = false, .path = path})))
        return FAIL("%s (data.path=FOLDER)", taper_error());
    if (dataset_length(images->val) == 0 || (trains && dataset_length(images->train) == 0))
        return FAIL("the %s set has no samples",
                    dataset_length(images->val) ? "training" : "validation");
    int64_t count = dataset_class_count(images->val);
    if (problem->outputs == 0) return take_classes(problem, images->val);
    return problem->outputs == count ||
           FAIL("%s has %" PRId64 " names, but the data has %" PRId64 " classes",
                config->data_classes.is_set
                    ? taper_format("%s: data.classes", config->data_classes.where)
                    : "the model",
                problem->outputs, count);
}

static Dataset *open_folder(const Images *images, const Problem *problem, const char *root,
                            bool train) {
    return dataset_image_folder(
        root, .train = train, .channels = 0, .min_side = images->preparation.min_side,
        .classes = problem->outputs ? (const char *const *)problem->class_names : NULL,
        .class_count = problem->outputs);
}

/* Replaces `train` by its share, and makes the whole of it `val`. */
static bool split(Images *images, Config *config) {
    double fraction = config->data_val_fraction.is_set ? config->data_val_fraction.number : 0.2;
    if (!config_resolve_number(config, "data.val_fraction", fraction)) return false;
    int64_t count = dataset_length(images->train);
    AUTO_FREE int64_t *labels = new_array(count, sizeof *labels);
    if (!labels) return false;
    for (int64_t i = 0; i < count; i++) labels[i] = dataset_image_file(images->train, i).label;
    TensorList parts =
        dataset_split_indices(count, fraction, .seed = (uint64_t)config->train_seed.integer,
                              .labels = tensor_from_data(labels, DTYPE_I64, SHAPE(count)));
    if (!parts.items) return false;
    if (tensor_numel(parts.items[1]) == 0) return true;
    images->val = images->train;
    images->train = dataset_subset(images->val, parts.items[0]);
    return images->train && tensor_assign(&images->val_indices, parts.items[1]);
}

static bool open_folders(Images *images, Problem *problem, Config *config, bool trains) {
    const char *root = config->data_path.text, *val = config->data_val_path.text;
    if (!root && (trains || !val))
        return FAIL("give data.path=FOLDER, which has a folder of images for each class");
    if (!val && !config->data_val_fraction.is_set) {
        if (!(val = image_folder_part(root, false))) return false;
        if (!*val || !strcmp(val, root)) val = NULL;
        else if (trains) fprintf(stderr, "taper: validating on %s\n", val);
    }
    if (trains || !val) {
        if (!(images->train = open_folder(images, problem, root, true)) ||
            (problem->outputs == 0 && !take_classes(problem, images->train)))
            return false;
        if (problem->outputs < 2)
            return FAIL("%s has only the class \"%s\"; data.path is the folder that holds the "
                        "classes' folders",
                        root, problem->class_names[0]);
    }
    if (!val) return split(images, config);
    return (images->val = open_folder(images, problem, val, false));
}

/* ---- Choosing the preparation ---- */

/* The files' own shape if they are small and alike, else a square that most of them fill. */
static Shape shape_of_files(const Dataset *files) {
    ImageFile first = dataset_image_file(files, 0);
    int64_t count = dataset_length(files), channels = 1, with_side[LARGEST_OWN_SIDE + 1] = {0};
    bool is_own = first.height <= LARGEST_OWN_SIDE && first.width <= LARGEST_OWN_SIDE;
    for (int64_t i = 0; i < count; i++) {
        ImageFile file = dataset_image_file(files, i);
        int64_t shorter = file.height < file.width ? file.height : file.width;
        with_side[shorter < LARGEST_OWN_SIDE ? shorter : LARGEST_OWN_SIDE]++;
        is_own &= file.height == first.height && file.width == first.width;
        if (file.channels == 3) channels = 3;
    }
    if (is_own) return SHAPE(channels, first.height, first.width);
    int64_t side = 0;
    for (int64_t smaller = 0; 2 * smaller < count;) smaller += with_side[++side];
    side = side < 8 ? 8 : side - side % (side > 64 ? 16 : 4); /* So that a ViT's patches fit. */
    return SHAPE(channels, side, side);
}

static Shape first_shape(Dataset *dataset) {
    return tensor_shape(tensor_list_at(dataset_get(dataset, 0), 0));
}

static Shape wanted_size(const Config *config) {
    const Shape *sides = &config->data_image_size.sizes;
    return SHAPE(sides->size[0], sides->size[sides->ndim - 1]);
}

static bool fit(Images *images, Config *config) {
    Dataset *all = images->val_indices || !images->train ? images->val : images->train;
    Shape shape = images->is_folder ? shape_of_files(all) : first_shape(all);
    if (shape.ndim != 3) return false;
    if (!images->is_folder && !shape_equal(shape, first_shape(images->val)))
        return FAIL("the training and validation samples differ in shape");
    ImageSettings *s = &images->preparation.settings;
    *s = (ImageSettings){
        .interpolation = INTERPOLATION_BILINEAR, .channels = (int)shape.size[0], .std = {1, 1, 1}};
    image_settings_resize(s, config->data_image_size.is_set ? wanted_size(config)
                                                            : SHAPE(shape.size[1], shape.size[2]));
    bool normalizes = config->data_normalize.is_set ? config->data_normalize.boolean
                                                    : !strstr(config->data_name.text, "mnist");
    return config_resolve_number(config, "data.normalize", normalizes) &&
           (!normalizes || image_settings_fit(s, images->train ? images->train : all,
                                              (uint64_t)config->train_seed.integer));
}

/* Photos are decoded at no less than twice the size that they end with, which keeps their detail.
 */
static int64_t min_side_for(const ImageSettings *s, const Config *config) {
    Shape size = config->data_image_size.is_set ? wanted_size(config) : s->size;
    int64_t side = LARGEST_OWN_SIDE;
    for (int d = 0; d < size.ndim; d++) side = size.size[d] > side ? size.size[d] : side;
    return 2 * side;
}

/* ---- The datasets that the model sees ---- */

/* A published set that needs nothing done stays as it is, since it gives whole batches at once. */
static Dataset *prepared(Images *images, Dataset **stored, const Value *augment) {
    const ImageSettings *s = &images->preparation.settings;
    int64_t height = s->size.size[0], width = s->size.size[1];
    bool is_plain = !images->is_folder && !(augment && augment->name_count) &&
                    shape_equal(first_shape(*stored), SHAPE(s->channels, height, width)) &&
                    shape_equal(s->resize, height == width ? SHAPE(height) : s->size);
    for (int c = 0; c < s->channels; c++) is_plain &= s->mean[c] == 0 && s->std[c] == 1;
    if (!is_plain) return images_prepared(*stored, s, augment);
    Dataset *plain = *stored;
    *stored = NULL;
    return plain;
}

static Tensor *to_probabilities(void *classes, Tensor *label) {
    return tensor_float(tensor_one_hot(label, .num_classes = *(const int64_t *)classes));
}

static TensorList mix(const TensorList *samples, int count) {
    return collate_mixup(samples, count, .alpha = 0.2);
}

static bool add_mixup(Data *data) {
    Transform *one_hot = transform_lambda(to_probabilities, &data->problem.outputs);
    Dataset *labelled = data->train;
    data->train = dataset_with_target_transform(labelled, one_hot);
    data->collate = mix;
    transform_free(one_hot);
    dataset_free(labelled);
    return data->train;
}

static bool open_images(Data *data, Config *config, bool trains) {
    TENSOR_SCOPE;
    Images *images = own(data);
    if (!images) return false;
    ImageSettings *s = &images->preparation.settings;
    const Value *size = &config->data_image_size, *classes = &config->data_classes;
    if (size->is_set && size->sizes.ndim != 1 && size->sizes.ndim != 2)
        return MISUSE("%s: data.image_size is a side, or [height, width]", size->where);
    if (data->problem.outputs == 0 && classes->is_set &&
        !problem_set_classes(&data->problem, names_of(classes), classes->name_count))
        return false;
    if (s->channels && size->is_set) image_settings_resize(s, wanted_size(config));
    if (trains) images->preparation.min_side = min_side_for(s, config);
    images->is_folder = !strcmp(config->data_name.text, "images");
    if (!(images->is_folder ? open_folders(images, &data->problem, config, trains)
                            : open_published(images, &data->problem, config, trains)) ||
        (!s->channels && !fit(images, config)))
        return false;
    data->problem.sample = SHAPE(s->channels, s->size.size[0], s->size.size[1]);
    const char *sides[] = {taper_format("%" PRId64, s->size.size[0]),
                           taper_format("%" PRId64, s->size.size[1])};
    if (!sides[0] || !sides[1] || !config_resolve(config, "data.image_size", sides, 2))
        return false;

    if (trains && (!(data->train = prepared(images, &images->train, &config->data_augment)) ||
                   (value_lists(&config->data_augment, "mixup") && !add_mixup(data))))
        return false;
    if (!images->val_indices)
        return !images->val || (data->val = prepared(images, &images->val, NULL));
    Dataset *held_out = dataset_subset(images->val, images->val_indices);
    data->val = images_prepared(held_out, s, NULL);
    dataset_free(held_out);
    return data->val;
}

static Dataset *open_inputs(Data *data, const char *path) {
    Images *images = data->own;
    if (images->preparation.tested.channels)
        images->preparation.settings = images->preparation.tested;
    dataset_free(images->inputs);
    images->inputs =
        dataset_image_files(path, .channels = 0, .min_side = images->preparation.min_side);
    return images_prepared(images->inputs, &images->preparation.settings, NULL);
}

static Exhibit exhibit(const Data *data, const Dataset *dataset, int64_t index, bool with_picture) {
    const Images *images = data->own;
    bool is_val = dataset == data->val;
    Dataset *stored = !is_val ? images->inputs : images->val ? images->val : data->val;
    if (is_val && images->val_indices)
        index = tensor_item_int(tensor_select(images->val_indices, 0, index));
    Exhibit shown = {.place = is_val && !images->is_folder
                                  ? taper_format("test image %" PRId64, index)
                                  : dataset_image_file(stored, index).path};
    if (with_picture)
        shown.picture = image_as_seen(&images->preparation.settings,
                                      tensor_list_at(dataset_get(stored, index), 0));
    return shown;
}

const DataKind image_data = {load,        open_images,      save, open_inputs, exhibit,
                             free_images, .has_files = true};
