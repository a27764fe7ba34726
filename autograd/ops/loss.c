/* Cross-entropies. The plain form is one kernel each way; weights and smoothing build on it. */

#include <taper/activations.h>
#include <taper/losses.h>

#include "autograd/ops/internal.h"

DEFINE_DEFAULTS(CrossEntropyOptions, taper_cross_entropy_options)
DEFINE_DEFAULTS(BceWithLogitsOptions, taper_bce_with_logits_options)

static bool check_reduction(const char *caller, Reduction reduction) {
    return (unsigned)reduction <= REDUCTION_NONE ||
           FAIL_IN(caller, "%d is not a reduction", (int)reduction);
}

static Tensor *reduced(Tensor *losses, Reduction reduction) {
    return reduction == REDUCTION_NONE  ? losses
           : reduction == REDUCTION_SUM ? tensor_sum(losses)
                                        : tensor_mean(losses);
}

/* ---- Among many classes ---- */

static const Operation cross_entropy_op;

/* The loss of logits [N, C] or, given its gradient, that of the logits. */
static Tensor *run_kernel(const Tensor *logits, const Tensor *targets, const Tensor *grad,
                          const CrossEntropy *settings) {
    Shape shape = grad                                    ? logits->shape
                  : settings->reduction == REDUCTION_NONE ? targets->shape
                                                          : SHAPE();
    Tensor *out = tensor_new(cross_entropy_op.name, shape, logits->dtype, device_of(logits));
    return out && backend_of(out)->cross_entropy(cross_entropy_op.name, out, logits, targets, grad,
                                                 settings)
               ? out
               : NULL;
}

static Tensor *cross_entropy_backward(const Backward *b, int input) {
    const CrossEntropy *settings = b->state;
    Tensor *logits = b->input[input], *targets = b->input[1];
    if (!autograd_is_enabled()) return run_kernel(logits, targets, b->grad, settings);

    /* The same in ops, which can be differentiated again. */
    Tensor *counts = tensor_ne(targets, settings->ignore_index);
    Tensor *divisor = tensor_maximum(tensor_sum(counts), 1);
    Tensor *scale = tensor_where(
        counts, settings->reduction == REDUCTION_MEAN ? tensor_div(b->grad, divisor) : b->grad, 0);
    Tensor *classes = counting(logits->shape.size[1], logits);
    Tensor *one_hot = tensor_to_like(tensor_eq(classes, tensor_unsqueeze(targets, 1)), logits);
    return tensor_mul(tensor_sub(tensor_softmax(logits, 1), one_hot), tensor_unsqueeze(scale, 1));
}

static const Operation cross_entropy_op = {
    "tensor_cross_entropy", "NllLossBackward0", cross_entropy_backward, {INPUT(0) | INPUT(1)}};

static Tensor *plain_loss(Tensor *logits, Tensor *targets, CrossEntropy settings) {
    return RECORD(&cross_entropy_op, run_kernel(logits, targets, NULL, &settings),
                  INPUTS(logits, targets), STATE(settings));
}

static Tensor *weighted_loss(Tensor *logits, Tensor *targets, const CrossEntropyOptions *options) {
    /* In the compute dtype throughout, since a 16-bit sum of weights may overflow. */
    DType dtype = logits->dtype;
    int64_t classes = logits->shape.size[1];
    logits = tensor_type(logits, dtype_for_compute(dtype));
    Tensor *losses =
        logits ? plain_loss(logits, targets, (CrossEntropy){options->ignore_index, REDUCTION_NONE})
               : NULL;
    if (!losses) return NULL;

    Tensor *weight = tensor_to_like(
        options->weight == TENSOR_NONE ? tensor_ones(SHAPE(classes)) : options->weight, logits);
    Tensor *counts = tensor_ne(targets, options->ignore_index);
    Tensor *target_weights =
        tensor_where(counts, tensor_index(weight, IX(tensor_where(counts, targets, 0))), 0);
    losses = tensor_mul(losses, target_weights);
    if (options->label_smoothing > 0) {
        Tensor *spread = tensor_sum(tensor_mul(tensor_log_softmax(logits, 1), weight), .dim = 1);
        losses = tensor_sub(tensor_mul(losses, 1 - options->label_smoothing),
                            tensor_where(counts, spread, 0),
                            .alpha = options->label_smoothing / (double)classes);
    }
    if (options->reduction != REDUCTION_NONE) losses = tensor_sum(losses);
    if (options->reduction == REDUCTION_MEAN)
        losses = tensor_div(losses, tensor_sum(target_weights));
    return tensor_type(losses, dtype);
}

static bool are_probabilities(const Tensor *logits, const Tensor *targets) {
    return dtype_kind(targets->dtype) == KIND_FLOAT &&
           shapes_match(&logits->shape, &targets->shape);
}

static Tensor *soft_loss(Tensor *logits, Tensor *targets, const CrossEntropyOptions *options) {
    int dim = logits->shape.ndim > 1;
    double smoothing = options->label_smoothing;
    Tensor *wanted = tensor_add(tensor_mul(widened(targets), 1 - smoothing),
                                smoothing / (double)logits->shape.size[dim]);
    Tensor *terms =
        tensor_movedim(tensor_mul(tensor_log_softmax(widened(logits), dim), wanted), dim, -1);
    if (options->weight != TENSOR_NONE) terms = tensor_mul(terms, options->weight);
    return tensor_type_as(reduced(tensor_neg(tensor_sum(terms, .dim = -1)), options->reduction),
                          logits);
}

