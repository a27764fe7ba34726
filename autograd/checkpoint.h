/* Where activation checkpointing steps into the saving of tensors. */
#ifndef TAPER_AUTOGRAD_CHECKPOINT_H
#define TAPER_AUTOGRAD_CHECKPOINT_H

#include "autograd/saved.h"

typedef struct Checkpoint Checkpoint;

/* The innermost checkpoint whose function this thread is running, or NULL. */
extern _Thread_local Checkpoint *running_checkpoint;

/* Shows that checkpoint a tensor that has just been saved. It may make it a deferred one. */
bool checkpoint_intercept(Saved *saved);
/* saved_load and saved_release for those. */
Tensor *deferred_load(Deferred *deferred, SavedUse use);
void deferred_release(Deferred *deferred);

#endif
