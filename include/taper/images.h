/* Images in files, and datasets of them. */
#ifndef TAPER_IMAGES_H
#define TAPER_IMAGES_H

#include "data.h"

TAPER_BEGIN_API

TAPER_END_API

#endif
