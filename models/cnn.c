/* A small convolutional classifier. */
#include <taper/taper.h>

CnnOptions taper_cnn_options(void) { return (CnnOptions){TAPER_DEFAULTS(CnnOptions)}; }

Module *(model_cnn)(Shape image, int64_t num_classes, CnnOptions options) {
    enum { SHRINKAGE = 4, LARGEST_SIDE = 65535 }; /* Each of the two poolings halves the image. */
    image = shape_from(image.size, image.ndim);
    if (image.ndim < 0) return NULL;
    int64_t channels = image.size[0], height = image.size[1], width = image.size[2];
    if (image.ndim != 3 || height < SHRINKAGE || width < SHRINKAGE || height > LARGEST_SIDE ||
        width > LARGEST_SIDE) {
        taper_set_error(
            "model_cnn: expected images [channels, height, width] with sides of %d to %d",
            SHRINKAGE, LARGEST_SIDE);
        return NULL;
    }
    /* One statement each, since C does not order arguments, and each draws its weights. */
    Module *conv1 = nn_conv2d(channels, 32, 3, .padding = 1);
    Module *conv2 = nn_conv2d(32, 64, 3, .padding = 1);
    Module *hidden = nn_linear(64 * (height / SHRINKAGE) * (width / SHRINKAGE), 128);
    Module *head = nn_linear(128, num_classes);
    return nn_sequential(conv1, nn_relu(), nn_max_pool2d(2), conv2, nn_relu(), nn_max_pool2d(2),
                         nn_flatten(), hidden, nn_relu(), nn_dropout(options.dropout), head);
}
