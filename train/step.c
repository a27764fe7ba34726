#include "train/step.h"

/* Steps that run as usual before a capture, so that the libraries have built their plans. */
enum { WARM_UPS = 2 };

static bool graphs_are_disabled(void) {
    const char *name = getenv("TAPER_CUDA_DISABLE");
    for (size_t length; name && *name; name += length + (name[length] == ',')) {
        length = strcspn(name, ",");
        if (length == strlen("graphs") && !strncmp(name, "graphs", length)) return true;
    }
    return false;
}

bool stepper_start(Stepper *s, Device device) {
    s->uses_graph = device.type == DEVICE_TYPE_CUDA && !graphs_are_disabled();
    s->scaler = grad_scaler_new(.enabled = s->autocast == DTYPE_F16);
    return s->scaler;
}

void stepper_free(Stepper *s) {
    Replay *r = &s->replay;
    for (int i = 0; i < r->grad_count; i++) tensor_release(r->grads[i]);
    free(r->grads);
    device_graph_free(r->graph);
    tensor_release(r->inputs);
    tensor_release(r->targets);
    grad_scaler_free(s->scaler);
}

static bool find_gradients(Stepper *s, Tensor *inputs, Tensor *targets) {
    TENSOR_SCOPE;
    AUTOCAST(s->autocast);
    optim_zero_grad(s->optimizer);
    return tensor_backward(grad_scaler_scale(s->scaler, s->objective(s->user, inputs, targets)));
}

/* ---- The same as a graph ---- */

static bool work_to_capture(void *stepper) {
    Stepper *s = stepper;
    return find_gradients(s, s->replay.inputs, s->replay.targets);
}

static bool capture(Stepper *s, TensorList parameters) {
    Replay *r = &s->replay;
    if (!(r->grads = new_array(parameters.count, sizeof(Tensor *)))) return false;
    if (!(r->graph = device_graph_capture(tensor_device(r->inputs), work_to_capture, s)))
        return FAIL("%s; TAPER_CUDA_DISABLE=graphs trains without CUDA graphs", taper_error());
    for (; r->grad_count < parameters.count; r->grad_count++)
        r->grads[r->grad_count] = tensor_keep(tensor_grad(parameters.items[r->grad_count]));
    return true;
}

/* A step of another shape may have replaced the gradients, so they are put back. */
static bool replay(Stepper *s, Tensor *inputs, Tensor *targets) {
    Replay *r = &s->replay;
    TensorList parameters = module_parameters(s->model);
    if (!parameters.items || !tensor_copy_(r->inputs, inputs) ||
        !tensor_copy_(r->targets, targets) || (!r->graph && !capture(s, parameters)) ||
        !device_graph_replay(r->graph))
        return false;
    for (int i = 0; i < r->grad_count; i++)
        if (!tensor_set_grad(parameters.items[i], r->grads[i])) return false;
    return true;
}

static bool is_like(const Tensor *a, const Tensor *b) {
    return shape_equal(tensor_shape(a), tensor_shape(b)) && tensor_dtype(a) == tensor_dtype(b);
}

static bool find_gradients_by_graph(Stepper *s, Tensor *inputs, Tensor *targets) {
    TENSOR_SCOPE;
    Replay *r = &s->replay;
    if (!r->targets && (!tensor_assign(&r->inputs, tensor_empty_like(inputs)) ||
                        !tensor_assign(&r->targets, tensor_empty_like(targets))))
        return false;
    bool fits = is_like(inputs, r->inputs) && is_like(targets, r->targets);
    if (fits && r->warm_ups == WARM_UPS) return replay(s, inputs, targets);
    r->warm_ups += fits;
    return find_gradients(s, inputs, targets);
}

/* The optimizer stays out of the graph, since its rate and its count of steps are arguments. */
bool stepper_step(Stepper *s, Tensor *inputs, Tensor *targets) {
    return (s->uses_graph ? find_gradients_by_graph : find_gradients)(s, inputs, targets) &&
           grad_scaler_step(s->scaler, s->optimizer) && grad_scaler_update(s->scaler);
}
