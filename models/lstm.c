/* An LSTM language model. */
#include <taper/taper.h>

LstmModelOptions taper_lstm_model_options(void) {
    return (LstmModelOptions){TAPER_DEFAULTS(LstmModelOptions)};
}

typedef struct {
    Module *tokens, *lstm, *head;
} LstmModel;

static Tensor *lstm_forward(Module *self, Tensor *ids) {
    const LstmModel *m = module_state(self);
    return module_forward(m->head, module_forward(m->lstm, module_forward(m->tokens, ids)));
}

static TensorList lstm_call(Module *self, TensorList inputs) {
    const LstmModel *m = module_state(self);
    if (inputs.count != 1 && inputs.count != 3) {
        taper_set_error("model_lstm: expected (ids) or (ids, h, c), but got %d inputs",
                        inputs.count);
        return (TensorList){0};
    }
    Tensor *x = module_forward(m->tokens, inputs.items[0]);
    TensorList out = module_call(
        m->lstm, inputs.count == 1 ? TENSORS(x) : TENSORS(x, inputs.items[1], inputs.items[2]));
    if (!out.items) return out;
    return TENSORS(module_forward(m->head, out.items[0]), out.items[1], out.items[2]);
}

Module *(model_lstm)(int64_t vocab_size, LstmModelOptions options) {
    Module *self = module_new("CharLSTM", lstm_forward, sizeof(LstmModel), .call = lstm_call);
    if (!self) return NULL;
    LstmModel *m = module_state(self);
    m->tokens = module_add(self, "tokens", nn_embedding(vocab_size, options.embedding_dim));
    if (m->tokens)
        m->lstm = module_add(self, "lstm",
                             nn_lstm(options.embedding_dim, options.hidden_size,
                                     .num_layers = options.num_layers, .batch_first = true,
                                     .dropout = options.dropout));
    if (m->lstm) m->head = module_add(self, "head", nn_linear(options.hidden_size, vocab_size));
    return m->head ? self : (module_free(self), NULL);
}
