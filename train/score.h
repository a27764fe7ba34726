/* Scores, and the log that keeps them on the device until they are wanted. */
#ifndef TAPER_TRAIN_SCORE_H
#define TAPER_TRAIN_SCORE_H

#include "train/util.h"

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

enum { SCORE_LOG_LENGTH = 1024 };

/* Each batch has a row of its own, so that a loss that is not finite can be traced to its step. */
typedef struct {
    Tensor *latest, *rows; /* A mean loss and a count of right answers, and rows of those. */
    int count;
    Score scores[SCORE_LOG_LENGTH];
} ScoreLog;

/* Declares a log that is freed when its block ends. */
#define SCORE_LOG(name) __attribute__((cleanup(score_log_free))) ScoreLog name = {0}

bool score_log_init(ScoreLog *log, Device device);
void score_log_free(ScoreLog *log);
/* Writes a batch's results, always to the same place, so that a graph may do it. */
bool score_log_write(ScoreLog *log, Tensor *loss, Tensor *correct);
/* Makes a row of what was last written. The log must not be full. */
bool score_log_add(ScoreLog *log, int64_t samples);
static inline bool score_log_is_full(const ScoreLog *log) { return log->count == SCORE_LOG_LENGTH; }
/* Waits for the device, moves the rows to `scores`, and returns their number; -1 on failure. */
int score_log_read(ScoreLog *log);

#endif
