/* What the zoo's models share: finishing one, and the parts of a transformer. */
#ifndef TAPER_MODELS_ZOO_H
#define TAPER_MODELS_ZOO_H

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <taper/taper.h>

/* Sets the error. It is NULL, and so false, to be returned as either. */
#define FAIL(...) (taper_set_error(__VA_ARGS__), NULL)
#define FAIL_LIST(...) (taper_set_error(__VA_ARGS__), (TensorList){0})

/* ---- Published configurations (architectures.c and config.c) ---- */

typedef struct Architecture Architecture;
extern const Architecture resnet_architecture, vit_architecture, gpt2_architecture,
    llama_architecture, bert_architecture;

/* Whether each number in a model's options is in its range, and no text is NULL. */
bool check_options(const char *caller, const Architecture *architecture, const void *options);
/* Ends a constructor: gives the model its config.json, or frees it if a part failed. */
Module *finish_model(Module *model, const Architecture *architecture, const void *options);

/* ---- Transformers (transformer.c) ---- */

enum { MAX_LAYERS = 1024 };

bool check_heads(const char *caller, int64_t width, int64_t heads);
/* The layer for a config's name of an activation, such as "gelu_new". */
Module *activation_named(const char *name);
/* Draws each matrix from a normal distribution, and zeroes each bias. */
bool init_normally(Module *model, double std);
/* Zeroes an embedding's row for padding again, unless the id is negative. */
bool zero_padding(Module *embedding, int64_t id);

/* [B, T, heads * D] to [B, heads, T, D], and back. */
Tensor *split_heads(Tensor *x, int64_t heads);
Tensor *merge_heads(Tensor *x);

/* Self-attention through three separate projections, as in BERT and ViT. It has the children
 * "query", "key" and "value", and is called with (x, mask). */
Module *self_attention(int64_t width, int64_t heads, bool bias, double dropout);

/* The keys and values [B, heads, T, D] that a layer has seen; TENSOR_NONE before the first. */
typedef struct {
    Tensor *keys, *values;
} Cache;

/* The positions in a layer's cache. */
int64_t cache_length(Cache cache);
/* Appends k and v to the cache, and lets each query attend to the positions up to its own. */
Tensor *attend_causally(Tensor *q, Tensor *k, Tensor *v, Cache *cache, double dropout);

/* The stack of a causal language model. Each block maps (x, keys, values) to the same three. */
typedef struct {
    Module *norm, *head;
    int64_t context, layers;
    Module *blocks[MAX_LAYERS];
} Decoder;

/* Checks a language model's (ids, state...), and gives the position of the first id; -1 on failure.
 */
int64_t decoder_position(const Decoder *decoder, TensorList inputs);
/* (logits, state...) for the embedded ids x. */
TensorList decoder_run(const Decoder *decoder, Tensor *x, TensorList inputs);
/* A forward function that gives the first result of the module's call function. */
Tensor *first_output(Module *self, Tensor *x);

#endif
