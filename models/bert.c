/* BERT (Devlin et al., 2019), with the names of transformers' BertModel and its heads. */
#include "models/zoo.h"

BertOptions taper_bert_options(void) { return (BertOptions){TAPER_DEFAULTS(BertOptions)}; }

static Module *norm(const BertOptions *o) {
    return nn_layer_norm(SHAPE(o->hidden_size), .eps = o->layer_norm_eps);
}

/* ---- A layer: attention and then an MLP, each added to x and normalised after ---- */

typedef struct {
    Module *attention, *attention_out, *attention_norm, *up, *activation, *down, *mlp_norm,
        *dropout;
} Layer;

/* (x, mask) */
static TensorList layer_call(Module *self, TensorList inputs) {
    const Layer *l = module_state(self);
    Tensor *x = tensor_list_at(inputs, 0);
    Tensor *mixed =
        module_forward(l->attention_out, tensor_list_at(module_call(l->attention, inputs), 0));
    x = module_forward(l->attention_norm, tensor_add(x, module_forward(l->dropout, mixed)));
    Tensor *fed = module_forward(l->down, module_forward(l->activation, module_forward(l->up, x)));
    return TENSORS(module_forward(l->mlp_norm, tensor_add(x, module_forward(l->dropout, fed))));
}

static Module *layer(const BertOptions *o) {
    Module *self = module_new("BertLayer", NULL, sizeof(Layer), .call = layer_call);
    Layer *l = module_state(self);
    if (!l) return NULL;
    int64_t width = o->hidden_size;
    l->attention = module_add_at(
        self, self_attention(width, o->num_attention_heads, true, o->attention_probs_dropout_prob),
        "attention.self");
    l->attention_out = module_add_at(self, nn_linear(width, width), "attention.output.dense");
    l->attention_norm = module_add_at(self, norm(o), "attention.output.LayerNorm");
    l->up = module_add_at(self, nn_linear(width, o->intermediate_size), "intermediate.dense");
    l->activation = module_add_at(self, activation_named(o->hidden_act), "intermediate.activation");
    l->down = module_add_at(self, nn_linear(o->intermediate_size, width), "output.dense");
    l->mlp_norm = module_add_at(self, norm(o), "output.LayerNorm");
    l->dropout = module_add_at(self, nn_dropout(o->hidden_dropout_prob), "output.dropout");
    return self;
}

/* ---- The encoder ---- */

typedef struct {
    Module *words, *positions, *types, *norm, *dropout, *pooler; /* There may be no pooler. */
    int64_t context, pad_token_id, layer_count;
    Module *layers[MAX_LAYERS];
} Encoder;

static Tensor *optional(TensorList inputs, int position) {
    return position < inputs.count ? inputs.items[position] : TENSOR_NONE;
}

/* True from each row's first token that is not padding to its last. */
static Tensor *within_text(Tensor *ids, int64_t pad_id) {
    Tensor *is_token = tensor_long(tensor_ne(ids, pad_id));
    Tensor *so_far = tensor_cumsum(is_token, 1); /* [B, T] */
    Tensor *in_all = tensor_sum(is_token, .dim = 1, .keepdim = true);
    return tensor_logical_and(tensor_gt(so_far, 0),
                              tensor_lt(tensor_sub(so_far, is_token), in_all));
}

/* (ids, attention_mask, token_type_ids) to each token's state and, with a pooler, the whole text's.
 */
static TensorList encoder_call(Module *self, TensorList inputs) {
    const Encoder *e = module_state(self);
    Shape first = tensor_shape(tensor_list_at(inputs, 0));
    if (first.ndim < 0) return (TensorList){0};
    if (inputs.count == 1 && first.ndim == 3 && first.size[1] == 3)
        inputs = tensor_unbind(inputs.items[0], 1);
    Tensor *ids = tensor_list_at(inputs, 0), *mask = optional(inputs, 1),
           *types = optional(inputs, 2);
    Shape shape = tensor_shape(ids);
    if (shape.ndim < 0) return (TensorList){0};
    if (shape.ndim != 2 || shape.size[1] > e->context)
        return FAIL_LIST("this BERT takes ids [batch, length] with a length of at most %" PRId64
                         ", but got %s",
                         e->context, shape_repr(shape));
    if (inputs.count > 3)
        return FAIL_LIST("BERT takes ids, a mask and token types, but got %d inputs", inputs.count);
    if (mask && mask != TENSOR_NONE && !shape_equal(tensor_shape(mask), shape))
        return FAIL_LIST("BERT's ids are %s, but its mask is %s", shape_repr(shape),
                         shape_repr(tensor_shape(mask)));
    mask = mask == TENSOR_NONE ? within_text(ids, e->pad_token_id) : tensor_bool(mask);
    mask = tensor_reshape(mask, SHAPE(shape.size[0], 1, 1, shape.size[1]));
    if (types == TENSOR_NONE) types = tensor_new_zeros(ids, SHAPE(1));

    Tensor *positions = tensor_arange(0, shape.size[1], 1, .device = tensor_device(ids));
    Tensor *x = tensor_add(module_forward(e->words, ids), module_forward(e->types, types));
    x = module_forward(e->norm, tensor_add(x, module_forward(e->positions, positions)));
    x = module_forward(e->dropout, x);
    for (int i = 0; i < e->layer_count; i++)
        x = tensor_list_at(module_call(e->layers[i], TENSORS(x, mask)), 0);
    return e->pooler ? TENSORS(x, tensor_tanh(module_forward(e->pooler, tensor_select(x, 1, 0))))
                     : TENSORS(x);
}

