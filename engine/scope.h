/* Scopes own what functions return. */
#ifndef TAPER_ENGINE_SCOPE_H
#define TAPER_ENGINE_SCOPE_H

#include <taper/tensor.h>

#define LIST_FAILED ((TensorList){0})

/* Has `release(object)` called when the innermost scope ends, and returns the object. If it is
 * NULL, or cannot be added, it returns NULL and nothing is left to release. */
void *scope_adopt(void *object, void (*release)(void *object));
/* Gives the innermost scope a reference that the caller owns. */
Tensor *scope_adopt_tensor(Tensor *x);
/* Lets x live as long as the innermost scope: for returning a tensor that already exists. */
Tensor *scope_hold(Tensor *x);
/* Zeroed memory that lives with the innermost scope. */
void *scope_allocate(size_t count, size_t size);

/* Whether a list has not failed, and holds tensors only. */
bool list_present(const char *caller, TensorList list);
/* The same, and whether each has a name. */
bool named_present(const char *caller, NamedTensors named);

#endif
