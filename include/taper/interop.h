/* Sharing memory with other programs and libraries. */
#ifndef TAPER_INTEROP_H
#define TAPER_INTEROP_H

#include "tensor.h"

#endif
