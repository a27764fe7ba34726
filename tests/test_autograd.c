/* The tape. Each op's own derivative is tested through the op table. */
#include <pthread.h>

#include "engine/storage.h"
#include "tests/support.h"

static Tensor *gradient_of_sum(Tensor *y, Tensor *x) {
    return tensor_list_at(autograd_grad(TENSORS(tensor_sum(y)), TENSORS(x)), 0);
}

static void *run_deep_chain(void *unused) {
    Tensor *x = LEAF("0."), *y = tensor_keep(x);
    for (int i = 0; i < 200000; i++) {
        TENSOR_SCOPE;
        EXPECT(tensor_assign(&y, tensor_add(y, 1)));
    }
    EXPECT(tensor_backward(y));
    tensor_release(y);
    EXPECT_VALUES(tensor_grad(x), "1");
    return unused;
}

TEST(a_deep_chain_needs_no_stack) {
    pthread_t thread;
    pthread_attr_t small_stack;
    EXPECT(pthread_attr_init(&small_stack) == 0 &&
           pthread_attr_setstacksize(&small_stack, 512 << 10) == 0);
    EXPECT(pthread_create(&thread, &small_stack, run_deep_chain, NULL) == 0 &&
           pthread_join(thread, NULL) == 0);
    pthread_attr_destroy(&small_stack);
}

TEST(kinks_have_pytorchs_gradients) {
    Tensor *zero = LEAF("[0.]"), *tied = LEAF("[4., 4., 1.]"), *four = LEAF("4.");
    EXPECT_VALUES(gradient_of_sum(tensor_abs(zero), zero), "[0]");
    EXPECT_VALUES(gradient_of_sum(tensor_relu(zero), zero), "[0]");
    EXPECT_VALUES(gradient_of_sum(tensor_pow(zero, 0), zero), "[0]");
    EXPECT_VALUES(gradient_of_sum(tensor_pow(0, four), four), "0");
    EXPECT_VALUES(gradient_of_sum(tensor_max(tied), tied), "[0.5, 0.5, 0]");
    EXPECT_VALUES(gradient_of_sum(tensor_max_dim(tied, 0).values, tied), "[1, 0, 0]");
    EXPECT_VALUES(gradient_of_sum(tensor_max_pool2d(tensor_view(tied, SHAPE(1, 1, 3)), 0,
                                                    .kernel_hw = SHAPE(1, 3)),
                                  tied),
                  "[1, 0, 0]");
    EXPECT_VALUES(gradient_of_sum(tensor_maximum(four, T("4.")), four), "0.5");
    EXPECT_VALUES(gradient_of_sum(tensor_maximum(T("4."), four), four), "0.5");
}

TEST(repeated_indices_add_up) {
    Tensor *x = LEAF("[1., 2., 3.]");
    EXPECT_VALUES(gradient_of_sum(tensor_index(x, IX(T("[0, 0, 2, 0]"))), x), "[3, 0, 1]");
}

TEST(a_saved_tensor_must_not_change) {
    Tensor *x = LEAF("[0., 0.]"), *y = tensor_exp(x);
    EXPECT(tensor_mul_(tensor_index(y, IX_SLICE(0, 1)), 2));
    EXPECT_REFUSED(tensor_backward(tensor_sum(y)), "tensor_exp", "changed in place");

    Tensor *factor = T("[1., 2.]"), *product = tensor_mul(x, factor);
    EXPECT(tensor_add_(tensor_detach(factor), 1));
    EXPECT_REFUSED(tensor_backward(tensor_sum(product)), "tensor_mul", "changed in place");
}

TEST(only_what_the_derivative_reads_is_saved) {
    Tensor *x = LEAF("[1.]"), *y = tensor_add(x, 0), *z = tensor_mul(y, 3);
    EXPECT(tensor_add_(y, 1));
    EXPECT_VALUES(gradient_of_sum(z, x), "[3]");
}

TEST(backward_frees_the_graph_unless_asked) {
    Tensor *x = LEAF("3."), *y = tensor_mul(x, x);
    EXPECT(tensor_grad(x) == TENSOR_NONE && tensor_backward(y, .retain_graph = true) &&
           tensor_backward(y));
    EXPECT_VALUES(tensor_grad(x), "12");
    EXPECT_REFUSED(tensor_backward(y), "freed", ".retain_graph");
    EXPECT(tensor_set_grad(x, TENSOR_NONE) && tensor_grad(x) == TENSOR_NONE);
}

TEST(a_failed_backward_changes_no_gradient) {
    Tensor *early = LEAF("1."), *late = LEAF("1."), *saved = tensor_exp(early);
    EXPECT(tensor_backward(tensor_mul(late, 5)));
    Tensor *total = tensor_add(saved, tensor_mul(late, 2));
    EXPECT(tensor_add_(tensor_detach(saved), 1));
    EXPECT_REFUSED(tensor_backward(total), "tensor_exp");

    /* This one fails half-way, for want of memory for the gradient of the select. */
    Tensor *part = tensor_select(tensor_expand(early, SHAPE(1L << 46)), 0, 0);
    EXPECT_REFUSED(tensor_backward(tensor_add(part, tensor_mul(late, 2))), "out of memory");
    EXPECT(tensor_grad(early) == TENSOR_NONE);
    EXPECT_VALUES(tensor_grad(late), "5");
}

