/* A user's op on the tape: what a node of the kind NODE_FUNCTION does. */
#ifndef TAPER_AUTOGRAD_FUNCTION_H
#define TAPER_AUTOGRAD_FUNCTION_H

#include "autograd/node.h"

/* What a backward pass has for one result of a joint node. */
typedef struct {
    Node *node;   /* NULL if the pass did not come through that result. */
    Tensor *grad; /* Kept; TENSOR_NONE for zero, NULL if none has come. */
} Arrival;

bool function_check_saved(const char *caller, const Node *node);
/* Runs the user's backward. Returns a checked gradient, or TENSOR_NONE, for each input. */
TensorList function_backward(const char *caller, Node *node, const Arrival *results);
/* Its parts of node_spend, and of freeing the node after that. */
void function_spend(Node *node);
void function_free(Node *node);

#endif
