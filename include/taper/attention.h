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

TAPER_END_API

#ifndef __cplusplus
#define tensor_scaled_dot_product_attention(query, key, value, ...)                                \
    TAPER_CALL(tensor_scaled_dot_product_attention(query, key, value,                              \
                                                   TAPER_OPTIONS(AttentionOptions, __VA_ARGS__)))
#define tensor_rotary_embedding(x, ...)                                                            \
    TAPER_CALL(tensor_rotary_embedding(x, TAPER_OPTIONS(RotaryEmbeddingOptions, __VA_ARGS__)))
#endif

#endif
