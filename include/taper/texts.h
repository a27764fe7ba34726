/* Text in files, and datasets of it. */
#ifndef TAPER_TEXTS_H
#define TAPER_TEXTS_H

#include "data.h"

TAPER_BEGIN_API

TAPER_END_API

#endif
