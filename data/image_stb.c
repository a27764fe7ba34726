/* PNG, BMP, GIF, PGM and PPM, through stb_image. */
#include <taper/interop.h>

#include <errno.h>

#include "data/image_file.h"

#define STBI_ONLY_PNG
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
#define STBI_ONLY_PNM
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
#define STBI_MAX_DIMENSIONS MAX_IMAGE_SIDE
#define STBI_ASSERT(condition) ((void)0)
#define STB_IMAGE_IMPLEMENTATION
#ifdef __clang_analyzer__
#undef STB_IMAGE_IMPLEMENTATION
#endif
#include <stb/stb_image.h>

Tensor *decode_with_stb(const Encoded *e) {
    int width, height, stored, channels = e->components;
    errno = 0; /* stb gives no reason for some allocations that fail. */
    uint8_t *pixels =
        stbi_load_from_memory(e->bytes, (int)e->size, &width, &height, &stored, channels);
    if (!pixels && errno == ENOMEM) return REFUSE(e, "out of memory");
    if (!pixels)
        return REFUSE(e, "it cannot be decoded: %s",
                      stbi_failure_reason() ? stbi_failure_reason() : "it is damaged");
    return tensor_from_blob(pixels, SHAPE(height, width, channels), .dtype = DTYPE_U8,
                            .deleter = stbi_image_free, .user = pixels);
}
