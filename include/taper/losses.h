/* Loss functions. */
#ifndef TAPER_LOSSES_H
#define TAPER_LOSSES_H

#include "options.h"

TAPER_BEGIN_API

typedef struct {
    Tensor *weight;
    int64_t ignore_index;
    Reduction reduction;
    double label_smoothing;
    char end;
} CrossEntropyOptions;
#define CrossEntropyOptions_DEFAULTS .weight = TENSOR_NONE, .ignore_index = -100
CrossEntropyOptions taper_cross_entropy_options(void);

/* The cross-entropy of logits, [C], [N, C] or [N, C, ...], against int64 class numbers that have
 * the same shape less C, or against probabilities of the same shape. `.weight` [C] weighs the
 * classes. */
Tensor *tensor_cross_entropy(Tensor *logits, Tensor *targets, CrossEntropyOptions options);

/* `.weight` scales each loss, and `.pos_weight` the part of it that a target of 1 gives. */
typedef struct {
    Tensor *weight, *pos_weight;
    Reduction reduction;
    char end;
} BceWithLogitsOptions;
#define BceWithLogitsOptions_DEFAULTS .weight = TENSOR_NONE, .pos_weight = TENSOR_NONE
BceWithLogitsOptions taper_bce_with_logits_options(void);

/* The cross-entropy of sigmoid(logits) against probabilities of the same shape. */
Tensor *tensor_binary_cross_entropy_with_logits(Tensor *logits, Tensor *targets,
                                                BceWithLogitsOptions options);

TAPER_END_API

#ifndef __cplusplus
#define tensor_cross_entropy(logits, targets, ...)                                                 \
    TAPER_CALL(                                                                                    \
        tensor_cross_entropy(logits, targets, TAPER_OPTIONS(CrossEntropyOptions, __VA_ARGS__)))
#define tensor_binary_cross_entropy_with_logits(logits, targets, ...)                              \
    TAPER_CALL(tensor_binary_cross_entropy_with_logits(                                            \
        logits, targets, TAPER_OPTIONS(BceWithLogitsOptions, __VA_ARGS__)))
#endif

#endif
