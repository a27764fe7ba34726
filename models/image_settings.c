/* How a pretrained model wants its images: timm's "pretrained_cfg", or transformers'
 * preprocessor_config.json. */
#include <math.h>

#include "models/architecture.h"

enum { MAX_CHANNELS = 4, LARGEST_SIDE = 65535 };

/* ---- Reading ---- */

/* One number, or one for each channel. Absent, it leaves `values` as they are. */
static bool read_channels(json_t *json, int channels, double *values) {
    for (int c = 0; json && !json_is_null(json) && c < channels; c++) {
        json_t *item =
            !json_is_array(json) ? json : json_array_get(json, json_array_size(json) == 1 ? 0 : c);
        if (!json_is_number(item)) return false;
        values[c] = json_number_value(item);
    }
    return true;
}

static int64_t integer_at(json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

/* 224, {"height": 224, "width": 224} or {"shortest_edge": 224}. */
static Shape size_from(json_t *json) {
    if (json_is_integer(json)) return SHAPE(json_integer_value(json), json_integer_value(json));
    if (json_object_get(json, "shortest_edge")) return SHAPE(integer_at(json, "shortest_edge"));
    return SHAPE(integer_at(json, "height"), integer_at(json, "width"));
}

static bool has_usable_sides(Shape size) {
    for (int d = 0; d < size.ndim; d++)
        if (size.size[d] < 1 || size.size[d] > LARGEST_SIDE) return false;
    return true;
}

/* Each of these returns the key that is wrong, or NULL. */
static const char *read_timm(json_t *config, ImageSettings *s) {
    json_t *cfg = json_object_get(config, "pretrained_cfg");
    if (!cfg) cfg = config; /* Older files are flat. */
    json_t *size = json_object_get(cfg, "input_size");
    json_t *channels = json_object_get(json_object_get(config, "model_args"), "in_chans");
    *s = (ImageSettings){.size = SHAPE(224, 224),
                         .interpolation = INTERPOLATION_BICUBIC,
                         .channels = channels ? (int)json_integer_value(channels) : 3,
                         .mean = {0.485, 0.456, 0.406},
                         .std = {0.229, 0.224, 0.225}};
    if (s->channels < 1 || s->channels > MAX_CHANNELS) return "in_chans";
    if (size)
        s->size = SHAPE(json_integer_value(json_array_get(size, 1)),
                        json_integer_value(json_array_get(size, 2)));

    const char *filter = json_string_value(json_object_get(cfg, "interpolation"));
    if (filter && !strcmp(filter, "bilinear")) s->interpolation = INTERPOLATION_BILINEAR;
    else if (filter && strcmp(filter, "bicubic") != 0) return "interpolation";

    double kept = json_object_get(cfg, "crop_pct")
                      ? json_number_value(json_object_get(cfg, "crop_pct"))
                      : 0.875;
    if (!(kept >= 0.1 && kept <= 2) || !has_usable_sides(s->size)) return "crop_pct or input_size";
    s->resize =
        SHAPE((int64_t)((double)s->size.size[0] / kept), (int64_t)((double)s->size.size[1] / kept));
    const char *mode = json_string_value(json_object_get(cfg, "crop_mode"));
    if (!mode || !strcmp(mode, "center"))
        s->resize = SHAPE(s->resize.size[s->resize.size[1] > s->resize.size[0]]);
    else if (strcmp(mode, "squash") != 0) return "crop_mode";

    if (!read_channels(json_object_get(cfg, "mean"), s->channels, s->mean)) return "mean";
    return read_channels(json_object_get(cfg, "std"), s->channels, s->std) ? NULL : "std";
}

static const char *read_transformers(json_t *config, json_t *cfg, ImageSettings *s) {
    enum { PILLOW_BILINEAR = 2, PILLOW_BICUBIC = 3 };
    json_t *channels = json_object_get(config, "num_channels"),
           *side = json_object_get(config, "image_size");
    *s = (ImageSettings){.size = side ? size_from(side) : SHAPE(224, 224),
                         .interpolation = INTERPOLATION_BILINEAR,
                         .channels = channels ? (int)json_integer_value(channels) : 3,
                         .mean = {0.5, 0.5, 0.5, 0.5},
                         .std = {0.5, 0.5, 0.5, 0.5}};
    if (s->channels < 1 || s->channels > MAX_CHANNELS) return "num_channels";
    s->resize = json_object_get(cfg, "size") ? size_from(json_object_get(cfg, "size")) : s->size;
    if (!has_usable_sides(s->size) || !has_usable_sides(s->resize)) return "size or image_size";

    int64_t filter =
        json_object_get(cfg, "resample") ? integer_at(cfg, "resample") : PILLOW_BILINEAR;
    if (filter == PILLOW_BICUBIC) s->interpolation = INTERPOLATION_BICUBIC;
    else if (filter != PILLOW_BILINEAR) return "resample";

    if (!read_channels(json_object_get(cfg, "image_mean"), s->channels, s->mean))
        return "image_mean";
    if (!read_channels(json_object_get(cfg, "image_std"), s->channels, s->std)) return "image_std";
    /* Our images come in [0, 1], so another scale goes into the mean and deviation. */
    json_t *factor = json_object_get(cfg, "rescale_factor");
    double scale = json_is_false(json_object_get(cfg, "do_rescale")) ? 255
                   : factor ? 255 * json_number_value(factor)
                            : 1;
    bool normalizes = !json_is_false(json_object_get(cfg, "do_normalize"));
    for (int c = 0; c < s->channels; c++) {
        s->mean[c] = normalizes ? s->mean[c] / scale : 0;
        s->std[c] = (normalizes ? s->std[c] : 1) / scale;
    }
    return scale > 0 ? NULL : "rescale_factor";
}

ImageSettings image_settings_from_pretrained(const char *source) {
    TENSOR_SCOPE;
    ImageSettings settings = {0};
    json_auto_t *config = read_object(hub_file(source, CONFIG_FILE));
    if (!config) return settings;
    bool is_timm = !json_object_get(config, "model_type");
    json_auto_t *processor = is_timm ? NULL : read_object(hub_file(source, IMAGE_SETTINGS_FILE));
    if (!is_timm && !processor) return settings;
    const char *wrong =
        is_timm ? read_timm(config, &settings) : read_transformers(config, processor, &settings);
    if (wrong)
        taper_set_error("%s: the image setting %s has a value that is not supported", source,
                        wrong);
    return wrong ? (ImageSettings){0} : settings;
}

/* ---- Applying ---- */

static Tensor *to_unit_range(void *user, Tensor *image) {
    (void)user;
    return tensor_dtype(image) == DTYPE_U8 ? tensor_div(image, 255) : image;
}

Transform *transform_from_settings(ImageSettings s) {
    if (s.channels < 1 || s.channels > MAX_CHANNELS)
        return s.channels == 0 && taper_error()
                   ? NULL
                   : FAIL("transform_from_settings: expected 1 to %d channels, but got %d",
                          MAX_CHANNELS, s.channels);
    TENSOR_SCOPE;
    Tensor *mean = tensor_float(tensor_from_data(s.mean, DTYPE_F64, SHAPE(s.channels)));
    Tensor *std = tensor_float(tensor_from_data(s.std, DTYPE_F64, SHAPE(s.channels)));
    return transform_compose(transform_resize(s.resize, .interpolation = s.interpolation),
                             transform_center_crop(s.size), transform_lambda(to_unit_range, NULL),
                             transform_normalize(mean, std));
}

Transform *transform_from_pretrained(const char *source) {
    return transform_from_settings(image_settings_from_pretrained(source));
}
