/* The training loop. */
#ifndef TAPER_TRAIN_LOOP_H
#define TAPER_TRAIN_LOOP_H

#include "train/run.h"

typedef struct {
    int64_t steps; /* Taken. */
    Score val;     /* The latest. */
    int signal;    /* That stopped it early, or 0. */
} Outcome;

/* Trains the task's model as the config says, logging to the run and saving weights there. SIGINT
 * and SIGTERM save the weights and stop it, which is not a failure. */
bool train_model(const Config *config, const Task *task, const Run *run, Outcome *outcome);

#endif
