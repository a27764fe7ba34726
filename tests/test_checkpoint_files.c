/* Saving a run, and going on with it. */
#include "tests/support.h"

typedef struct {
    Module *model;
    Optimizer *optimizer;
    Schedule *schedule;
    int64_t epoch, step;
} Run;

#define PARTS(r)                                                                                   \
    .model = (r).model, .optimizer = (r).optimizer, .schedule = (r).schedule, .epoch = &(r).epoch, \
    .step = &(r).step

static void run_free(Run r) {
    schedule_free(r.schedule);
    optim_free(r.optimizer);
    module_free(r.model);
}

static void train(Run *r, int steps) {
    Tensor *images = tensor_view(tensor_arange(-1, 1, 1.0 / 16), SHAPE(1, 2, 4, 4));
    for (int i = 0; i < steps; i++, r->step++) {
        optim_zero_grad(r->optimizer);
        EXPECT(tensor_backward(tensor_mean(tensor_pow(module_forward(r->model, images), 2))) &&
               optim_step(r->optimizer) && schedule_step(r->schedule));
    }
}

/* Two groups, a channels-last weight, and a parameter that never gets a gradient. */
static Run run_new(int kind, double lr) {
    Run r = {.model = nn_conv2d(2, 3, 3)};
    TensorList first = TENSORS(module_parameter(r.model, "weight"), LEAF("1."));
    r.optimizer = kind % 3 == 0 ? optim_adamw(first, .lr = lr, .beta2 = 1 - lr)
                                : optim_sgd(first, .lr = lr, .momentum = kind % 3 == 1 ? 0 : lr,
                                            .nesterov = kind % 3 == 2 && lr > 0.05);
    EXPECT(optim_add_param_group(r.optimizer, TENSORS(module_parameter(r.model, "bias")),
                                 .lr = lr / 2, .weight_decay = lr));
    r.schedule = kind / 3 == 0   ? schedule_constant(r.optimizer, .total_iters = 4)
                 : kind / 3 == 1 ? schedule_cosine_annealing(r.optimizer, 4)
                                 : schedule_one_cycle(r.optimizer, 0.1, 8);
    return r;
}

static int kinds(void) { return 9; }

TEST_EACH(a_resumed_run_ends_bit_for_bit_as_an_unbroken_one, kinds) {
    for (int stop = 0; stop <= 5; stop++) {
        Run whole = run_new(_i, 0.1), resumed = run_new(_i, 0.03);
        train(&resumed, 2); /* Its own state must go. */
        train(&whole, stop);
        whole.epoch = 7;
        EXPECT(checkpoint_save("file", PARTS(whole)) && checkpoint_load("file", PARTS(resumed)));
        EXPECT(resumed.epoch == 7 && resumed.step == stop);
        train(&whole, 8 - stop);
        train(&resumed, 8 - stop);
        EXPECT(checkpoint_save("a", PARTS(whole)) && checkpoint_save("b", PARTS(resumed)));
        EXPECT(run("cmp a b").status == 0);
        run_free(whole);
        run_free(resumed);
    }
}

TEST(a_cosine_schedule_resumes_at_its_rate) {
    for (int is_resumed = 0; is_resumed < 2; is_resumed++) {
        Optimizer *optimizer = optim_sgd(TENSORS(LEAF("1.")), .lr = 0.1);
        Schedule *schedule = schedule_cosine_annealing(optimizer, 10);
        for (int step = 0; !is_resumed && step < 5; step++) EXPECT(schedule_step(schedule));
        EXPECT(is_resumed ? checkpoint_load("file", .schedule = schedule)
                          : checkpoint_save("file", .schedule = schedule));
        EXPECT_NEAR(optim_get_lr(optimizer, 0), 0.05, 1e-15);
        EXPECT(schedule_step(schedule));
        EXPECT_NEAR(optim_get_lr(optimizer, 0), 0.034549, 5e-7);
        schedule_free(schedule);
        optim_free(optimizer);
    }
}

/* ---- Version 1, as users have it on disk. These entries must never change. ---- */

typedef struct {
    const char *name, *value; /* A literal, or a word. */
} Entry;

static const Entry sgd_file[] = {
    {"checkpoint.version", "1"},
    {"model.weight", "[[3]]"},
    {"optimizer.kind", "sgd"},
    {"optimizer.param_groups.count", "1"},
    {"optimizer.param_groups.0.count", "1"},
    {"optimizer.param_groups.0.lr", "0.5"},
    {"optimizer.param_groups.0.weight_decay", "1"},
    {"optimizer.param_groups.0.momentum", "0.25"},
    {"optimizer.param_groups.0.dampening", "0.5"},
    {"optimizer.param_groups.0.nesterov", "0"},
    {"optimizer.state.0.step", "4"},
    {"optimizer.state.0.momentum_buffer", "[[8]]"},
    {"schedule.kind", "constant"},
    {"schedule.last_epoch", "4"},
    {"schedule.param_groups.count", "1"},
    {"schedule.param_groups.0.initial_lr", "1"},
    {"schedule.param_groups.0.lr", "0.5"},
    {"epoch", "2"},
    {"step", "4"},
    {0},
};

