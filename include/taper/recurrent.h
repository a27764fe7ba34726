/* Recurrent layers. */
#ifndef TAPER_RECURRENT_H
#define TAPER_RECURRENT_H

#include "module.h"
#include "options.h"

TAPER_BEGIN_API

/* ---- Layers over whole sequences ----
 *
 * The input is [T, B, input_size], with `.batch_first` [B, T, input_size], or one sequence
 * [T, input_size]. module_forward gives the last layer's output at each time, which is as wide as
 * `hidden_size` for each direction. module_call takes (x) or (x, h_0), and gives (output, h_n). A
 * state is [layers * directions, B, hidden_size], without B for one sequence, and is 0 if left out.
 *
 * The parameters are "weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0", the same with
 * "_reverse" if `.bidirectional`, and so on for each layer. `.dropout` acts between layers. */

typedef enum { RNN_TANH, RNN_RELU } RnnNonlinearity;

#define RnnOptions_FIELDS(FIELD)                                                                   \
    FIELD(int, num_layers, 1)                                                                      \
    FIELD(RnnNonlinearity, nonlinearity, RNN_TANH)                                                 \
    FIELD(bool, bias, true)                                                                        \
    FIELD(bool, batch_first, false)                                                                \
    FIELD(double, dropout, 0)                                                                      \
    FIELD(bool, bidirectional, false)
TAPER_DEFINE_OPTIONS(RnnOptions);
RnnOptions taper_rnn_options(void);

/* Elman's network: h = nonlinearity(W_ih x + b_ih + W_hh h + b_hh). */
Module *nn_rnn(int64_t input_size, int64_t hidden_size, RnnOptions options);

#define GatedRnnOptions_FIELDS(FIELD)                                                              \
    FIELD(int, num_layers, 1)                                                                      \
    FIELD(bool, bias, true)                                                                        \
    FIELD(bool, batch_first, false)                                                                \
    FIELD(double, dropout, 0)                                                                      \
    FIELD(bool, bidirectional, false)
TAPER_DEFINE_OPTIONS(GatedRnnOptions);
GatedRnnOptions taper_gated_rnn_options(void);

/* Long short-term memory, with the gates in the order input, forget, cell, output. module_call
 * takes (x) or (x, h_0, c_0), and gives (output, h_n, c_n). */
Module *nn_lstm(int64_t input_size, int64_t hidden_size, GatedRnnOptions options);
/* Gated recurrent units, with the gates in the order reset, update, new. */
Module *nn_gru(int64_t input_size, int64_t hidden_size, GatedRnnOptions options);

/* ---- Single steps ----
 *
 * The input is [B, input_size] and a state [B, hidden_size], or both without B. module_forward
 * gives h from a state of 0. module_call takes (x) or (x, h), and gives (h). The parameters are
 * "weight_ih", "weight_hh", "bias_ih" and "bias_hh". */

#define RnnCellOptions_FIELDS(FIELD)                                                               \
    FIELD(bool, bias, true)                                                                        \
    FIELD(RnnNonlinearity, nonlinearity, RNN_TANH)
TAPER_DEFINE_OPTIONS(RnnCellOptions);
RnnCellOptions taper_rnn_cell_options(void);

/* One step of nn_rnn. */
Module *nn_rnn_cell(int64_t input_size, int64_t hidden_size, RnnCellOptions options);

#define GatedCellOptions_FIELDS(FIELD) FIELD(bool, bias, true)
TAPER_DEFINE_OPTIONS(GatedCellOptions);
GatedCellOptions taper_gated_cell_options(void);

/* One step of nn_lstm. module_call takes (x) or (x, h, c), and gives (h, c). */
Module *nn_lstm_cell(int64_t input_size, int64_t hidden_size, GatedCellOptions options);
/* One step of nn_gru. */
Module *nn_gru_cell(int64_t input_size, int64_t hidden_size, GatedCellOptions options);

TAPER_END_API

#ifndef __cplusplus
#define nn_rnn(in, hidden, ...)                                                                    \
    TAPER_CALL(                                                                                    \
        nn_rnn(TAPER_INTEGER(in), TAPER_INTEGER(hidden), TAPER_OPTIONS(RnnOptions, __VA_ARGS__)))
#define nn_lstm(in, hidden, ...)                                                                   \
    TAPER_CALL(nn_lstm(TAPER_INTEGER(in), TAPER_INTEGER(hidden),                                   \
                       TAPER_OPTIONS(GatedRnnOptions, __VA_ARGS__)))
#define nn_gru(in, hidden, ...)                                                                    \
    TAPER_CALL(nn_gru(TAPER_INTEGER(in), TAPER_INTEGER(hidden),                                    \
                      TAPER_OPTIONS(GatedRnnOptions, __VA_ARGS__)))
#define nn_rnn_cell(in, hidden, ...)                                                               \
    TAPER_CALL(nn_rnn_cell(TAPER_INTEGER(in), TAPER_INTEGER(hidden),                               \
                           TAPER_OPTIONS(RnnCellOptions, __VA_ARGS__)))
#define nn_lstm_cell(in, hidden, ...)                                                              \
    TAPER_CALL(nn_lstm_cell(TAPER_INTEGER(in), TAPER_INTEGER(hidden),                              \
                            TAPER_OPTIONS(GatedCellOptions, __VA_ARGS__)))
#define nn_gru_cell(in, hidden, ...)                                                               \
    TAPER_CALL(nn_gru_cell(TAPER_INTEGER(in), TAPER_INTEGER(hidden),                               \
                           TAPER_OPTIONS(GatedCellOptions, __VA_ARGS__)))
#endif

#endif
