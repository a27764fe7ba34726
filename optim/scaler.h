/* What a loss scaler is. */
#ifndef TAPER_OPTIM_SCALER_H
#define TAPER_OPTIM_SCALER_H

#include "optim/optimizer.h"

/* An optimizer whose gradients have been unscaled. It holds both of these. */
typedef struct {
    Optimizer *optimizer;
    Tensor *overflowed;
    bool has_stepped;
} Unscaled;

struct GradScaler {
    GradScalerOptions options;
    /* 0-d, and written in place: a float32, and the int64 count of steps since it last changed. */
    Tensor *scale, *streak;
    bool has_scaled;
    ARRAY_OF(Unscaled) unscaled; /* Since the last update. */
};

#endif
