/* One step of training, in any precision and on any device. It never waits for the device. */
#ifndef TAPER_TRAIN_STEP_H
#define TAPER_TRAIN_STEP_H

#include "train/util.h"

/* Returns the loss on a batch. A GPU may replay its work without calling it, so all that it has to
 * say it must write into tensors that outlive the stepper. */
typedef Tensor *(*Objective)(void *user, Tensor *inputs, Tensor *targets);

/* On a GPU, forward and backward become a graph for batches shaped like the first. */
typedef struct {
    DeviceGraph *graph;
    int warm_ups;
    Tensor *inputs, *targets; /* Where the graph reads its batch. */
    Tensor **grads;           /* Where it leaves each parameter's gradient. */
    int grad_count;
} Replay;

typedef struct {
    /* To be filled in. These are borrowed. */
    Module *model;
    Optimizer *optimizer;
    DType autocast;
    Objective objective;
    void *user;

    GradScaler *scaler;
    bool uses_graph;
    Replay replay;
} Stepper;

bool stepper_start(Stepper *stepper, Device device);
/* Forward, backward and the optimizer's step. */
bool stepper_step(Stepper *stepper, Tensor *inputs, Tensor *targets);
void stepper_free(Stepper *stepper);

#endif
