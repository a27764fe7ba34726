/* What a schedule is. */
#ifndef TAPER_OPTIM_SCHEDULE_H
#define TAPER_OPTIM_SCHEDULE_H

#include "optim/optimizer.h"

struct Schedule {
    void (*apply)(const Schedule *self, Update *group, double base_lr);
    const char *kind; /* As checkpoints name it. */
    union {
        ConstantOptions constant;
        struct {
            CosineAnnealingOptions options;
            int64_t t_max;
        } cosine;
        struct {
            OneCycleOptions options;
            double max_lr;
            int64_t total_steps;
        } one_cycle;
    };
    Optimizer *optimizer;
    int64_t step;
    size_t groups;
    double *base_lrs; /* The groups' rates when the schedule was made. */
};

/* Gives the optimizer's groups the settings of the schedule's step. */
void schedule_apply(const Schedule *schedule);

#endif
