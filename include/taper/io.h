/* Tensors in files. */
#ifndef TAPER_IO_H
#define TAPER_IO_H

#include <stdio.h>

#include "tensor.h"

TAPER_BEGIN_API

/* Writes tensors to a safetensors file, replacing it atomically. */
bool safetensors_save(NamedTensors tensors, const char *path);
/* Reads a safetensors file onto the CPU. Names and tensors live with the scope. */
NamedTensors safetensors_load(const char *path);

/* Writes x as a NumPy .npy file, replacing it atomically. NumPy has no bfloat16. */
bool npy_save(const Tensor *x, const char *path);
/* Reads a .npy file of format 1, 2 or 3 and of either byte order onto the CPU. An array in Fortran
 * order keeps its strides. Pickled objects, structured arrays and .npz archives are refused. */
Tensor *npy_load(const char *path);

/* Writes an image as an 8-bit PNG file, replacing it atomically; `path` ends in ".png". The image
 * is [H, W], or [C, H, W] with 1 to 4 channels: grey or RGB, then alpha. It is uint8, or floating
 * point with 0 for black and 1 for white, which is rounded as torchvision's save_image does. */
bool image_save(Tensor *image, const char *path);

/* Reads an idx file, the format of MNIST, gzipped or not. */
Tensor *idx_load(const char *path);

/* Has `write` fill a temporary file, and moves that to `path` once it is whole and on disk. If
 * anything fails, what was at `path` stays. `write` need not check its writes; it returns false
 * for a failure of its own, having set the error. */
bool taper_replace_file(const char *path, bool (*write)(FILE *file, void *user), void *user);

TAPER_END_API

#endif
