/* What a config describes: a model, its data, and how it is scored. */
#ifndef TAPER_TRAIN_TASK_H
#define TAPER_TRAIN_TASK_H

#include "train/config.h"
#include "train/score.h"

typedef struct {
    Device device;
    DType autocast;
    Module *model;
    bool flattens; /* The model takes each sample as a vector. */
    DataLoader *train, *val;
    int64_t train_samples, val_samples;
} Task;

/* Declares an empty task that is freed when its block ends. */
#define TASK(name) __attribute__((cleanup(task_free))) Task name = {0}

/* Loads the data and builds a new model, from the config's seed. What follows from the data or the
 * machine is written back to the config. Without `trains`, there is no training set. */
bool task_init(Task *task, Config *config, bool trains);
void task_free(Task *task);

/* The mean loss on a batch, whose results are also written to the log. */
Tensor *task_loss(const Task *task, Tensor *inputs, Tensor *targets, ScoreLog *log);
/* Scores the validation set. Leaves the model in evaluation mode. */
bool task_validate(const Task *task, Score *score);

#endif
