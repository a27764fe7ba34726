/* Telling what a file is that was given as weights, but is not in the safetensors format. */
#ifndef TAPER_NN_FOREIGN_WEIGHTS_H
#define TAPER_NN_FOREIGN_WEIGHTS_H

#include <stddef.h>

/* For a whole file whose format is known: what it is and what to do, as in "it is a GGUF file;
 * ...". NULL for any other file, and for one that starts as a safetensors file does. */
const char *describe_foreign_weights(const char *bytes, size_t size);

#endif
