/* What a config describes: a model, its data, and how it is scored. */
#ifndef TAPER_TRAIN_TASK_H
#define TAPER_TRAIN_TASK_H

#include "train/config.h"

typedef struct {
    Device device;
    Module *model;
    bool flattens; /* The model takes each sample as a vector. */
    DataLoader *train, *val;
    int64_t train_samples, val_samples;
} Task;

/* Sums over some samples. */
typedef struct {
    double loss;
    int64_t correct, samples;
} Score;

static inline double score_loss(Score score) { return score.loss / (double)score.samples; }
static inline double score_accuracy(Score score) {
    return (double)score.correct / (double)score.samples;
}
static inline Score score_add(Score a, Score b) {
    return (Score){a.loss + b.loss, a.correct + b.correct, a.samples + b.samples};
}

/* Declares an empty task that is freed when its block ends. */
#define TASK(name) __attribute__((cleanup(task_free))) Task name = {0}

/* Loads the data and builds a new model, from the config's seed. What follows from the data or the
 * machine is written back to the config. Without `trains`, there is no training set. */
bool task_init(Task *task, Config *config, bool trains);
void task_free(Task *task);

/* The mean loss on a batch, which is also scored. */
Tensor *task_loss(const Task *task, const Batch *batch, Score *score);
/* Scores the validation set. Leaves the model in evaluation mode. */
bool task_validate(const Task *task, Score *score);

#endif
