/* Images in files, and datasets of them. docs/images.md is the guide. */
#ifndef TAPER_IMAGES_H
#define TAPER_IMAGES_H

#include "data.h"

TAPER_BEGIN_API

/* ---- One image ---- */

/* The darkest and the brightest level of an image of 16 bits. */
typedef struct {
    int64_t black, white;
} ImageLevels;

/* `.channels` is 3 for RGB, 1 for grey, or 0 for whichever the file has. With `.min_side`, a JPEG
 * is decoded at a half, a quarter or an eighth of its size, as far as both sides stay that long.
 *
 * A PNG of 16 bits has its `.levels` spread from 0 to 255. By default they are from 0 to the most
 * that 8, 10, 12, 14 or 16 bits hold, whichever is first to reach its brightest pixel.
 *
 * What is transparent shows white, or black if all that is drawn is light. `.drop_alpha` shows the
 * colours that are stored there instead, as Pillow's convert("RGB") does.
 *
 * `.raw` gives the numbers as they are stored, as a mask needs: a PNG's palette indices as one
 * channel, and 16 bits as uint16. It drops alpha, and no other option counts. */
#define ImageLoadOptions_FIELDS(FIELD)                                                             \
    FIELD(int, channels, 3)                                                                        \
    FIELD(int64_t, min_side, 0)                                                                    \
    FIELD(ImageLevels, levels, {})                                                                 \
    FIELD(bool, drop_alpha, false)                                                                 \
    FIELD(bool, raw, false)
TAPER_DEFINE_OPTIONS(ImageLoadOptions);
ImageLoadOptions taper_image_load_options(void);

/* Reads a JPEG, PNG, BMP, GIF, PGM or PPM file as uint8 [C, H, W], with the channels last in
 * memory. It is turned upright as its EXIF data says. A truncated file is an error. */
Tensor *image_load(const char *path, ImageLoadOptions options);
/* The shape that image_load gives with `.channels = 0`, without decoding. It checks the header and
 * that the file is whole. On failure `ndim` is -1. */
Shape image_shape(const char *path);

/* ---- Folders ---- */

/* `.train` chooses as in image_folder_part. `.classes` are the `.class_count` folder names, in the
 * order of their labels: give a validation set those of the training set. The last two are
 * image_load's. */
#define ImageFolderOptions_FIELDS(FIELD)                                                           \
    FIELD(bool, train, true)                                                                       \
    FIELD(const char *const *, classes, NULL)                                                      \
    FIELD(int64_t, class_count, 0)                                                                 \
    FIELD(int, channels, 3)                                                                        \
    FIELD(int64_t, min_side, 0)
TAPER_DEFINE_OPTIONS(ImageFolderOptions);
ImageFolderOptions taper_image_folder_options(void);

/* A folder for each class, with its images at any depth. A sample is image_load's image and an
 * int64 class. Hidden files, and those not named as images, are left out; all others are checked at
 * once, as by image_shape. Classes and files are in sorted order. Those of 16 bits share their
 * levels, so that a dark one stays darker than a bright one. */
Dataset *dataset_image_folder(const char *root, ImageFolderOptions options);
/* One image file, or all those below a folder, without classes. */
Dataset *dataset_image_files(const char *path, ImageLoadOptions options);

/* If `root` is divided into train/ and one such as val/, eval/ or test/, the first or the second,
 * which is "" if it is absent or has no classes. Otherwise `root` itself. The text lives with the
 * scope. */
const char *image_folder_part(const char *root, bool train);

/* `path` lives as long as the dataset, and is NULL on failure. The sizes are image_shape's. The
 * `levels` are those of its pixels if it has 16 bits, and else 0. */
typedef struct {
    const char *path;
    int64_t label, channels, height, width;
    ImageLevels levels;
} ImageFile;

/* The file of a sample, for a dataset that dataset_image_folder or dataset_image_files made. */
ImageFile dataset_image_file(const Dataset *dataset, int64_t index);

TAPER_END_API

#ifndef __cplusplus
#define image_load(path, ...)                                                                      \
    TAPER_CALL(image_load(path, TAPER_OPTIONS(ImageLoadOptions, __VA_ARGS__)))
#define dataset_image_folder(root, ...)                                                            \
    TAPER_CALL(dataset_image_folder(root, TAPER_OPTIONS(ImageFolderOptions, __VA_ARGS__)))
#define dataset_image_files(path, ...)                                                             \
    TAPER_CALL(dataset_image_files(path, TAPER_OPTIONS(ImageLoadOptions, __VA_ARGS__)))
#endif

#endif
