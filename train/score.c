#include "train/score.h"

enum { LOSS, CORRECT, COLUMNS };

bool score_log_init(ScoreLog *log, Device device) {
    TENSOR_SCOPE;
    return tensor_assign(&log->latest,
                         tensor_empty(SHAPE(COLUMNS), .dtype = DTYPE_F64, .device = device)) &&
           tensor_assign(&log->rows,
                         tensor_new_empty(log->latest, SHAPE(SCORE_LOG_LENGTH, COLUMNS)));
}

void score_log_free(ScoreLog *log) {
    tensor_release(log->latest);
    tensor_release(log->rows);
}

bool score_log_write(ScoreLog *log, Tensor *loss, Tensor *correct) {
    TENSOR_SCOPE;
    NO_GRAD;
    return tensor_copy_(tensor_select(log->latest, 0, LOSS), loss) &&
           tensor_copy_(tensor_select(log->latest, 0, CORRECT), correct);
}

bool score_log_add(ScoreLog *log, int64_t samples) {
    TENSOR_SCOPE;
    if (!tensor_copy_(tensor_select(log->rows, 0, log->count), log->latest)) return false;
    log->scores[log->count++].samples = samples;
    return true;
}

int score_log_read(ScoreLog *log) {
    int count = log->count;
    if (count == 0) return 0;
    TENSOR_SCOPE;
    const double(*rows)[COLUMNS] = tensor_data(tensor_cpu(tensor_narrow(log->rows, 0, 0, count)));
    if (!rows) return -1;
    for (int i = 0; i < count; i++) {
        Score *score = &log->scores[i];
        score->loss = rows[i][LOSS] * (double)score->samples;
        score->correct = (int64_t)rows[i][CORRECT];
    }
    log->count = 0;
    return count;
}
