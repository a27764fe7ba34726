/* Llama (Touvron et al., 2023), with the names of transformers' LlamaForCausalLM. */
#include <math.h>

#include "models/zoo.h"

LlamaOptions taper_llama_options(void) { return (LlamaOptions){TAPER_DEFAULTS(LlamaOptions)}; }

/* How fast each pair of a head's elements turns with the position. Llama 3 stretches its context by
 * slowing the pairs that turn less than a few times within the original one. */
static Tensor *frequencies(const LlamaOptions *o, Device device) {
    Tensor *exponents = tensor_div(
        tensor_arange(0, o->head_dim, 2, .dtype = DTYPE_F32, .device = device), o->head_dim);
    Tensor *plain = tensor_reciprocal(tensor_pow(o->rope_theta, exponents));
    if (o->rope_factor == 1) return plain;
    if (o->rope_linear) return tensor_div(plain, o->rope_factor);
    Tensor *turns =
        tensor_mul(plain, (double)o->rope_original_max_position_embeddings / (2 * M_PI));
    Tensor *kept = tensor_div(tensor_sub(turns, o->rope_low_freq_factor),
                              o->rope_high_freq_factor - o->rope_low_freq_factor);
    return tensor_lerp(tensor_div(plain, o->rope_factor), plain, tensor_clamp(kept, 0, 1));
}

/* ---- A block: attention with rotary positions, and then a gated MLP ---- */

typedef struct {
    Module *attention_norm, *q, *k, *v, *o, *mlp_norm, *gate, *activation, *up, *down;
    LlamaOptions sizes;
} Block;

static TensorList block_call(Module *self, TensorList inputs) {
    const Block *b = module_state(self);
    Tensor *x = tensor_list_at(inputs, 0);
    Cache cache = {tensor_list_at(inputs, 1), tensor_list_at(inputs, 2)};

    Tensor *h = module_forward(b->attention_norm, x);
    if (!h) return (TensorList){0};
    Tensor *q = split_heads(module_forward(b->q, h), b->sizes.num_attention_heads);
    Tensor *k = split_heads(module_forward(b->k, h), b->sizes.num_key_value_heads);
    Tensor *v = split_heads(module_forward(b->v, h), b->sizes.num_key_value_heads);
    Tensor *speeds = frequencies(&b->sizes, tensor_device(h));
    q = tensor_rotary_embedding(q, .inv_freq = speeds, .offset = cache_length(cache));
    k = tensor_rotary_embedding(k, .inv_freq = speeds, .offset = cache_length(cache));
    Tensor *mixed =
        attend_causally(q, k, v, &cache, module_is_training(self) ? b->sizes.attention_dropout : 0);
    x = tensor_add(x, module_forward(b->o, merge_heads(mixed)));

    h = module_forward(b->mlp_norm, x);
    Tensor *gate = module_forward(b->activation, module_forward(b->gate, h));
    x = tensor_add(x, module_forward(b->down, tensor_mul(gate, module_forward(b->up, h))));
    return TENSORS(x, cache.keys, cache.values);
}

static Module *block(const LlamaOptions *o) {
    Module *self = module_new("LlamaDecoderLayer", NULL, sizeof(Block), .call = block_call);
    Block *b = module_state(self);
    if (!b) return NULL;
    int64_t width = o->hidden_size, inner = o->intermediate_size;
    int64_t queries = o->num_attention_heads * o->head_dim,
            keys = o->num_key_value_heads * o->head_dim;
    b->sizes = *o;
    b->q = module_add_at(self, nn_linear(width, queries, .bias = o->attention_bias),
                         "self_attn.q_proj");
    b->k =
        module_add_at(self, nn_linear(width, keys, .bias = o->attention_bias), "self_attn.k_proj");
    b->v =
        module_add_at(self, nn_linear(width, keys, .bias = o->attention_bias), "self_attn.v_proj");
    b->o = module_add_at(self, nn_linear(queries, width, .bias = o->attention_bias),
                         "self_attn.o_proj");
    b->gate = module_add_at(self, nn_linear(width, inner, .bias = o->mlp_bias), "mlp.gate_proj");
    b->up = module_add_at(self, nn_linear(width, inner, .bias = o->mlp_bias), "mlp.up_proj");
    b->down = module_add_at(self, nn_linear(inner, width, .bias = o->mlp_bias), "mlp.down_proj");
    b->activation = module_add_at(self, activation_named(o->hidden_act), "mlp.act_fn");
    b->attention_norm =
        module_add(self, "input_layernorm", nn_rms_norm(SHAPE(width), .eps = o->rms_norm_eps));
    b->mlp_norm = module_add(self, "post_attention_layernorm",
                             nn_rms_norm(SHAPE(width), .eps = o->rms_norm_eps));
    return self;
}

/* ---- The model ---- */

typedef struct {
    Module *tokens;
    Decoder decoder;
} Llama;

static TensorList llama_call(Module *self, TensorList inputs) {
    const Llama *m = module_state(self);
    if (decoder_position(&m->decoder, inputs) < 0) return (TensorList){0};
    return decoder_run(&m->decoder, module_forward(m->tokens, inputs.items[0]), inputs);
}

static void add_layers(Module *self, Llama *m, const LlamaOptions *o) {
    SKIP_INIT;
    Decoder *d = &m->decoder;
    m->tokens = module_add_at(self,
                              o->pad_token_id < 0 ? nn_embedding(o->vocab_size, o->hidden_size)
                                                  : nn_embedding(o->vocab_size, o->hidden_size,
                                                                 .padding_idx = o->pad_token_id),
                              "model.embed_tokens");
    for (int i = 0; i < o->num_hidden_layers; i++)
        if (!(d->blocks[d->layers++] = module_add_at(self, block(o), "model.layers.%d", i))) return;
    d->norm = module_add_at(self, nn_rms_norm(SHAPE(o->hidden_size), .eps = o->rms_norm_eps),
                            "model.norm");
    d->head = module_add(self, "lm_head", nn_linear(o->hidden_size, o->vocab_size, .bias = false));
    d->context = o->max_position_embeddings;
}

Module *(model_llama)(LlamaOptions o) {
    if (!check_options(__func__, &llama_architecture, &o)) return NULL;
    if (!o.num_key_value_heads) o.num_key_value_heads = o.num_attention_heads;
    if (!check_heads(__func__, o.num_attention_heads, o.num_key_value_heads) ||
        !check_heads(__func__, o.hidden_size, o.num_attention_heads))
        return NULL;
    if (!o.head_dim) o.head_dim = o.hidden_size / o.num_attention_heads;
    if (o.head_dim % 2)
        return FAIL(
            "model_llama: rotary positions need heads of an even size, but they have %" PRId64,
            o.head_dim);
    TENSOR_SCOPE;
    Module *self = module_new("LlamaForCausalLM", first_output, sizeof(Llama), .call = llama_call);
    Llama *m = module_state(self);
    if (!m) return NULL;
    add_layers(self, m, &o);
    bool is_whole =
        (!o.tie_word_embeddings ||
         module_set_parameter(self, "lm_head.weight", module_parameter(m->tokens, "weight"))) &&
        init_normally(self, o.initializer_range) && zero_padding(m->tokens, o.pad_token_id);
    return is_whole ? finish_model(self, &llama_architecture, &o) : (module_free(self), NULL);
}
