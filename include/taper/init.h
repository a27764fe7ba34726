/* Initialising parameters: PyTorch's nn.init. */
#ifndef TAPER_INIT_H
#define TAPER_INIT_H

#include "tensor.h"

TAPER_BEGIN_API

TAPER_END_API

#endif
