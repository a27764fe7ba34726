/* The model zoo. Options have the names and defaults of the published configurations, and
 * docs/models.md is the guide. */
#ifndef TAPER_MODELS_H
#define TAPER_MODELS_H

#include "module.h"

TAPER_BEGIN_API

/* ---- Classifiers ---- */

/* `.hidden` lists the widths of the hidden layers. */
typedef struct {
    Shape hidden;
    char end;
} MlpOptions;
#define MlpOptions_DEFAULTS .hidden = {2, {512, 512}}
MlpOptions taper_mlp_options(void);

/* A sequence of linear layers with ReLU between them, for inputs [..., in_features]. */
Module *model_mlp(int64_t in_features, int64_t out_features, MlpOptions options);

typedef struct {
    double dropout;
    char end;
} CnnOptions;
#define CnnOptions_DEFAULTS .dropout = 0.25
CnnOptions taper_cnn_options(void);

/* A small classifier of images of the shape [channels, height, width]: two 3x3 convolutions of 32
 * and 64 channels, each with ReLU and 2x2 pooling, then a hidden layer of 128 with dropout. */
Module *model_cnn(Shape image, int64_t num_classes, CnnOptions options);

/* `.width` is the first stage's. `.small_images` starts with a 3x3 convolution and no pooling, for
 * images such as CIFAR's. With `.zero_init_residual`, each block starts as the identity. */
typedef struct {
    int64_t num_classes, in_channels, depth, width;
    bool small_images, zero_init_residual;
    char end;
} ResnetOptions;
#define ResnetOptions_DEFAULTS .num_classes = 1000, .in_channels = 3, .depth = 18, .width = 64
ResnetOptions taper_resnet_options(void);

/* A ResNet of `.depth` 18, 34 or 50, for images [batch, channels, height, width]. */
Module *model_resnet(ResnetOptions options);
/* model_resnet of depth 18, whatever `.depth` says. */
Module *model_resnet18(ResnetOptions options);
/* The same of depth 34. */
Module *model_resnet34(ResnetOptions options);
/* The same of depth 50. */
Module *model_resnet50(ResnetOptions options);

typedef struct {
    int64_t num_classes, image_size, patch_size, num_channels;
    int64_t hidden_size, num_hidden_layers, num_attention_heads, intermediate_size;
    const char *hidden_act;
    double hidden_dropout_prob, attention_probs_dropout_prob, layer_norm_eps, initializer_range;
    bool qkv_bias;
    char end;
} VitOptions;
#define VitOptions_DEFAULTS                                                                        \
    .num_classes = 1000, .image_size = 224, .patch_size = 16, .num_channels = 3,                   \
    .hidden_size = 768, .num_hidden_layers = 12, .num_attention_heads = 12,                        \
    .intermediate_size = 3072, .hidden_act = "gelu", .layer_norm_eps = 1e-12,                      \
    .initializer_range = 0.02, .qkv_bias = true
VitOptions taper_vit_options(void);

/* A vision transformer, for images [batch, channels, image_size, image_size]. */
Module *model_vit(VitOptions options);

/* ---- Language models ----
 *
 * module_forward maps ids [batch, length] to the next token's logits [batch, length, vocabulary].
 * module_call maps (ids) or (ids, state...) to (logits, state...), so that the next call goes on
 * where this one ended. A transformer's state is its KV cache: each layer's keys and values. */

/* `.dropout` acts between the LSTM's layers. */
typedef struct {
    int64_t embedding_dim, hidden_size;
    int num_layers;
    double dropout;
    char end;
} LstmModelOptions;
#define LstmModelOptions_DEFAULTS .embedding_dim = 256, .hidden_size = 256, .num_layers = 2
LstmModelOptions taper_lstm_model_options(void);

/* An embedding "tokens", an LSTM "lstm" and a linear "head". Its state is (h, c). */
Module *model_lstm(int64_t vocab_size, LstmModelOptions options);

/* `.n_inner` left out is 4 * `.n_embd`. */
typedef struct {
    int64_t vocab_size, n_positions, n_embd, n_layer, n_head, n_inner;
    const char *activation_function;
    double resid_pdrop, embd_pdrop, attn_pdrop, layer_norm_epsilon, initializer_range;
    bool tie_word_embeddings;
    char end;
} Gpt2Options;
#define Gpt2Options_DEFAULTS                                                                       \
    .vocab_size = 50257, .n_positions = 1024, .n_embd = 768, .n_layer = 12, .n_head = 12,          \
    .activation_function = "gelu_new", .resid_pdrop = 0.1, .embd_pdrop = 0.1, .attn_pdrop = 0.1,   \
    .layer_norm_epsilon = 1e-5, .initializer_range = 0.02, .tie_word_embeddings = true
Gpt2Options taper_gpt2_options(void);

/* GPT-2. */
Module *model_gpt2(Gpt2Options options);

/* `.num_key_value_heads` and `.head_dim` left out follow from `.num_attention_heads`. A
 * `.rope_factor` stretches the context as Llama 3 does or, with `.rope_linear`, by dividing each
 * position by it. */
