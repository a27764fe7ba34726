/* Transforms of images, for datasets. */
#ifndef TAPER_TRANSFORMS_H
#define TAPER_TRANSFORMS_H

#include "tensor.h"

#endif
