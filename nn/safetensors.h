/* What loading a module needs of a safetensors file, beyond the public functions. */
#ifndef TAPER_NN_SAFETENSORS_H
#define TAPER_NN_SAFETENSORS_H

#include <taper/io.h>

/* The dtype that safetensors_get_tensor would give. */
DType safetensors_dtype(const Safetensors *file, const char *name);
/* Fills a writable tensor of the same shape, under NO_GRAD; with no copy between, if it can. */
bool safetensors_copy_to(const Safetensors *file, const char *name, Tensor *target);

#endif
