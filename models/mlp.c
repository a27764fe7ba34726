/* The multilayer perceptron. */
#include <taper/taper.h>

MlpOptions taper_mlp_options(void) { return (MlpOptions){TAPER_DEFAULTS(MlpOptions)}; }

Module *(model_mlp)(int64_t in_features, int64_t out_features, MlpOptions options) {
    Shape hidden = shape_from(options.hidden.size, options.hidden.ndim);
    if (hidden.ndim < 0) return NULL;

    Module *layers[2 * TENSOR_MAX_DIMS + 1];
    int count = 0;
    int64_t width = in_features;
    for (int i = 0; i <= hidden.ndim; i++) {
        int64_t next = i < hidden.ndim ? hidden.size[i] : out_features;
        if (i > 0) layers[count++] = nn_relu();
        if (!(layers[count++] = nn_linear(width, next))) break;
        width = next;
    }
    return (nn_sequential)(layers, count);
}
