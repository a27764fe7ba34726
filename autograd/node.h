/* The tape's nodes. A node stands for one recorded op, or for a leaf.
 *
 * The tape itself is only a counter that gives each node its position. Nodes are owned by their
 * result and by the nodes that came after them, so dropping a result frees its history. Nothing
 * points forward but a leaf's weak link, so there are no cycles. */
#ifndef TAPER_AUTOGRAD_NODE_H
#define TAPER_AUTOGRAD_NODE_H

#include "engine/tensor.h"

/* A derivative may read its op's first inputs and its output. These bits name them. */
enum { READABLE_INPUTS = 4, OUTPUT_SLOT = READABLE_INPUTS, SAVED_SLOTS };
#define INPUT(i) (1U << (i))
#define OUTPUT (1U << OUTPUT_SLOT)

/* What a derivative is given. Tensors that no derivative said it reads are NULL. */
typedef struct {
    Tensor *grad; /* Of the output. */
    Tensor *input[READABLE_INPUTS], *output;
    const void *state;
    const Shape *shape; /* Of the input whose gradient is asked for. */
} Backward;

/* Returns the gradient of one input, or TENSOR_NONE for zero. It may be larger than the input by
 * broadcasting, or have another dtype or device: the backward pass sums and converts it. Since it
 * is written with ops, it can be recorded and differentiated in turn. */
typedef Tensor *(*Derivative)(const Backward *b, int input);

typedef struct {
    const char *name;    /* For messages: "tensor_mul". */
    const char *grad_fn; /* As PyTorch prints it: "MulBackward0". */
    Derivative derivative;
    unsigned reads[READABLE_INPUTS]; /* For each input, what its derivative reads. */
} Operation;

/* An alias without history, so that saving an op's own output makes no cycle. */
typedef struct {
    Tensor *alias;
    uint64_t version;
} Saved;

typedef struct Node Node;
struct Node {
    References references;
    uint64_t position;          /* Later than that of each of its inputs. */
    const Operation *operation; /* NULL for a leaf. */
    const char *grad_fn;        /* The operation's, or that of a composite op that it ends. */
    Tensor *leaf;               /* Weak: NULL once the leaf is gone. */
    Shape shape;                /* These three are those of the output, and so of its gradient. */
    DType dtype;
    Device device;
    Saved saved[SAVED_SLOTS];
    bool is_spent; /* A backward pass has freed what it saved. */
    void *state;
    Node *next_doomed;
    int input_count;
    Node *inputs[]; /* NULL for those that need no gradient. */
};

/* The position of the latest node. */
uint64_t tape_position(void);
/* A node at the end of the tape, with no inputs set and with room for its state. */
Node *node_new(const Operation *operation, const Tensor *output, int input_count,
               size_t state_size);
/* Both accept NULL. */
Node *node_keep(Node *node);
void node_release(Node *node);
/* Frees what the node saved, after which it can run again only if that was nothing. */
void node_spend(Node *node);

/* The node's leaf, in the scope; TENSOR_NONE if it is gone or no longer collects gradients. */
Tensor *node_leaf(Node *node);
/* Clears the weak link. */
void node_forget_leaf(Node *node);

#endif