typedef struct {
    int64_t vocab_size, max_position_embeddings, hidden_size, intermediate_size, num_hidden_layers;
    int64_t num_attention_heads, num_key_value_heads, head_dim, pad_token_id;
    const char *hidden_act;
    double attention_dropout, rms_norm_eps, initializer_range;
    double rope_theta, rope_factor, rope_low_freq_factor, rope_high_freq_factor;
    int64_t rope_original_max_position_embeddings;
    bool attention_bias, mlp_bias, tie_word_embeddings, rope_linear;
    char end;
} LlamaOptions;
#define LlamaOptions_DEFAULTS                                                                      \
    .vocab_size = 32000, .max_position_embeddings = 2048, .hidden_size = 4096,                     \
    .intermediate_size = 11008, .num_hidden_layers = 32, .num_attention_heads = 32,                \
    .pad_token_id = -1, .hidden_act = "silu", .rms_norm_eps = 1e-6, .initializer_range = 0.02,     \
    .rope_theta = 10000, .rope_factor = 1, .rope_low_freq_factor = 1, .rope_high_freq_factor = 4,  \
    .rope_original_max_position_embeddings = 8192
LlamaOptions taper_llama_options(void);

/* Llama. The defaults make 7 billion parameters. */
Module *model_llama(LlamaOptions options);

/* ---- Text encoders ---- */

typedef enum {
    BERT_AUTO,                    /* With `.num_classes` sequence classification, else masked LM. */
    BERT_MASKED_LM,               /* Logits [batch, length, vocabulary]. */
    BERT_SEQUENCE_CLASSIFICATION, /* Logits [batch, classes]. */
    BERT_TOKEN_CLASSIFICATION,    /* Logits [batch, length, classes]. */
    BERT_ENCODER, /* States [batch, length, hidden]; module_call adds the pooled one. */
} BertHead;

/* `.classifier_dropout` left out is `.hidden_dropout_prob`. */
typedef struct {
    BertHead head;
    int64_t num_classes, vocab_size, max_position_embeddings, type_vocab_size, pad_token_id;
    int64_t hidden_size, num_hidden_layers, num_attention_heads, intermediate_size;
    const char *hidden_act;
    double hidden_dropout_prob, attention_probs_dropout_prob, classifier_dropout, layer_norm_eps,
        initializer_range;
    bool tie_word_embeddings;
    char end;
} BertOptions;
#define BertOptions_DEFAULTS                                                                       \
    .vocab_size = 30522, .max_position_embeddings = 512, .type_vocab_size = 2, .hidden_size = 768, \
    .num_hidden_layers = 12, .num_attention_heads = 12, .intermediate_size = 3072,                 \
    .hidden_act = "gelu", .hidden_dropout_prob = 0.1, .attention_probs_dropout_prob = 0.1,         \
    .classifier_dropout = -1, .layer_norm_eps = 1e-12, .initializer_range = 0.02,                  \
    .tie_word_embeddings = true
BertOptions taper_bert_options(void);

/* BERT. module_call takes (ids, attention_mask, token_type_ids), each [batch, length]; the last two
 * may be left out or TENSOR_NONE. module_forward takes the ids, or all three stacked as one tensor
 * [batch, 3, length]. Without a mask, a row's padding is the run of `.pad_token_id` at either of
 * its ends, and that token is attended to anywhere else. */
Module *model_bert(BertOptions options);

TAPER_END_API

#ifndef __cplusplus
#define model_resnet(...) TAPER_CALL(model_resnet(TAPER_OPTIONS(ResnetOptions, __VA_ARGS__)))
#define model_resnet18(...) TAPER_CALL(model_resnet18(TAPER_OPTIONS(ResnetOptions, __VA_ARGS__)))
#define model_resnet34(...) TAPER_CALL(model_resnet34(TAPER_OPTIONS(ResnetOptions, __VA_ARGS__)))
#define model_resnet50(...) TAPER_CALL(model_resnet50(TAPER_OPTIONS(ResnetOptions, __VA_ARGS__)))
#define model_vit(...) TAPER_CALL(model_vit(TAPER_OPTIONS(VitOptions, __VA_ARGS__)))
#define model_lstm(vocab_size, ...)                                                                \
    TAPER_CALL(model_lstm(vocab_size, TAPER_OPTIONS(LstmModelOptions, __VA_ARGS__)))
#define model_gpt2(...) TAPER_CALL(model_gpt2(TAPER_OPTIONS(Gpt2Options, __VA_ARGS__)))
#define model_llama(...) TAPER_CALL(model_llama(TAPER_OPTIONS(LlamaOptions, __VA_ARGS__)))
#define model_bert(...) TAPER_CALL(model_bert(TAPER_OPTIONS(BertOptions, __VA_ARGS__)))
#define model_mlp(in, out, ...)                                                                    \
    TAPER_CALL(model_mlp(in, out, TAPER_OPTIONS(MlpOptions, __VA_ARGS__)))
#define model_cnn(image, num_classes, ...)                                                         \
    TAPER_CALL(model_cnn(image, num_classes, TAPER_OPTIONS(CnnOptions, __VA_ARGS__)))
#endif

#endif
