/* Optimizers and schedules. Reference values are PyTorch's, after six steps on sum(w^4). */
#include "engine/cpu/kernels.h"
#include "tests/support.h"

static Tensor *start(void) { return T("[1, -2, 3]", .dtype = DTYPE_F64, .requires_grad = true); }

/* Frees the optimizer and the schedule, and returns each step's learning rate. */
static Tensor *descend(Tensor *w, Optimizer *optimizer, Schedule *schedule) {
    double rates[6];
    for (int step = 0; step < 6; step++) {
        TENSOR_SCOPE;
        rates[step] = optim_get_lr(optimizer, 0);
        optim_zero_grad(optimizer);
        EXPECT(tensor_backward(tensor_sum(tensor_pow(w, 4))) && optim_step(optimizer) &&
               (!schedule || schedule_step(schedule)));
    }
    optim_free(optimizer);
    schedule_free(schedule);
    return tensor_from_data(rates, DTYPE_F64, SHAPE(6));
}

#define EXPECT_ENDS_AT(expected, make, ...)                                                        \
    do {                                                                                           \
        Tensor *w = start();                                                                       \
        descend(w, make(TENSORS(w), __VA_ARGS__), NULL);                                           \
        EXPECT_CLOSE(w, T(expected, .dtype = DTYPE_F64), 1e-10);                                   \
    } while (0)

TEST(sgd_is_pytorchs) {
    EXPECT_ENDS_AT("[0.815068594241, -1.11276061909, 1.1646168355]", optim_sgd, .lr = 0.01);
    EXPECT_ENDS_AT("[0.623076358078, 0.0976885197964, -2.49257419856]", optim_sgd, .lr = 0.01,
                   .momentum = 0.9, .dampening = 0.5, .weight_decay = 0.1);
    EXPECT_ENDS_AT("[0.455116144469, 0.329369448768, -1.84569547328]", optim_sgd, .lr = 0.01,
                   .momentum = 0.9, .nesterov = true);
}

TEST(adamw_is_pytorchs) {
    EXPECT_ENDS_AT("[0.452593471989, -1.41050463723, 2.3955163378]", optim_adamw, .lr = 0.1);
    EXPECT_ENDS_AT("[0.445618711812, -1.20669613394, 2.01661425415]", optim_adamw, .lr = 0.1,
                   .beta1 = 0.5, .beta2 = 0.9, .eps = 0.1, .weight_decay = 0.3);
}

TEST(one_cycle_is_pytorchs) {
    Tensor *w = start();
    Optimizer *optimizer = optim_adamw(TENSORS(w));
    Tensor *rates = descend(w, optimizer, schedule_one_cycle(optimizer, 0.1, 6, .pct_start = 0.5));
    EXPECT_CLOSE(rates, T("[0.004, 0.052, 0.1, 0.0750001, 0.0250003, 4e-07]", .dtype = DTYPE_F64),
                 1e-12);
    EXPECT_CLOSE(w, T("[0.792874323311, -1.78619601128, 2.78241065133]", .dtype = DTYPE_F64),
                 1e-10);

    optimizer = optim_sgd(TENSORS(w = start()));
    descend(w, optimizer, schedule_one_cycle(optimizer, 0.01, 6));
    EXPECT_CLOSE(w, T("[0.779348345433, -0.553322617324, -1.31019989044]", .dtype = DTYPE_F64),
                 1e-10);
}

TEST(one_cycle_is_sound_at_its_limits) {
    for (int steps = 1; steps <= 4; steps++) {
        for (int quarters = 0; quarters <= 4; quarters++) {
            Tensor *w = start();
            Optimizer *optimizer = optim_adamw(TENSORS(w));
            double *rates = values_of(
                descend(w, optimizer,
                        schedule_one_cycle(optimizer, 0.1, steps, .pct_start = quarters / 4.0)));
            for (int i = 0; i < 6; i++)
                EXPECT(rates[i] > 0 && rates[i] <= 0.1 && (i < steps || rates[i] == rates[i - 1]));
        }
    }
}

TEST(constant_scales_its_first_steps) {
    Tensor *w = start();
    Optimizer *optimizer = optim_adamw(TENSORS(w), .lr = 0.5);
    EXPECT_VALUES(
        descend(w, optimizer, schedule_constant(optimizer, .factor = 0.25, .total_iters = 2)),
        "[0.125, 0.125, 0.5, 0.5, 0.5, 0.5]");
}

TEST(cosine_annealing_is_pytorchs) {
    Tensor *w = start();
    Optimizer *optimizer = optim_adamw(TENSORS(w), .lr = 0.1);
    EXPECT_REFUSED(schedule_cosine_annealing(optimizer, 0), "t_max");
    EXPECT_REFUSED(schedule_cosine_annealing(optimizer, 2, .eta_min = -1), ".eta_min");
    EXPECT_CLOSE(descend(w, optimizer, schedule_cosine_annealing(optimizer, 2, .eta_min = 0.02)),
                 T("[0.1, 0.06, 0.02, 0.06, 0.1, 0.06]", .dtype = DTYPE_F64), 1e-15);
}

