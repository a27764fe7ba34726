/* Learning-rate schedules. Beyond the step and the groups' rates, none carries any state. */
#include "optim/schedule.h"

#include <inttypes.h>

#include "engine/error.h"

DEFINE_DEFAULTS(ConstantOptions, taper_constant_options)
DEFINE_DEFAULTS(CosineAnnealingOptions, taper_cosine_annealing_options)
DEFINE_DEFAULTS(OneCycleOptions, taper_one_cycle_options)

void schedule_apply(const Schedule *schedule) {
    for (size_t i = 0; i < schedule->groups; i++)
        schedule->apply(schedule, &schedule->optimizer->groups.items[i], schedule->base_lrs[i]);
}

static Schedule *schedule_new(Optimizer *optimizer, Schedule kind) {
    size_t groups = optimizer->groups.count;
    Schedule *schedule = memory_allocate(sizeof *schedule + groups * sizeof(double));
    if (!schedule) return NULL;
    *schedule = kind;
    schedule->optimizer = optimizer;
    schedule->groups = groups;
    schedule->base_lrs = (double *)(schedule + 1);
    for (size_t i = 0; i < groups; i++) schedule->base_lrs[i] = optimizer->groups.items[i].lr;
    references_add(&optimizer->references);
    schedule_apply(schedule);
    return schedule;
}

bool schedule_step(Schedule *schedule) {
    if (!PRESENT(schedule)) return false;
    schedule->step++;
    schedule_apply(schedule);
    return true;
}

void schedule_free(Schedule *schedule) {
    if (schedule) optim_free(schedule->optimizer);
    free(schedule);
}

/* ---- Constant ---- */

static void apply_constant(const Schedule *self, Update *group, double base_lr) {
    const ConstantOptions *o = &self->constant;
    /* The rate changes twice. In between, one that the user set stays. */
    if (self->step == 0 && o->total_iters > 0) group->lr = base_lr * o->factor;
    else if (self->step > 0 && self->step == o->total_iters)
        group->lr =
            group->lr == base_lr * o->factor || o->factor == 0 ? base_lr : group->lr / o->factor;
}

Schedule *(schedule_constant)(Optimizer *optimizer, ConstantOptions options) {
    if (!PRESENT(optimizer) || !check_setting(__func__, ".factor", options.factor, 1)) return NULL;
    return schedule_new(optimizer, (Schedule){apply_constant, "constant", .constant = options});
}

/* ---- Cosine annealing ---- */

/* 2 at step 0, and 0 at step t_max. */
static double cosine_height(int64_t step, int64_t t_max) {
    return 1 + cos(M_PI * (double)step / (double)t_max);
}

/* Each rate follows from the one before, so that one that the user set is annealed in its turn. */
static void apply_cosine(const Schedule *self, Update *group, double base_lr) {
    if (self->step == 0) return;
    int64_t t_max = self->cosine.t_max;
    double lowest = self->cosine.options.eta_min, before = cosine_height(self->step - 1, t_max),
           height = cosine_height(self->step, t_max);
    if (before == 0) group->lr += (base_lr - lowest) * height / 2;
    else group->lr = lowest + (group->lr - lowest) * (height / before);
}

Schedule *(schedule_cosine_annealing)(Optimizer *optimizer, int64_t t_max,
                                      CosineAnnealingOptions options) {
    if (!PRESENT(optimizer) || !check_setting(__func__, ".eta_min", options.eta_min, INFINITY))
        return NULL;
    if (t_max < 1) return FAIL("t_max must be positive, but is %" PRId64, t_max);
    return schedule_new(optimizer,
                        (Schedule){apply_cosine, "cosine_annealing", .cosine = {options, t_max}});
}

/* ---- One cycle ---- */

/* Half a cosine, as `progress` goes from 0 to 1. */
static double anneal(double from, double to, double progress) {
    return to + (from - to) * (1 + cos(M_PI * progress)) / 2;
}

static void apply_one_cycle(const Schedule *self, Update *group, double base_lr) {
    (void)base_lr;
    const OneCycleOptions *o = &self->one_cycle.options;
    double last = (double)self->one_cycle.total_steps - 1, step = fmin((double)self->step, last);
    double peak = o->pct_start * (double)self->one_cycle.total_steps - 1;
    bool is_rising = step <= peak;
    /* 0 at both ends of the cycle, and 1 at its peak. */
    double height = step == peak ? 1 : is_rising ? step / peak : (last - step) / (last - peak);

    double first_lr = self->one_cycle.max_lr / o->div_factor;
    group->lr = anneal(is_rising ? first_lr : first_lr / o->final_div_factor,
                       self->one_cycle.max_lr, height);
    if (o->cycle_momentum) group->momentum = anneal(o->max_momentum, o->base_momentum, height);
}

Schedule *(schedule_one_cycle)(Optimizer *optimizer, double max_lr, int64_t total_steps,
                               OneCycleOptions options) {
    if (!PRESENT(optimizer) || !check_setting(__func__, "max_lr", max_lr, INFINITY) ||
        !check_setting(__func__, ".pct_start", options.pct_start, 1) ||
        !check_setting(__func__, ".base_momentum", options.base_momentum, BELOW_ONE) ||
        !check_setting(__func__, ".max_momentum", options.max_momentum, BELOW_ONE))
        return NULL;
    if (total_steps < 1) return FAIL("total_steps must be positive, but is %" PRId64, total_steps);
    if (!(options.div_factor > 0 && options.final_div_factor > 0))
        return FAIL(".div_factor and .final_div_factor must be positive, but are %g and %g",
                    options.div_factor, options.final_div_factor);
    return schedule_new(optimizer, (Schedule){apply_one_cycle, "one_cycle",
                                              .one_cycle = {options, max_lr, total_steps}});
}
