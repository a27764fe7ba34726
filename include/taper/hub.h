/* Files from the Hugging Face hub and the web. */
#ifndef TAPER_HUB_H
#define TAPER_HUB_H

#include "tensor.h"

TAPER_BEGIN_API

TAPER_END_API

#endif
