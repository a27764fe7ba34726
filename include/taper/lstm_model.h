/* The LSTM language model. */
#ifndef TAPER_LSTM_MODEL_H
#define TAPER_LSTM_MODEL_H

#include "module.h"

TAPER_BEGIN_API

/* `.dropout` acts between the LSTM's layers. */
typedef struct {
    int64_t embedding_dim, hidden_size;
    int num_layers;
    double dropout;
    char end;
} LstmModelOptions;
#define LstmModelOptions_DEFAULTS .embedding_dim = 256, .hidden_size = 256, .num_layers = 2
LstmModelOptions taper_lstm_model_options(void);

/* A language model of an embedding "tokens", an LSTM "lstm" and a linear "head". module_forward
 * maps ids [B, T] to logits [B, T, vocab_size]. module_call takes (ids) or (ids, h, c), and gives
 * (logits, h, c), with states [num_layers, B, hidden_size]. One sequence needs no B. */
Module *model_lstm(int64_t vocab_size, LstmModelOptions options);

TAPER_END_API

#ifndef __cplusplus
#define model_lstm(vocab_size, ...)                                                                \
    TAPER_CALL(model_lstm(vocab_size, TAPER_OPTIONS(LstmModelOptions, __VA_ARGS__)))
#endif

#endif
