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

/* Reads an idx file, the format of MNIST, gzipped or not. */
Tensor *idx_load(const char *path);

/* Has `write` fill a temporary file, and moves that to `path` once it is whole and on disk. If
 * anything fails, what was at `path` stays. `write` need not check its writes; it returns false
 * for a failure of its own, having set the error. */
bool taper_replace_file(const char *path, bool (*write)(FILE *file, void *user), void *user);

TAPER_END_API

#endif