static Module *encoder(const BertOptions *o) {
    SKIP_INIT;
    Module *self = module_new("BertModel", first_output, sizeof(Encoder), .call = encoder_call);
    Encoder *e = module_state(self);
    if (!e) return NULL;
    int64_t width = o->hidden_size;
    e->context = o->max_position_embeddings, e->pad_token_id = o->pad_token_id;
    e->words =
        module_add_at(self, nn_embedding(o->vocab_size, width, .padding_idx = o->pad_token_id),
                      "embeddings.word_embeddings");
    e->positions =
        module_add_at(self, nn_embedding(e->context, width), "embeddings.position_embeddings");
    e->types = module_add_at(self, nn_embedding(o->type_vocab_size, width),
                             "embeddings.token_type_embeddings");
    e->norm = module_add_at(self, norm(o), "embeddings.LayerNorm");
    e->dropout = module_add_at(self, nn_dropout(o->hidden_dropout_prob), "embeddings.dropout");
    for (int i = 0; i < o->num_hidden_layers; i++)
        if (!(e->layers[e->layer_count++] = module_add_at(self, layer(o), "encoder.layer.%d", i)))
            return self;
    if (o->head == BERT_ENCODER || o->head == BERT_SEQUENCE_CLASSIFICATION)
        e->pooler = module_add_at(self, nn_linear(width, width), "pooler.dense");
    return self;
}

/* ---- The encoder with a head: a few layers on its last result ---- */

typedef struct {
    Module *encoder, *head[4];
} Bert;

static TensorList bert_call(Module *self, TensorList inputs) {
    const Bert *m = module_state(self);
    Tensor *x = tensor_list_at(module_call(m->encoder, inputs), -1);
    for (int i = 0; i < TAPER_LENGTH(m->head) && m->head[i]; i++) x = module_forward(m->head[i], x);
    return TENSORS(x);
}

static bool add_word_predictor(Module *self, Bert *m, const BertOptions *o) {
    Module *head =
        module_add_at(self, module_new("BertLMPredictionHead", NULL, 0), "cls.predictions");
    m->head[0] = module_add_at(head, nn_linear(o->hidden_size, o->hidden_size), "transform.dense");
    m->head[1] = module_add_at(head, activation_named(o->hidden_act), "transform.activation");
    m->head[2] = module_add_at(head, norm(o), "transform.LayerNorm");
    m->head[3] = module_add(head, "decoder", nn_linear(o->hidden_size, o->vocab_size));
    return module_add_parameter(head, "bias", module_parameter(head, "decoder.bias")) &&
           (!o->tie_word_embeddings ||
            module_set_parameter(
                head, "decoder.weight",
                module_parameter(m->encoder, "embeddings.word_embeddings.weight")));
}

static Module *with_head(const BertOptions *o) {
    SKIP_INIT;
    const char *name = o->head == BERT_MASKED_LM                 ? "BertForMaskedLM"
                       : o->head == BERT_SEQUENCE_CLASSIFICATION ? "BertForSequenceClassification"
                                                                 : "BertForTokenClassification";
    Module *self = module_new(name, first_output, sizeof(Bert), .call = bert_call);
    Bert *m = module_state(self);
    if (!m) return NULL;
    m->encoder = module_add(self, "bert", encoder(o));
    if (o->head == BERT_MASKED_LM)
        return add_word_predictor(self, m, o) ? self : (module_free(self), NULL);
    m->head[0] = module_add(
        self, "dropout",
        nn_dropout(o->classifier_dropout < 0 ? o->hidden_dropout_prob : o->classifier_dropout));
    m->head[1] = module_add(self, "classifier", nn_linear(o->hidden_size, o->num_classes));
    return self;
}

Module *(model_bert)(BertOptions o) {
    if (!check_options(__func__, &bert_architecture, &o) ||
        !check_heads(__func__, o.hidden_size, o.num_attention_heads))
        return NULL;
    if ((unsigned)o.head > BERT_ENCODER) return FAIL("model_bert: %d is not a head", (int)o.head);
    if (o.head == BERT_AUTO) o.head = o.num_classes ? BERT_SEQUENCE_CLASSIFICATION : BERT_MASKED_LM;
    if ((o.head == BERT_SEQUENCE_CLASSIFICATION || o.head == BERT_TOKEN_CLASSIFICATION) !=
        (o.num_classes > 0))
        return FAIL("model_bert: a classifier needs .num_classes, and no other head takes it");
    TENSOR_SCOPE;
    Module *self = o.head == BERT_ENCODER ? encoder(&o) : with_head(&o);
    const char *words =
        o.head == BERT_ENCODER ? "embeddings.word_embeddings" : "bert.embeddings.word_embeddings";
    bool is_whole = init_normally(self, o.initializer_range) &&
                    zero_padding(module_get_submodule(self, words), o.pad_token_id);
    return is_whole ? finish_model(self, &bert_architecture, &o) : (module_free(self), NULL);
}