static const Entry adamw_file[] = {
    {"checkpoint.version", "1"},
    {"optimizer.kind", "adamw"},
    {"optimizer.param_groups.count", "1"},
    {"optimizer.param_groups.0.count", "1"},
    {"optimizer.param_groups.0.lr", "0.5"},
    {"optimizer.param_groups.0.weight_decay", "1"},
    {"optimizer.param_groups.0.beta1", "0.5"},
    {"optimizer.param_groups.0.beta2", "0.75"},
    {"optimizer.param_groups.0.eps", "2"},
    {"optimizer.state.0.step", "1"},
    {"optimizer.state.0.exp_avg", "5"},
    {"optimizer.state.0.exp_avg_sq", "2"},
    {0},
};

/* `change` replaces the value of its name; NULL leaves that entry out. */
static void write_entries(const Entry *entries, Entry change) {
    Tensor *tensors[TAPER_LENGTH(sgd_file)];
    const char *names[TAPER_LENGTH(sgd_file)];
    int count = 0;
    for (; entries->name; entries++) {
        const char *value =
            change.name && !strcmp(change.name, entries->name) ? change.value : entries->value;
        if (!value) continue;
        names[count] = entries->name;
        tensors[count++] = strstr(entries->name, ".kind")
                               ? tensor_from_data(value, DTYPE_U8, SHAPE((int64_t)strlen(value)))
                               : T(value, .dtype = DTYPE_F64);
    }
    EXPECT(safetensors_save((NamedTensors){{count, tensors}, names}, "file"));
}

static Run small_run(void) {
    Run r = {.model = nn_linear(1, 1, .bias = false)};
    r.optimizer = optim_sgd(module_parameters(r.model));
    r.schedule = schedule_constant(r.optimizer, .factor = 0.5);
    return r;
}

TEST(version_1_opens) {
    Run r = small_run();
    Tensor *weight = module_parameter(r.model, "weight");
    write_entries(sgd_file, (Entry){0});
    EXPECT(checkpoint_load("file", PARTS(r)) && r.epoch == 2 && r.step == 4);
    EXPECT(tensor_set_grad(weight, T("[[1.]]")) && optim_step(r.optimizer) &&
           schedule_step(r.schedule));
    EXPECT(tensor_item(weight) == 3 - 0.5 * (0.25 * 8 + 0.5 * (1 + 3)) &&
           optim_get_lr(r.optimizer, 0) == 1);
    run_free(r);

    Optimizer *adamw = optim_adamw(TENSORS(weight = LEAF("3.")));
    write_entries(adamw_file, (Entry){0});
    EXPECT(checkpoint_load("file", .optimizer = adamw) && tensor_set_grad(weight, T("1.")) &&
           optim_step(adamw));
    EXPECT_NEAR(tensor_item(weight), 1.5 - 0.5 * (3 / 0.75) / (sqrt(1.75 / 0.4375) + 2), 1e-6);
    optim_free(adamw);
}

TEST(a_checkpoint_that_does_not_fit_changes_nothing) {
    static const struct {
        Entry change;
        const char *message;
    } cases[] = {
        {{"checkpoint.version", "2"}, "format version is 2"},
        {{"checkpoint.version", NULL}, "module_load"},
        {{"model.weight", NULL},
         "checkpoint_load: the saved state does not match the module; it lacks weight"},
        {{"model.weight", "[1, 2]"}, "weight has the shape [2]"},
        {{"optimizer.kind", "adamw"}, "\"adamw\", but \"sgd\" here"},
        {{"optimizer.kind", NULL}, "file: it was saved without optimizer.kind"},
        {{"optimizer.param_groups.count", "2"}, "same groups"},
        {{"optimizer.param_groups.0.count", "2"}, "same groups"},
        {{"optimizer.param_groups.0.lr", "nan"}, "lr is nan"},
        {{"optimizer.param_groups.0.dampening", "2"}, "out of range"},
        {{"optimizer.state.0.step", "1.5"}, "whole number"},
        {{"optimizer.state.0.momentum_buffer", "[1]"}, "should be floating point [1, 1]"},
        {{"schedule.kind", "one_cycle"}, "\"constant\" here"},
        {{"schedule.last_epoch", "1e300"}, "out of range"},
        {{"step", "-1"}, "step is -1"},
    };
    Run r = small_run();
    EXPECT(checkpoint_save("before", PARTS(r)));
    for (int i = 0; i < TAPER_LENGTH(cases); i++) {
        write_entries(sgd_file, cases[i].change);
        EXPECT_REFUSED(checkpoint_load("file", PARTS(r)), cases[i].message);
        EXPECT(checkpoint_save("after", PARTS(r)) && run("cmp before after").status == 0);
    }
    run_free(r);
}

TEST(bad_parts_of_a_checkpoint_are_refused) {
    Run r = small_run();
    EXPECT_REFUSED(checkpoint_save("file"), "no part");
    EXPECT_REFUSED(checkpoint_save("file", .model = r.model,
                                   .optimizer = optim_sgd(TENSORS(LEAF("1.")), .lr = -1)),
                   ".lr");
    EXPECT_REFUSED(checkpoint_save("file", .step = &(int64_t){-1}), ".step", "-1");
    EXPECT(!file_exists("file"));
    EXPECT_REFUSED(checkpoint_save("no/such", PARTS(r)), "no/such");
    EXPECT_REFUSED(checkpoint_load("file", PARTS(r)), "file", "No such file");
    run_free(r);
}
