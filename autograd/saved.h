/* A tensor that is kept for a derivative. */
#ifndef TAPER_AUTOGRAD_SAVED_H
#define TAPER_AUTOGRAD_SAVED_H

#include "engine/tensor.h"

typedef struct Deferred Deferred;
/* In place of an alias: a checkpoint computes the tensor again when it is needed. */
#define SAVED_DEFERRED TENSOR_NONE

typedef struct {
    Tensor *alias; /* Without history, so that saving an op's own output makes no cycle. */
    union {
        uint64_t version; /* Of the alias's storage, when it was saved. */
        Deferred *deferred;
    };
} Saved;

/* For messages: which pass needs what of which op. */
typedef struct {
    const char *caller, *op, *role;
} SavedUse;

/* Fills a zeroed `saved`, which stays empty if x is TENSOR_NONE. */
bool saved_store(Saved *saved, const Tensor *x);
/* Whether it is not known to have been changed in place. */
bool saved_check(const Saved *saved, SavedUse use);
/* The tensor, checked, in the scope; TENSOR_NONE if `saved` is empty. */
Tensor *saved_load(const Saved *saved, SavedUse use);
/* Empties it. */
void saved_release(Saved *saved);

#endif