TEST(backward_checks_its_arguments) {
    Tensor *x = LEAF("[1., 2.]");
    EXPECT_REFUSED(tensor_backward(T("1.")), "does not require gradients");
    EXPECT_REFUSED(tensor_backward(x), "[2]", ".gradient");
    EXPECT_REFUSED(tensor_backward(x, .gradient = T("[1.]")), "[2]", "[1]");
    EXPECT_REFUSED(autograd_grad(TENSORS(tensor_sum(x)), TENSORS(LEAF("1."))).items, "not used");
    EXPECT_REFUSED(tensor_set_grad(x, T("[1, 2]")), "float32", "int64");
    EXPECT_REFUSED(tensor_requires_grad_(tensor_neg(x), false), "leaf");
}

TEST(gradients_are_the_leaves_own) {
    Tensor *a = LEAF("[1., 2.]"), *b = LEAF("[3., 4.]"), *seed = T("[1., 10.]");
    for (int pass = 0; pass < 2; pass++)
        EXPECT(tensor_backward(tensor_add(a, b), .gradient = seed));
    EXPECT(tensor_mul_(tensor_grad(a), 0));
    EXPECT_VALUES(tensor_grad(b), "[2, 20]");
    EXPECT_VALUES(seed, "[1, 10]");
}

TEST(a_gradient_has_its_leafs_strides_and_dtype) {
    Tensor *x = tensor_requires_grad_(tensor_t(tensor_ones(SHAPE(3, 2), .dtype = DTYPE_F16)), true);
    EXPECT(tensor_is_leaf(x) &&
           tensor_backward(tensor_sum(tensor_mul(x, tensor_ones(SHAPE(2, 3))))));
    EXPECT(tensor_dtype(tensor_grad(x)) == DTYPE_F16 && tensor_stride(tensor_grad(x), 0) == 1);
}

TEST(derivatives_go_to_any_order) {
    Tensor *x = LEAF("2."), *y = tensor_pow(x, 4);
    const double expected[] = {32, 48, 48, 24};
    for (int order = 0; order < 4; order++) {
        y = tensor_list_at(autograd_grad(TENSORS(y), TENSORS(x), .create_graph = true), 0);
        EXPECT_NEAR(tensor_item(y), expected[order], 0);
    }
    EXPECT(tensor_grad(x) == TENSOR_NONE);
}

TEST(autograd_grad_stops_at_its_inputs) {
    Tensor *x = LEAF("0."), *middle = tensor_exp(x);
    EXPECT_VALUES(gradient_of_sum(tensor_mul(middle, 3), middle), "3");
    EXPECT(tensor_backward(middle)); /* exp did not run, so it has not been freed. */
}

/* The fixture fails this if any of them stays alive. */
TEST(graphs_hold_no_cycles) {
    Tensor *x = LEAF("[1., 2.]"), *y = tensor_exp(x), *z = tensor_clone(x);
    EXPECT(tensor_mul_(z, z) && tensor_relu_(tensor_index(z, IX(0))));
    EXPECT(tensor_backward(tensor_sum(tensor_mul(y, z)), .create_graph = true));
    EXPECT(tensor_requires_grad(tensor_grad(x)));
}

TEST(a_dropped_result_frees_its_history) {
    Tensor *x = tensor_ones(SHAPE(1000), .requires_grad = true), *kept = NULL;
    size_t before = allocator_stats(DEVICE_CPU).live_bytes;
    {
        TENSOR_SCOPE;
        EXPECT(tensor_assign(&kept, tensor_sum(tensor_exp(tensor_exp(x)))));
    }
    EXPECT(allocator_stats(DEVICE_CPU).live_bytes >= before + 8000);
    tensor_release(kept);
    EXPECT(allocator_stats(DEVICE_CPU).live_bytes == before);
}

TEST(a_leaf_may_die_before_backward) {
    Tensor *x = LEAF("2."), *y;
    {
        TENSOR_SCOPE;
        y = tensor_escape(tensor_mul(x, LEAF("5.")));
    }
    EXPECT(tensor_backward(y));
    EXPECT_VALUES(tensor_grad(x), "5");
}

TEST(leaves_change_only_under_no_grad) {
    Tensor *x = LEAF("[1., 2.]"), *unrecorded;
    EXPECT_REFUSED(tensor_add_(x, 1), "leaf", "NO_GRAD");
    EXPECT_REFUSED(tensor_index_put_(x, 0, IX(0)), "view of a leaf", "NO_GRAD");
    {
        NO_GRAD;
        EXPECT(!autograd_is_enabled() && !tensor_requires_grad(tensor_mul(x, 2)) &&
               tensor_index_put_(x, 5, IX(0)));
        unrecorded = tensor_index(x, IX(1));
    }
    EXPECT_REFUSED(tensor_add_(unrecorded, 1), "view made under NO_GRAD");
    EXPECT_REPR(x, "tensor([5., 2.], requires_grad=True)");
}

TEST(writing_to_a_view_gives_its_base_a_history) {
    Tensor *buffer = tensor_zeros(SHAPE(2, 2)), *earlier = tensor_select(buffer, 1, 1),
           *x = LEAF("[1., 2.]");
    EXPECT(tensor_index_put_(buffer, tensor_mul(x, x), IX(0)) && tensor_requires_grad(buffer) &&
           tensor_requires_grad(earlier));
    EXPECT_VALUES(gradient_of_sum(earlier, x), "[0, 4]");
}
