#include "train/loop.h"

#include <math.h>
#include <signal.h>
#include <time.h>

#include "train/progress.h"
#include "train/step.h"

typedef struct {
    const Config *config;
    const Task *task;
    const Run *run;
    Outcome *outcome;
    Optimizer *optimizer;
    Schedule *schedule;
    Stepper stepper;
    ScoreLog unread; /* Of the latest steps. */
    Progress progress;
    int64_t step, epoch, total_steps, eval_every;
    double lr;                   /* Of the latest step. */
    Score unlogged, unvalidated; /* The training scores since each last happened. */
} Trainer;

static volatile sig_atomic_t stop_signal;

/* A later Ctrl-C ends the process at once. A prompt repeat does not: `timeout` and launchers send
 * each signal twice, to the process and to its group. */
static void request_stop(int number) {
    static struct timespec first;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (!stop_signal) {
        first = now;
        stop_signal = number;
    } else if (number == SIGINT && now.tv_sec - first.tv_sec > (now.tv_nsec < first.tv_nsec)) {
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
}

/* A signal that is ignored, as under nohup, stays so. */
static void catch_signal(int number) {
    struct sigaction before, action = {.sa_handler = request_stop, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    if (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
        sigaction(number, &action, NULL);
}

static Optimizer *build_optimizer(const Config *c, Module *model) {
    TENSOR_SCOPE;
    double lr = c->optimizer_lr.number, decay = c->optimizer_weight_decay.number;
    if (!strcmp(c->optimizer_name.text, "sgd"))
        return optim_sgd(module_parameters(model), .lr = lr, .weight_decay = decay,
                         .momentum = c->optimizer_momentum.number,
                         .nesterov = c->optimizer_nesterov.boolean);
    return optim_adamw(module_parameters(model), .lr = lr, .weight_decay = decay,
                       .beta1 = c->optimizer_beta1.number, .beta2 = c->optimizer_beta2.number,
                       .eps = c->optimizer_eps.number);
}

static Schedule *build_schedule(const Config *c, Optimizer *optimizer, int64_t steps) {
    if (!strcmp(c->schedule_name.text, "constant"))
        return schedule_constant(optimizer, .factor = 1);
    return schedule_one_cycle(optimizer, c->optimizer_lr.number, steps,
                              .pct_start = c->schedule_pct_start.number,
                              .cycle_momentum = c->schedule_cycle_momentum.boolean);
}

static Tensor *scored_loss(void *trainer, Tensor *inputs, Tensor *targets) {
    Trainer *t = trainer;
    return task_loss(t->task, inputs, targets, &t->unread);
}

/* Waits for the device. It comes before anything is logged, shown or saved. */
static bool read_scores(Trainer *t) {
    int count = score_log_read(&t->unread);
    for (int i = 0; i < count; i++) {
        Score score = t->unread.scores[i];
        int64_t step = t->step - count + i + 1;
        if (!isfinite(score.loss))
            return FAIL("the loss is not finite at step %" PRId64 "; try a lower optimizer.lr%s",
                        step, t->task->autocast == DTYPE_F16 ? ", or train.precision=bf16" : "");
        t->unlogged = score_add(t->unlogged, score);
        t->unvalidated = score_add(t->unvalidated, score);
        progress_note(&t->progress, step, score);
    }
    return count >= 0;
}

static bool take_step(Trainer *t, const Batch *batch) {
    t->lr = optim_get_lr(t->optimizer, 0);
    if (!stepper_step(&t->stepper, batch->inputs, batch->targets) || !schedule_step(t->schedule) ||
        !score_log_add(&t->unread, tensor_size(batch->targets, 0)))
        return false;
    t->outcome->steps = ++t->step;

    bool shows = progress_is_due(&t->progress), is_free = t->task->device.type == DEVICE_TYPE_CPU;
    if ((shows || is_free || score_log_is_full(&t->unread)) && !read_scores(t)) return false;
    if (shows) progress_show(&t->progress, t->step, t->epoch);
    return true;
}

static bool log_training(Trainer *t) {
    if (!read_scores(t)) return false;
    Score score = t->unlogged;
    t->unlogged = (Score){0};
    return score.samples == 0 || run_log(t->run, t->step, t->epoch, "train", score, t->lr);
}

/* No loss has yet shown what the latest step did to the weights. */
static bool save_weights(const Trainer *t) {
    TENSOR_SCOPE;
    TensorList parameters = module_parameters(t->task->model);
    for (int i = 0; i < parameters.count; i++) {
        Tensor *is_finite = tensor_cpu(tensor_all(tensor_isfinite(parameters.items[i])));
        if (!is_finite) return false;
        if (!tensor_item_int(is_finite))
            return FAIL("the weights are not finite after step %" PRId64
                        "; try a lower optimizer.lr",
                        t->step);
    }
    return run_save_weights(t->run, t->task->model);
}

static bool validate_and_save(Trainer *t) {
    Score *val = &t->outcome->val;
    if (!log_training(t)) return false;
    if (!task_validate(t->task, val))
        return FAIL("after step %" PRId64 ", %s", t->step, taper_error());
    module_train(t->task->model);
    progress_validated(&t->progress, t->step, t->epoch, t->unvalidated, *val);
    t->unvalidated = (Score){0};
    return save_weights(t) && run_log(t->run, t->step, t->epoch, "val", *val, NAN);
}

static bool goes_on(const Trainer *t) { return t->step < t->total_steps && !stop_signal; }

static bool run_epochs(Trainer *t) {
    while (goes_on(t)) {
        t->epoch++;
        for (Batch batch; goes_on(t) && dataloader_next(t->task->train, &batch);) {
            if (!take_step(t, &batch)) return false;
            if (t->step % t->config->train_log_every.integer == 0 && !log_training(t)) return false;
            if ((t->step % t->eval_every == 0 || t->step == t->total_steps) &&
                !validate_and_save(t))
                return false;
        }
        if (dataloader_failed(t->task->train)) return false;
    }
    if (t->step == t->total_steps) return true;
    t->outcome->signal = stop_signal;
    return log_training(t) && save_weights(t);
}

bool train_model(const Config *config, const Task *task, const Run *run, Outcome *outcome) {
    int64_t per_epoch = dataloader_length(task->train);
    Trainer t = {config, task, run, .outcome = outcome};
    t.total_steps = config->train_steps.is_set ? config->train_steps.integer
                                               : config->train_epochs.integer * per_epoch;
    t.eval_every = config->train_eval_every.is_set ? config->train_eval_every.integer : per_epoch;
    t.optimizer = build_optimizer(config, task->model);
    t.schedule = build_schedule(config, t.optimizer, t.total_steps);
    t.stepper = (Stepper){task->model, t.optimizer, task->autocast, scored_loss, .user = &t};
    t.progress = progress_start(t.total_steps, (t.total_steps + per_epoch - 1) / per_epoch);
    catch_signal(SIGINT);
    catch_signal(SIGTERM);

    bool done = t.schedule && score_log_init(&t.unread, task->device) &&
                stepper_start(&t.stepper, task->device) && run_epochs(&t);
    progress_clear(&t.progress);
    stepper_free(&t.stepper);
    score_log_free(&t.unread);
    schedule_free(t.schedule);
    optim_free(t.optimizer);
    return done;
}
