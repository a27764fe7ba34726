/* The optimizers' formulas, each one pass over parameter, gradient and state. */
#ifndef TAPER_KERNELS_UPDATE_H
#define TAPER_KERNELS_UPDATE_H

#include "engine/cpu/denormals.h"
#include "engine/cpu/kernels/elementwise.h"

static void sgd(const Update *u, int64_t begin, int64_t end) {
    Element *weight = data_of(u->parameter);
    const Element *grad = data_of(u->grad);
    Element lr = (Element)u->lr, decay = (Element)u->weight_decay;
    if (!u->state[0]) {
        SIMD for (int64_t i = begin; i < end; i++) weight[i] -=
            lr * (grad[i] + (decay != 0 ? decay * weight[i] : 0));
        return;
    }
    /* The velocity starts as the first gradient, undamped. */
    Element *velocity = data_of(u->state[0]);
    Element momentum = (Element)u->momentum, gain = u->step == 1 ? 1 : (Element)(1 - u->dampening);
    bool nesterov = u->nesterov;
    SIMD for (int64_t i = begin; i < end; i++) {
        Element g = grad[i] + (decay != 0 ? decay * weight[i] : 0);
        Element v = velocity[i] = momentum * velocity[i] + gain * g;
        weight[i] -= lr * (nesterov ? g + momentum * v : v);
    }
}

static void adamw(const Update *u, int64_t begin, int64_t end) {
    Element *weight = data_of(u->parameter), *mean = data_of(u->state[0]),
            *square = data_of(u->state[1]);
    const Element *grad = data_of(u->grad);
    Element shrink = (Element)(1 - u->lr * u->weight_decay), eps = (Element)u->eps;
    Element mean_gain = (Element)(1 - u->momentum), beta2 = (Element)u->beta2,
            square_gain = (Element)(1 - u->beta2);
    /* Both averages start at zero; these undo that bias. */
    Element step_size = (Element)(u->lr / (1 - pow(u->momentum, (double)u->step)));
    Element root_scale = (Element)(1 / sqrt(1 - pow(u->beta2, (double)u->step)));
    SIMD for (int64_t i = begin; i < end; i++) {
        Element g = grad[i];
        Element m = mean[i] += mean_gain * (g - mean[i]);
        Element v = square[i] = beta2 * square[i] + square_gain * g * g;
        weight[i] = weight[i] * shrink - step_size * m / (math_sqrt(v) * root_scale + eps);
    }
}

static void unscale(const Update *u, int64_t begin, int64_t end) {
    Element *grad = data_of(u->parameter);
    Element inverse = (Element)(1 / (double)*(const float *)data_of(u->scale));
    int overflows = 0;
    for (int64_t i = begin; i < end; i++) {
        Element g = grad[i] *= inverse;
        overflows |= math_isinf(g) || math_isnan(g);
    }
    if (overflows) __atomic_store_n((bool *)data_of(u->overflowed), true, __ATOMIC_RELAXED);
}

static void update(const Update *u, int64_t begin, int64_t end) {
    FLUSH_DENORMALS;
    switch (u->rule) {
    case UPDATE_SGD: sgd(u, begin, end); break;
    case UPDATE_ADAMW: adamw(u, begin, end); break;
    case UPDATE_UNSCALE: unscale(u, begin, end); break;
    }
}

#endif
