/* Attention, and the layers of transformers. */
#ifndef TAPER_ATTENTION_H
#define TAPER_ATTENTION_H

#include "module.h"
#include "options.h"

TAPER_BEGIN_API

TAPER_END_API

#endif