TEST(one_pass_serves_any_parameters) {
    for (int isa = 0; isa_supported(isa); isa++) {
        EXPECT(isa_select(isa_supported(isa)));
        Tensor *gapped = tensor_select(tensor_randn(SHAPE(301, 2)), 1, 1);
        TensorList own =
            TENSORS(tensor_randn(SHAPE(40001)), T("[]"), tensor_t(tensor_randn(SHAPE(131, 257))),
                    gapped, tensor_randn(SHAPE(9), .dtype = DTYPE_BF16));
        Tensor *expected[5];
        for (int i = 0; i < own.count; i++) {
            Tensor *grad = tensor_to_like(tensor_add(tensor_rand(tensor_shape(own.items[i])), 0.5),
                                          own.items[i]);
            expected[i] =
                tensor_sub(tensor_mul(tensor_type(own.items[i], DTYPE_F64), 1 - 0.25 * 0.5),
                           0.25); /* Adam's first step is lr. */
            EXPECT(tensor_set_grad(own.items[i], grad));
        }
        Optimizer *optimizer = optim_adamw(own, .lr = 0.25, .weight_decay = 0.5);
        EXPECT(optim_step(optimizer));
        for (int i = 0; i < own.count; i++)
            EXPECT_CLOSE(own.items[i], expected[i], i == 4 ? 4e-3 : 1e-6);
        optim_free(optimizer);
    }
}

TEST(groups_have_their_own_settings) {
    Tensor *a = LEAF("1."), *b = LEAF("1."), *unused = LEAF("1.");
    Optimizer *optimizer = optim_sgd(TENSORS(a, a, unused), .lr = 0.5, .weight_decay = 0.5);
    EXPECT(optim_add_param_group(optimizer, TENSORS(b), .weight_decay = 0) &&
           optim_set_lr(optimizer, 1, 0.25));
    Tensor *loss = tensor_mul(a, b);
    EXPECT(tensor_backward(loss, .retain_graph = true) && optim_step(optimizer));
    EXPECT_VALUES(tensor_stack(TENSORS(a, b, unused), 0), "[0.25, 0.75, 1]");
    EXPECT_REFUSED(tensor_backward(loss), "changed in place");
    EXPECT_REFUSED(optim_add_param_group(optimizer, TENSORS(a)), "another group");
    EXPECT_REFUSED(optim_set_lr(optimizer, 2, 1), "no group 2");
    optim_free(optimizer);
}

TEST(bad_settings_are_refused) {
    TensorList w = TENSORS(start());
    EXPECT_REFUSED(optim_sgd(w, .lr = -1), ".lr");
    EXPECT_REFUSED(optim_sgd(w, .lr = NAN), ".lr");
    EXPECT_REFUSED(optim_sgd(w, .nesterov = true), ".momentum");
    EXPECT_REFUSED(optim_adamw(w, .beta2 = 1), ".beta2", "below 1");
    EXPECT_REFUSED(optim_adamw(tensor_list(NULL, 0)), "empty");
    EXPECT_REFUSED(optim_adamw(TENSORS(tensor_neg(start()))), "leaves");
    EXPECT_REFUSED(schedule_step(schedule_constant(optim_sgd(module_parameters(NULL)))),
                   "module_parameters");
}

TEST(clipping_scales_only_large_gradients) {
    Tensor *a = LEAF("[0., 0.]"), *b = LEAF("0.");
    TensorList all = TENSORS(a, b, a, LEAF("1."));
    EXPECT(tensor_set_grad(a, T("[3., 0.]")) && tensor_set_grad(b, T("-4.")));
    EXPECT_VALUES(optim_clip_grad_norm_(all, 6), "5");
    EXPECT_VALUES(optim_clip_grad_norm_(all, 1), "5");
    EXPECT_CLOSE(tensor_grad(a), T("[0.6, 0]"), 1e-6);
    EXPECT_CLOSE(tensor_grad(b), T("-0.8"), 1e-6);
}

TEST(a_constant_schedule_keeps_a_rate_set_by_hand) {
    Optimizer *optimizer = optim_sgd(TENSORS(LEAF("1.")), .lr = 1);
    Schedule *schedule = schedule_constant(optimizer, .factor = 0.5, .total_iters = 2);
    EXPECT(optim_set_lr(optimizer, 0, 0.125) && schedule_step(schedule));
    EXPECT(optim_get_lr(optimizer, 0) == 0.125);
    EXPECT(schedule_step(schedule) && schedule_step(schedule));
    EXPECT(optim_get_lr(optimizer, 0) == 0.25);
    schedule_free(schedule);
    optim_free(optimizer);
}