static bool check_arguments(const char *caller, const Tensor *logits, const Tensor *targets,
                            const CrossEntropyOptions *options) {
    if (!PRESENT_IN(caller, logits, targets,
                    options->weight == TENSOR_NONE ? logits : options->weight) ||
        !check_float(caller, logits))
        return false;
    bool is_soft = are_probabilities(logits, targets);
    if (!is_soft && targets->dtype != DTYPE_I64 && targets->dtype != DTYPE_U8)
        return FAIL_IN(caller,
                       "the targets must be int64 class numbers, or probabilities in the shape of "
                       "the logits, but are %s %s; convert them with tensor_type",
                       dtype_name(targets->dtype), SHOW(targets->shape));
    if (logits->shape.ndim == 0)
        return FAIL_IN(caller, "the logits need a dimension of classes, but are 0-d");
    int class_dim = logits->shape.ndim > 1;
    Shape expected = shape_join(shape_slice(&logits->shape, 0, class_dim),
                                shape_slice(&logits->shape, class_dim + 1, logits->shape.ndim));
    if (!is_soft && !shapes_match(&expected, &targets->shape))
        return FAIL_IN(caller, "the logits %s need targets %s, but got %s", SHOW(logits->shape),
                       SHOW(expected), SHOW(targets->shape));
    if (options->weight != TENSOR_NONE &&
        !shape_equal(options->weight->shape, SHAPE(logits->shape.size[class_dim])))
        return FAIL_IN(caller, "the logits %s need a .weight for each class, but got %s",
                       SHOW(logits->shape), SHOW(options->weight->shape));
    if (!(options->label_smoothing >= 0 && options->label_smoothing <= 1))
        return FAIL_IN(caller, ".label_smoothing must be from 0 to 1, but is %g",
                       options->label_smoothing);
    return check_reduction(caller, options->reduction) &&
           check_same_device(caller, logits, targets) &&
           check_alike(caller, "the logits' dtype", logits, "that of .weight", options->weight);
}

/* [C] or [N, C, ...] as a row for each target. */
static Tensor *as_rows(Tensor *logits, int64_t rows) {
    if (logits->shape.ndim == 2) return logits;
    if (logits->shape.ndim == 1) return tensor_unsqueeze(logits, 0);
    Shape order = {logits->shape.ndim, {0}};
    for (int d = 1; d < order.ndim; d++) order.size[d] = d + 1 < order.ndim ? d + 1 : 1;
    return tensor_reshape(tensor_permute(logits, order), SHAPE(rows, logits->shape.size[1]));
}

Tensor *(tensor_cross_entropy)(Tensor *logits, Tensor *targets, CrossEntropyOptions options) {
    CAST_INPUTS(CAST_FLOAT32, &logits, &targets, &options.weight);
    if (!check_arguments(__func__, logits, targets, &options)) return NULL;
    TENSOR_SCOPE;
    if (are_probabilities(logits, targets))
        return tensor_escape(soft_loss(logits, targets, &options));
    Tensor *rows = as_rows(logits, numel_of(targets)),
           *classes = tensor_type(tensor_flatten(targets), DTYPE_I64);
    if (!rows || !classes) return NULL;
    bool is_plain = options.weight == TENSOR_NONE && options.label_smoothing == 0;
    Tensor *loss = is_plain ? plain_loss(rows, classes,
                                         (CrossEntropy){options.ignore_index, options.reduction})
                            : weighted_loss(rows, classes, &options);
    return tensor_escape(options.reduction == REDUCTION_NONE ? reshape_result(loss, targets->shape)
                                                             : loss);
}

/* ---- Between two ---- */

Tensor *(tensor_binary_cross_entropy_with_logits)(Tensor *logits, Tensor *targets,
                                                  BceWithLogitsOptions options) {
    CAST_INPUTS(CAST_FLOAT32, &logits, &targets);
    COMPOSITE_OP;
    if (!PRESENT(logits, targets) || !check_float(__func__, logits) ||
        !check_float(__func__, targets) || !check_reduction(__func__, options.reduction))
        return NULL;
    if (!shapes_match(&logits->shape, &targets->shape))
        return FAIL("the logits have the shape %s, but the targets have %s", SHOW(logits->shape),
                    SHOW(targets->shape));
    Tensor *x = widened(logits), *wanted = tensor_type_as(targets, x);
    Tensor *surprise = tensor_logaddexp(0, tensor_neg(x)); /* -log(sigmoid(x)) */
    if (options.pos_weight != TENSOR_NONE)
        surprise = tensor_mul(surprise,
                              tensor_add(tensor_mul(tensor_sub(options.pos_weight, 1), wanted), 1));
    Tensor *losses = tensor_addcmul(surprise, tensor_sub(1, wanted), x);
    if (options.weight != TENSOR_NONE) losses = tensor_mul(losses, options.weight);
    if (!losses) return NULL;
    if (!shapes_match(&losses->shape, &logits->shape))
        return FAIL("the weights must broadcast to the logits' shape %s", SHOW(logits->shape));
    return COMPOSED("BinaryCrossEntropyWithLogitsBackward0",
                    tensor_type_as(reduced(losses, options.reduction), logits));
}
