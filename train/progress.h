/* Progress on standard error: a live bar on a terminal, and plain lines anywhere else. */
#ifndef TAPER_TRAIN_PROGRESS_H
#define TAPER_TRAIN_PROGRESS_H

#include "train/task.h"

typedef struct {
    int64_t steps, epochs;
    bool is_live, is_unicode, is_drawn;
    double started, last_shown;
    int64_t samples;
    double loss; /* Smoothed over recent steps. */
} Progress;

Progress progress_start(int64_t steps, int64_t epochs);
/* Notes a finished step. */
void progress_note(Progress *progress, int64_t step, Score score);
/* Whether it is time for progress_show. */
bool progress_is_due(const Progress *progress);
void progress_show(Progress *progress, int64_t step, int64_t epoch);
/* Prints a line that stays. */
void progress_validated(Progress *progress, int64_t step, int64_t epoch, Score train, Score val);
/* Takes the bar away, so that other text can follow. */
void progress_clear(Progress *progress);

#endif
