/* Fashion-MNIST, from its four idx files. */
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#include <taper/io.h>
#include <taper/ops.h>

#include "data/dataset.h"
#include "engine/tensor.h"

DEFINE_DEFAULTS(MnistOptions, taper_mnist_options)

#define DEBIAN_FOLDER "/usr/share/datasets/fashion-mnist"

static const char *const class_names[] = {"T-shirt/top", "Trouser",   "Pullover", "Dress",
                                          "Coat",        "Sandal",    "Shirt",    "Sneaker",
                                          "Bag",         "Ankle boot"};

/* The file may be where torchvision puts it, unpacked, or named as some archivers unpack it. */
static bool find_file(const char *caller, const MnistOptions *options, const char *kind, int rank,
                      char path[PATH_MAX]) {
    static const char *const subfolders[] = {"", "/raw", "/FashionMNIST/raw"}, *const endings[] = {
                                                                                   "", ".gz"};
    const char *folder = options->path ? options->path : DEBIAN_FOLDER,
               *split = options->train ? "train" : "t10k";
    struct stat status;
    for (int s = 0; s < TAPER_LENGTH(subfolders); s++)
        for (const char *separator = "-."; *separator; separator++)
            for (int e = 0; e < TAPER_LENGTH(endings); e++)
                if (snprintf(path, PATH_MAX, "%s%s/%s-%s%cidx%d-ubyte%s", folder, subfolders[s],
                             split, kind, *separator, rank, endings[e]) < PATH_MAX &&
                    stat(path, &status) == 0 && S_ISREG(status.st_mode))
                    return true;
    return FAIL_IN(caller,
                   "cannot find %s-%s-idx%d-ubyte, gzipped or not, in %s; %sgive the path of the "
                   "folder with the four idx files",
                   split, kind, rank, folder,
                   options->path ? "" : "install the package dataset-fashion-mnist, or ");
}

static Tensor *load_part(const char *caller, const MnistOptions *options, const char *kind,
                         int rank, char path[PATH_MAX]) {
    Tensor *x = find_file(caller, options, kind, rank, path) ? idx_load(path) : NULL;
    if (!x || (x->dtype == DTYPE_U8 && x->shape.ndim == rank)) return x;
    return FAIL_IN(caller, "%s should hold %s, as uint8 of rank %d, but holds %s %s", path, kind,
                   rank, dtype_name(x->dtype), SHOW(x->shape));
}

static Tensor *to_unit_range(Tensor *pixels) { return tensor_div(pixels, 255); }

Dataset *(dataset_fashion_mnist)(MnistOptions options) {
    TENSOR_SCOPE;
    char images_path[PATH_MAX], labels_path[PATH_MAX];
    Tensor *images = load_part(__func__, &options, "images", 3, images_path);
    Tensor *labels =
        images ? tensor_type(load_part(__func__, &options, "labels", 1, labels_path), DTYPE_I64)
               : NULL;
    if (!labels) return NULL;
    if (images->shape.size[0] != numel_of(labels))
        return FAIL("%s has %" PRId64 " images, but %s has %" PRId64 " labels", images_path,
                    images->shape.size[0], labels_path, numel_of(labels));
    int64_t highest = numel_of(labels) ? tensor_item_int(tensor_max(labels)) : 0;
    if (highest >= TAPER_LENGTH(class_names))
        return FAIL("%s has the label %" PRId64 ", but the classes are 0 to 9", labels_path,
                    highest);

    Dataset *dataset =
        dataset_from_rows(__func__, tensor_unsqueeze(images, 1), labels, to_unit_range);
    if (!dataset) return NULL;
    dataset->class_names = class_names;
    dataset->class_count = TAPER_LENGTH(class_names);
    return dataset;
}
