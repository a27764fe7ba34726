/* The run folder. */
#ifndef TAPER_TRAIN_RUN_H
#define TAPER_TRAIN_RUN_H

#include "train/task.h"

#define CONFIG_FILE "config.yaml"
#define METRICS_FILE "metrics.jsonl"
#define WEIGHTS_FILE "model.safetensors"

typedef struct {
    char *folder;
    FILE *metrics;
} Run;

/* Declares a run that is closed when its block ends. */
#define RUN(name) __attribute__((cleanup(run_close))) Run name = {0}

/* Whether a run may be written to `folder`: it is new or empty. */
bool run_check_folder(const char *folder);
/* Takes the folder train.out, or else a fresh one named after `source`, the config's file or
 * recipe, and writes the config there. */
bool run_create(Run *run, const Config *config, const char *source);
void run_close(Run *run);

/* Adds a line to the metrics. `lr` is NaN for none. */
bool run_log(const Run *run, int64_t step, int64_t epoch, const char *split, Score score,
             double lr);
bool run_save_weights(const Run *run, Module *model);

#endif
