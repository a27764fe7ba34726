/* Gradients laid side by side in a few large tensors, so that few collectives carry them all. */
#ifndef TAPER_DISTRIBUTED_BUCKETS_H
#define TAPER_DISTRIBUTED_BUCKETS_H

#include "distributed/world.h"

typedef struct {
    Tensor *sums; /* Kept. A vector of the dtype that its parameters compute in. */
    int awaited;  /* The gradients that this backward pass has yet to give it. */
    Transit transit;
} Bucket;

/* A trained parameter's part of a bucket. */
typedef struct {
    Tensor *parameter;
    Tensor *sum; /* Kept. A view of the bucket, laid out like the parameter. */
    Bucket *bucket;
    bool is_used; /* The sum holds something since the last sync. */
} Place;

/* Both go from the last parameter to the first, which is about the order of backward. It starts
 * zeroed. */
typedef struct {
    int count, place_count;
    Bucket *items;
    Place *places;
} Buckets;

/* Whether they have a fitting place for each parameter that is trained, and no other. */
bool buckets_fit(const Buckets *buckets, TensorList parameters);
/* Makes them anew. The parameters must outlive them. */
bool buckets_plan(const char *caller, Buckets *buckets, TensorList parameters, double most_bytes);
void buckets_free(Buckets *buckets);

#endif
