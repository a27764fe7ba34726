/* Finding and downloading published datasets, and the two MNISTs. */
#include "data/published.h"

#include <inttypes.h>
#include <string.h>

#include <taper/hub.h>
#include <taper/io.h>

#include "data/dataset.h"
#include "data/paths.h"
#include "engine/tensor.h"

DEFINE_DEFAULTS(MnistOptions, taper_mnist_options)

#define MIRROR "TAPER_DATASET_MIRROR"

/* The file may be unpacked, and named as some archivers unpack it. */
static const char *find_in(const Published *set, const char *folder, const char *name) {
    const char *const subfolders[] = {"", "raw/", set->subfolder}, *dash = strstr(name, "-idx");
    for (int s = 0; s < TAPER_LENGTH(subfolders); s++)
        for (int form = 0; form < (dash ? 4 : 1); form++) {
            char *path = (char *)path_join(folder, taper_format("%s%s", subfolders[s], name));
            if (!path) return NULL;
            if (form & 2) strchr(path, '\0')[-(int)strlen(dash)] = '.';
            if (form & 1) *strrchr(path, '.') = '\0';
            if (path_is_file(path)) return path;
        }
    return "";
}

static const char *cache_of(const Published *set) {
    return path_join(path_join(taper_cache_directory(), "datasets"), set->name);
}

const char *published_find(const Published *set, const char *folder, const char *name) {
    if (!name) return NULL;
    if (folder) return find_in(set, folder, name);
    const char *path = set->installed ? find_in(set, set->installed, name) : "";
    return path && !*path ? find_in(set, cache_of(set), name) : path;
}

const char *published_fetch(const Published *set, const char *folder, int file) {
    const char *name = set->files[file].name, *path = published_find(set, folder, name);
    if (!path || *path) return path;
    if (folder)
        return FAIL_IN(NULL,
                       "cannot find %s, packed or not, in %s; without a path, %s is found or "
                       "downloaded",
                       name, folder, set->name);
    const char *site = variable(MIRROR) ? path_join(variable(MIRROR), set->name) : set->site;
    path = path_join(cache_of(set), name);
    bool was_muted = error_mute(true);
    bool is_fetched = taper_download(path_join(site, name), path, .md5 = set->files[file].md5);
    error_mute(was_muted);
    return is_fetched
               ? path
               : FAIL_IN(NULL, "%s; give the path of a folder that has the file, or set " MIRROR,
                         taper_error());
}

static Tensor *to_unit_range(Tensor *pixels) { return tensor_div(pixels, 255); }

Dataset *published_open(const char *caller, const Published *set, MnistOptions options) {
    TENSOR_SCOPE;
    const char *labels_path = NULL;
    TensorList parts = set->read(set, options, &labels_path);
    Tensor *labels = tensor_type(tensor_list_at(parts, 1), DTYPE_I64);
    if (!labels) return NULL;
    int64_t highest = numel_of(labels) ? tensor_item_int(tensor_max(labels)) : 0;
    if (highest >= TAPER_LENGTH(set->classes))
        return FAIL_IN(caller, "%s has the label %" PRId64 ", but the classes are 0 to 9",
                       labels_path, highest);
    Dataset *dataset = dataset_from_rows(caller, parts.items[0], labels, to_unit_range);
    if (dataset && dataset_set_class_names(dataset, set->classes, TAPER_LENGTH(set->classes)))
        return dataset;
    return dataset_free(dataset), NULL;
}

/* ---- Four idx files ---- */

static Tensor *load_idx(const char *path, const char *kind, int rank) {
    Tensor *x = idx_load(path);
    if (!x || (x->dtype == DTYPE_U8 && x->shape.ndim == rank)) return x;
    return FAIL_IN(NULL, "%s should hold %s, as uint8 of rank %d, but holds %s %s", path, kind,
                   rank, dtype_name(x->dtype), SHOW(x->shape));
}

static TensorList read_idx(const Published *set, MnistOptions options, const char **labels_path) {
    int first = options.train ? 0 : 2;
    const char *images_path = published_fetch(set, options.path, first);
    Tensor *images = load_idx(images_path, "images", 3);
    *labels_path = images ? published_fetch(set, options.path, first + 1) : NULL;
    Tensor *labels = load_idx(*labels_path, "labels", 1);
    if (!images || !labels) return LIST_FAILED;
    if (images->shape.size[0] == numel_of(labels))
        return TENSORS(tensor_unsqueeze(images, 1), labels);
    error_raise(NULL, "%s has %" PRId64 " images, but %s has %" PRId64 " labels", images_path,
                images->shape.size[0], *labels_path, numel_of(labels));
    return LIST_FAILED;
}

const Published published_fashion_mnist = {
    .name = "fashion-mnist",
    .site = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
    .installed = "/usr/share/datasets/fashion-mnist",
    .subfolder = "FashionMNIST/raw/",
    .files = {{"train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"},
              {"train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"},
              {"t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"},
              {"t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"}},
    .classes = {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker",
                "Bag", "Ankle boot"},
    .read = read_idx};

const Published published_mnist = {
    .name = "mnist",
    .site = "https://ossci-datasets.s3.amazonaws.com/mnist",
    .subfolder = "MNIST/raw/",
    .files = {{"train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"},
              {"train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"},
              {"t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"},
              {"t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"}},
    .classes = {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"},
    .read = read_idx};

Dataset *(dataset_fashion_mnist)(MnistOptions options) {
    return published_open(__func__, &published_fashion_mnist, options);
}

Dataset *(dataset_mnist)(MnistOptions options) {
    return published_open(__func__, &published_mnist, options);
}
