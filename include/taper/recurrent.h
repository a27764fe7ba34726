/* Recurrent layers. */
#ifndef TAPER_RECURRENT_H
#define TAPER_RECURRENT_H

#include "module.h"
#include "options.h"

TAPER_BEGIN_API

TAPER_END_API

#endif
