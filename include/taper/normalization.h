/* Normalisation, as ops and as layers. */
#ifndef TAPER_NORMALIZATION_H
#define TAPER_NORMALIZATION_H

#include "module.h"
#include "options.h"

TAPER_BEGIN_API

TAPER_END_API

#endif
