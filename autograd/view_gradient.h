/* The two operations that give writes through views their gradients. Any view, however it was
 * made, is a strided region of its base, so these serve all of them. */
#ifndef TAPER_AUTOGRAD_VIEW_GRADIENT_H
#define TAPER_AUTOGRAD_VIEW_GRADIENT_H

#include "autograd/node.h"

/* The state of both. Offsets count from the base's first element. The dtypes differ where one of
 * the two is complex, and the other its parts. */
typedef struct {
    Layout view, base;
    DType view_dtype, base_dtype;
} Region;

Region region_of(const Tensor *view, const Tensor *base);

/* view = base[region] */
extern const Operation region_view;
/* new base = base, with base[region] = written */
extern const Operation region_replace;

#endif
