/* Optimizers, learning-rate schedules and loss scaling. */
#ifndef TAPER_OPTIM_H
#define TAPER_OPTIM_H

#include "tensor.h"

TAPER_BEGIN_API

/* ---- Optimizers ---- */

typedef struct Optimizer Optimizer;

typedef struct {
    double lr, momentum, dampening, weight_decay;
    bool nesterov;
    char end;
} SgdOptions;
#define SgdOptions_DEFAULTS .lr = 1e-3
SgdOptions taper_sgd_options(void);

/* Stochastic gradient descent on leaf tensors, which become group 0. */
Optimizer *optim_sgd(TensorList parameters, SgdOptions options);

typedef struct {
    double lr, beta1, beta2, eps, weight_decay;
    char end;
} AdamwOptions;
#define AdamwOptions_DEFAULTS                                                                      \
    .lr = 1e-3, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8, .weight_decay = 0.01
AdamwOptions taper_adamw_options(void);

/* Adam with decoupled weight decay on leaf tensors, which become group 0. */
Optimizer *optim_adamw(TensorList parameters, AdamwOptions options);

/* An option left out is the optimizer's own. */
typedef struct {
    double lr, weight_decay;
    char end;
} GroupOptions;
#define GroupOptions_DEFAULTS .lr = -1, .weight_decay = -1
GroupOptions taper_group_options(void);

/* Adds the next group of parameters, with settings of its own. */
bool optim_add_param_group(Optimizer *optimizer, TensorList parameters, GroupOptions options);
/* The learning rate of a group; NaN on failure. */
double optim_get_lr(const Optimizer *optimizer, int group);
/* Sets the learning rate of a group. */
bool optim_set_lr(Optimizer *optimizer, int group, double lr);
/* Sets each parameter's gradient to TENSOR_NONE. */
void optim_zero_grad(Optimizer *optimizer);
/* Updates each parameter that has a gradient. */
bool optim_step(Optimizer *optimizer);
/* Frees an optimizer. */
void optim_free(Optimizer *optimizer);

/* Scales the gradients so that their joint L2 norm is at most max_norm. Returns the norm that
 * they had. */
Tensor *optim_clip_grad_norm_(TensorList parameters, double max_norm);

/* ---- Schedules ---- */

/* Sets the learning rate of the groups that an optimizer has when the schedule is made: at once
 * for the first step, and then at each schedule_step. */
typedef struct Schedule Schedule;

typedef struct {
    double factor;
    int64_t total_iters;
    char end;
} ConstantOptions;
#define ConstantOptions_DEFAULTS .factor = 1.0 / 3, .total_iters = 5
ConstantOptions taper_constant_options(void);

/* PyTorch's ConstantLR: the rate times `.factor` for `.total_iters` steps, then the rate itself.
 * With `.factor = 1` it never changes. */
Schedule *schedule_constant(Optimizer *optimizer, ConstantOptions options);

typedef struct {
    double eta_min;
    char end;
} CosineAnnealingOptions;
#define CosineAnnealingOptions_DEFAULTS .eta_min = 0
CosineAnnealingOptions taper_cosine_annealing_options(void);

/* PyTorch's CosineAnnealingLR: the rate falls to `.eta_min` along half a cosine in t_max steps.
 * Further steps follow the cosine up again. */
Schedule *schedule_cosine_annealing(Optimizer *optimizer, int64_t t_max,
                                    CosineAnnealingOptions options);

typedef struct {
    double pct_start, div_factor, final_div_factor;
    bool cycle_momentum;
    double base_momentum, max_momentum;
    char end;
} OneCycleOptions;
#define OneCycleOptions_DEFAULTS                                                                   \
    .pct_start = 0.3, .div_factor = 25, .final_div_factor = 1e4, .cycle_momentum = true,           \
    .base_momentum = 0.85, .max_momentum = 0.95
OneCycleOptions taper_one_cycle_options(void);

