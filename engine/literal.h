/* Reading tensors from Python literals. */
#ifndef TAPER_ENGINE_LITERAL_H
#define TAPER_ENGINE_LITERAL_H

#include "engine/tensor.h"

/* A CPU tensor of `dtype` or, for DTYPE_AUTO, of the dtype that torch.tensor would infer. */
Tensor *literal_parse(const char *caller, const char *literal, DType dtype);

#endif
