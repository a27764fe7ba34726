/* An image file in memory. */
#ifndef TAPER_DATA_IMAGE_FILE_H
#define TAPER_DATA_IMAGE_FILE_H

#include <taper/images.h>

#include "data/image.h"
#include "engine/error.h"

typedef struct {
    const char *path;
    const uint8_t *bytes;
    int64_t size;
    bool is_jpeg;
    int64_t height, width; /* As stored. */
    int components;        /* 1 for grey. PNG's alpha does not count; CMYK has 4. */
    int orientation;       /* EXIF's, from 1 to 8. */
} Encoded;

/* Fills in all that follows `size`, and checks that the file is whole and within the limits.
 * Unless it is `thorough`, it touches few of the bytes. */
bool image_inspect(Encoded *e, bool thorough);

/* These give uint8 [H, W, 1 or 3], as stored. */
Tensor *decode_jpeg(const Encoded *e, int64_t min_side);
Tensor *decode_with_stb(const Encoded *e);

bool image_check_load_options(const char *caller, ImageLoadOptions options);

#endif