/* PyTorch's OneCycleLR: the rate rises to max_lr and falls to nearly 0 along two half cosines,
 * while momentum (AdamW's beta1) falls and rises. After total_steps both stay where they are. */
Schedule *schedule_one_cycle(Optimizer *optimizer, double max_lr, int64_t total_steps,
                             OneCycleOptions options);
/* Moves on by one step. Call it after optim_step. */
bool schedule_step(Schedule *schedule);
/* Frees a schedule. */
void schedule_free(Schedule *schedule);

/* ---- Loss scaling. docs/mixed-precision.md is the guide. ---- */

/* PyTorch's GradScaler: keeps small float16 gradients from becoming 0. Only
 * grad_scaler_get_scale waits for the device. */
typedef struct GradScaler GradScaler;

/* The scale is multiplied by `.backoff_factor` after each overflow, and by `.growth_factor` after
 * `.growth_interval` steps in a row without one. Unless `.enabled`, it only passes calls on. */
typedef struct {
    double init_scale, growth_factor, backoff_factor;
    int64_t growth_interval;
    bool enabled;
    char end;
} GradScalerOptions;
#define GradScalerOptions_DEFAULTS                                                                 \
    .init_scale = 65536, .growth_factor = 2, .backoff_factor = 0.5, .growth_interval = 2000,       \
    .enabled = true
GradScalerOptions taper_grad_scaler_options(void);

/* A scaler. It serves the device of the losses that it is given. */
GradScaler *grad_scaler_new(GradScalerOptions options);
/* The loss times the scale, to call tensor_backward on. */
Tensor *grad_scaler_scale(GradScaler *scaler, Tensor *loss);
/* Divides an optimizer's gradients by the scale, at most once between updates. Call it yourself
 * only to see or clip the true gradients before grad_scaler_step. */
bool grad_scaler_unscale_(GradScaler *scaler, Optimizer *optimizer);
/* Unscales the gradients, and takes the optimizer's step unless one of them is not finite. A
 * skipped step is no failure, and leaves the optimizer's state as it was. */
bool grad_scaler_step(GradScaler *scaler, Optimizer *optimizer);
/* Adjusts the scale. Call it once after the steps of all optimizers. */
bool grad_scaler_update(GradScaler *scaler);
/* The scale; NaN on failure. */
double grad_scaler_get_scale(const GradScaler *scaler);
/* Frees a scaler. */
void grad_scaler_free(GradScaler *scaler);

TAPER_END_API

#ifndef __cplusplus
#define optim_sgd(parameters, ...)                                                                 \
    TAPER_CALL(optim_sgd(parameters, TAPER_OPTIONS(SgdOptions, __VA_ARGS__)))
#define optim_adamw(parameters, ...)                                                               \
    TAPER_CALL(optim_adamw(parameters, TAPER_OPTIONS(AdamwOptions, __VA_ARGS__)))
#define optim_add_param_group(optimizer, parameters, ...)                                          \
    TAPER_CALL(                                                                                    \
        optim_add_param_group(optimizer, parameters, TAPER_OPTIONS(GroupOptions, __VA_ARGS__)))
#define grad_scaler_new(...)                                                                       \
    TAPER_CALL(grad_scaler_new(TAPER_OPTIONS(GradScalerOptions, __VA_ARGS__)))
#define schedule_constant(optimizer, ...)                                                          \
    TAPER_CALL(schedule_constant(optimizer, TAPER_OPTIONS(ConstantOptions, __VA_ARGS__)))
#define schedule_cosine_annealing(optimizer, t_max, ...)                                           \
    TAPER_CALL(schedule_cosine_annealing(optimizer, t_max,                                         \
                                         TAPER_OPTIONS(CosineAnnealingOptions, __VA_ARGS__)))
#define schedule_one_cycle(optimizer, max_lr, total_steps, ...)                                    \
    TAPER_CALL(schedule_one_cycle(optimizer, max_lr, total_steps,                                  \
                                  TAPER_OPTIONS(OneCycleOptions, __VA_ARGS__)))
#endif

#endif
