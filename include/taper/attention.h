/* Attention, and the layers of transformers. */
#ifndef TAPER_ATTENTION_H
#define TAPER_ATTENTION_H

#include "module.h"
#include "options.h"
#include "runtime.h"

TAPER_BEGIN_API

/* `.attn_mask` broadcasts to the scores, [..., H, L, S]. A bool one is true where a query may see a
 * key; a float one is added. With `.is_causal`, query i sees keys 0 to i, whatever L and S are, so
 * leave it off for one new query against a cache. The two may be combined. A `.scale` left out is
 * 1 / sqrt(E). With `.enable_gqa`, keys and values may have any number of heads that divides H. */
typedef struct {
    Tensor *attn_mask;
    double dropout_p;
    bool is_causal;
    double scale;
    bool enable_gqa;
    Generator *generator;
    char end;
} AttentionOptions;
#define AttentionOptions_DEFAULTS .attn_mask = TENSOR_NONE, .scale = __builtin_nan("")
AttentionOptions taper_attention_options(void);

/* softmax(query key^T scale) value, for a query [..., H, L, E], a key [..., H, S, E] and a value
 * [..., H, S, V], in memory that is linear in L and S. A query that sees no key gives zeros. A
 * result [B, H, L, V] lies in memory as [B, L, H, V], so that merging its heads is a view. */
Tensor *tensor_scaled_dot_product_attention(Tensor *query, Tensor *key, Tensor *value,
                                            AttentionOptions options);

/* Position t turns pair i by (`.offset` + t) * inv_freq[i]. Left out, `.inv_freq` [D / 2] is
 * theta^(-2i / D). Pair i is features i and i + D / 2 or, if `.interleaved`, 2i and 2i + 1. */
typedef struct {
    double theta;
    int64_t offset;
    bool interleaved;
    Tensor *inv_freq;
    char end;
} RotaryEmbeddingOptions;
#define RotaryEmbeddingOptions_DEFAULTS .theta = 10000, .inv_freq = TENSOR_NONE
RotaryEmbeddingOptions taper_rotary_embedding_options(void);

/* Rotary positions for x [..., T, D], by default as in Llama. The angles are float32, or float64
 * if x is. */
Tensor *tensor_rotary_embedding(Tensor *x, RotaryEmbeddingOptions options);

/* `.kdim` and `.vdim`, the features of keys and values, are `embed_dim` if left out. */
typedef struct {
    double dropout;
    bool bias, add_bias_kv, add_zero_attn;
    int64_t kdim, vdim;
    bool batch_first;
    char end;
} MultiheadAttentionOptions;
#define MultiheadAttentionOptions_DEFAULTS .bias = true, .kdim = -1, .vdim = -1
MultiheadAttentionOptions taper_multihead_attention_options(void);

/* Attention between projections, with the parameters "in_proj_weight" (for other `.kdim` or
 * `.vdim`, "q_proj_weight" and so on) and "in_proj_bias", and the child "out_proj". module_forward
 * is self-attention without weights. module_call takes a query, a key, a value and perhaps a
 * key_padding_mask and an attn_mask, and gives the output and the weights. */
Module *nn_multihead_attention(int64_t embed_dim, int64_t num_heads,
                               MultiheadAttentionOptions options);

/* `.key_padding_mask` is [N, S], and `.attn_mask` [L, S] or [N * heads, L, S]. A float mask is
 * added; a bool one is true where a query may NOT see a key. `.is_causal` needs no mask. Only
 * without `.need_weights` is attention fused. */
typedef struct {
    Tensor *key_padding_mask;
    bool need_weights;
    Tensor *attn_mask;
    bool average_attn_weights, is_causal;
    char end;
} AttentionForwardOptions;
#define AttentionForwardOptions_DEFAULTS                                                           \
    .key_padding_mask = TENSOR_NONE, .need_weights = true, .attn_mask = TENSOR_NONE,               \
    .average_attn_weights = true
AttentionForwardOptions taper_attention_forward_options(void);

/* The weights are [N, L, S], [N, heads, L, S] if not averaged, or TENSOR_NONE if not needed. Both
 * are NULL on failure. */
typedef struct {
    Tensor *output, *weights;
} AttentionResult;

/* Runs an nn_multihead_attention on a query [L, N, E], a key and a value [S, N, ...]. With
 * `.batch_first`, N comes first; it may also be left out everywhere. */
AttentionResult nn_multihead_attention_forward(Module *self, Tensor *query, Tensor *key,
                                               Tensor *value, AttentionForwardOptions options);

/* `.activation` is "relu" or "gelu". */
typedef struct {
    int64_t dim_feedforward;
    double dropout;
    const char *activation;
    double layer_norm_eps;
    bool batch_first, norm_first, bias;
    char end;
} TransformerEncoderLayerOptions;
#define TransformerEncoderLayerOptions_DEFAULTS                                                    \
    .dim_feedforward = 2048, .dropout = 0.1, .activation = "relu", .layer_norm_eps = 1e-5,         \
    .bias = true
TransformerEncoderLayerOptions taper_transformer_encoder_layer_options(void);

/* Self-attention and a feed-forward network, each with a residual and a layer norm. module_call
 * takes the input and perhaps a src_mask and a src_key_padding_mask. */
Module *nn_transformer_encoder_layer(int64_t d_model, int64_t nhead,
                                     TransformerEncoderLayerOptions options);

/* These are nn_multihead_attention_forward's `.attn_mask`, `.key_padding_mask` and `.is_causal`. */
typedef struct {
    Tensor *src_mask, *src_key_padding_mask;
    bool is_causal;
    char end;
} EncoderForwardOptions;
#define EncoderForwardOptions_DEFAULTS .src_mask = TENSOR_NONE, .src_key_padding_mask = TENSOR_NONE
EncoderForwardOptions taper_encoder_forward_options(void);

/* Runs an nn_transformer_encoder_layer with masks. */
Tensor *nn_transformer_encoder_layer_forward(Module *self, Tensor *src,
                                             EncoderForwardOptions options);

TAPER_END_API

#ifndef __cplusplus
#define tensor_scaled_dot_product_attention(query, key, value, ...)                                \
    TAPER_CALL(tensor_scaled_dot_product_attention(query, key, value,                              \
                                                   TAPER_OPTIONS(AttentionOptions, __VA_ARGS__)))
#define tensor_rotary_embedding(x, ...)                                                            \
    TAPER_CALL(tensor_rotary_embedding(x, TAPER_OPTIONS(RotaryEmbeddingOptions, __VA_ARGS__)))
#define nn_multihead_attention(embed_dim, num_heads, ...)                                          \
    TAPER_CALL(nn_multihead_attention(embed_dim, num_heads,                                        \
                                      TAPER_OPTIONS(MultiheadAttentionOptions, __VA_ARGS__)))
#define nn_multihead_attention_forward(self, query, key, value, ...)                               \
    TAPER_CALL(nn_multihead_attention_forward(                                                     \
        self, query, key, value, TAPER_OPTIONS(AttentionForwardOptions, __VA_ARGS__)))
#define nn_transformer_encoder_layer(d_model, nhead, ...)                                          \
    TAPER_CALL(nn_transformer_encoder_layer(                                                       \
        d_model, nhead, TAPER_OPTIONS(TransformerEncoderLayerOptions, __VA_ARGS__)))
#define nn_transformer_encoder_layer_forward(self, src, ...)                                       \
    TAPER_CALL(nn_transformer_encoder_layer_forward(                                               \
        self, src, TAPER_OPTIONS(EncoderForwardOptions, __VA_ARGS__)))
#endif

#endif
