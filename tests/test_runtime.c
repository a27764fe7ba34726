/* Scopes, errors, memory, threads and the locale. */
#include <dirent.h>
#include <locale.h>
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/cpu/kernels.h"
#include "engine/cpu_count.h"
#include "engine/pool.h"
#include "tests/support.h"

/* So that asking for too much memory fails, as it does without the sanitizer. */
__attribute__((visibility("default"))) const char *__asan_default_options(void) { /* NOLINT */
    return "allocator_may_return_null=1";
}

static int exit_status_of(pid_t child) {
    int status;
    EXPECT(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

/* ---- Lifetime ---- */

TEST(a_scope_releases_all_but_what_escapes) {
    Tensor *kept;
    {
        TENSOR_SCOPE;
        {
            TENSOR_SCOPE;
            kept = tensor_keep(T("1"));
            EXPECT(tensor_escape(T("2")) && T("3") && tensor_escape(T("4")));
            EXPECT(taper_live_tensors() == 4);
        }
        EXPECT(taper_live_tensors() == 3);
    }
    EXPECT(taper_live_tensors() == 1 && tensor_item(kept) == 1);
    tensor_release(kept);
}

TEST(a_slot_holds_one_tensor) {
    Tensor *slot = NULL;
    for (int i = 0; i < 3; i++) {
        TENSOR_SCOPE;
        EXPECT(tensor_assign(&slot, tensor_add(slot ? slot : T("0"), 1)) &&
               tensor_assign(&slot, slot));
    }
    EXPECT(!tensor_assign(&slot, NULL) && taper_live_tensors() == 1 && tensor_item(slot) == 3);
    EXPECT(tensor_assign(&slot, TENSOR_NONE) && taper_live_tensors() == 0);
}

TEST(in_place_ops_add_nothing_to_the_scope) {
    Tensor *x = T("[1., 2.]"), *operand;
    EXPECT(tensor_add_(x, 1) && tensor_mul_(x, 2.0) && tensor_copy_(x, 3) &&
           tensor_index_put_(x, 4, IX(0)) && tensor_uniform_(x, 0, 1));
    EXPECT(taper_live_tensors() == 1);
    EXPECT_VALUES(tensor_add_(T("[1.]"), operand = T("[2.]")), "[3]");
    EXPECT_VALUES(operand, "[2]");
}

static void *make_without_a_scope(void *result) {
    *(Tensor **)result = tensor_keep(tensor_add(T("1"), T("2")));
    EXPECT(!taper_error() && autograd_is_enabled() && !T("["));
    return NULL;
}

TEST(a_threads_tensors_and_errors_end_with_it) {
    NO_GRAD;
    pthread_t thread;
    Tensor *result = NULL;
    taper_set_error("the main thread's");
    EXPECT(pthread_create(&thread, NULL, make_without_a_scope, &result) == 0 &&
           pthread_join(thread, NULL) == 0);
    EXPECT(taper_live_tensors() == 1 && tensor_item(result) == 3);
    EXPECT_TEXT(taper_error(), "the main thread's");
    tensor_release(result);
}

/* ---- Errors ---- */

TEST(one_check_covers_an_expression) {
    EXPECT_REFUSED(tensor_backward(
                       tensor_sum(tensor_cat(TENSORS(tensor_add(T("[1, 2]"), T("[1, 2, 3]"))), 0))),
                   "tensor_add", "[2]", "[3]");
    EXPECT_REFUSED(tensor_zeros(tensor_shape(NULL)), "tensor_shape", "NULL");
    taper_set_error("%5000d", 1);
    EXPECT(strlen(taper_error()) > 1000);
    taper_set_error("while %s: %.3s", "testing", taper_error());
    EXPECT_TEXT(taper_error(), "while testing:    ");
}

TEST(exit_on_error_prints_and_exits) {
    pid_t child = fork();
    if (child == 0) {
        EXPECT(freopen("stderr.txt", "w", stderr));
        taper_exit_on_error();
        tensor_zeros(SHAPE(-1));
        _exit(0);
    }
    EXPECT(exit_status_of(child) == 1);
    EXPECT_MENTIONS(read_file("stderr.txt", NULL),
                    "taper: tensor_zeros: the shape [-1] has a negative size\n");
}

/* ---- Memory ---- */

TEST(running_out_of_memory_is_an_error) {
    EXPECT_REFUSED(tensor_zeros(SHAPE(1L << 50)), "tensor_zeros", "out of memory");
    EXPECT_VALUES(tensor_ones(SHAPE(1)), "[1]");
}

TEST(a_steady_step_asks_the_system_for_no_memory) {
    Module *model = model_cnn(SHAPE(1, 12, 12), 10);
    Optimizer *optimizer = optim_adamw(module_parameters(model));
    Tensor *inputs = tensor_randn(SHAPE(16, 1, 12, 12)),
           *targets = tensor_randint(0, 10, SHAPE(16));
    int64_t after_warm_up = 0;
    for (int step = 0; step < 6; step++) {
        TENSOR_SCOPE;
        if (step == 2) after_warm_up = allocator_stats(DEVICE_CPU).system_allocations;
        optim_zero_grad(optimizer);
        EXPECT(tensor_backward(tensor_cross_entropy(module_forward(model, inputs), targets)) &&
               optim_step(optimizer));
    }
    EXPECT(after_warm_up > 0 && allocator_stats(DEVICE_CPU).system_allocations == after_warm_up);
    optim_free(optimizer);
    module_free(model);
}

TEST(the_cache_does_not_hoard) {
    const size_t largest = 64 << 20;
    for (size_t size = largest; size > 1000; size = size * 5 / 6) {
        TENSOR_SCOPE;
        EXPECT(tensor_empty(SHAPE(size), .dtype = DTYPE_U8));
        EXPECT(allocator_stats(DEVICE_CPU).cached_bytes <= largest + (16 << 20));
    }
    taper_empty_cache();
    EXPECT(allocator_stats(DEVICE_CPU).cached_bytes == 0);
}

/* ---- Threads ---- */

static int threads_in_process(void) {
    DIR *tasks = opendir("/proc/self/task");
    EXPECT(tasks);
    int count = -2;
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

static void count_visits(void *visits, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) ((int *)visits)[i]++;
}

TEST(the_pool_runs_each_block_once) {
    enum { COUNT = 1000, ROUNDS = 2000 };
    static int visits[COUNT];
    for (int round = 0; round < ROUNDS; round++) {
        if (round % 500 == 0) taper_set_num_threads(1 + round / 250);
        if (round % 100 == 0) usleep(2000); /* The workers fall asleep. */
        parallel_for(COUNT, 1 + round % 600, count_visits, visits);
    }
    for (int i = 0; i < COUNT; i++) EXPECT(visits[i] == ROUNDS);
    EXPECT(taper_get_num_threads() == 7);
    EXPECT_REFUSED((taper_set_num_threads(-1), taper_get_num_threads() != 7), "-1");
}

TEST(the_thread_count_follows_affinity_and_environment) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    EXPECT(sched_setaffinity(0, sizeof one, &one) == 0 && unsetenv("TAPER_NUM_THREADS") == 0 &&
           unsetenv("OMP_NUM_THREADS") == 0);
    EXPECT(taper_get_num_threads() == 1);
    EXPECT(setenv("OMP_NUM_THREADS", "5", 1) == 0 && default_thread_count() == 5);
    EXPECT(setenv("TAPER_NUM_THREADS", "3", 1) == 0 && default_thread_count() == 3);
}

TEST(the_thread_count_follows_a_cgroup_quota) {
    EXPECT(run("mkdir -p v2/job/step v1/cpu").status == 0);
    write_text("member2", "0::/job/step\n");
    write_text("v2/job/step/cpu.max", "max 100000\n");
    EXPECT(cgroup_cpu_quota("member2", "v2") == INT64_MAX);
    write_text("v2/job/cpu.max", "150000 100000\n");
    EXPECT(cgroup_cpu_quota("member2", "v2") == 2);

    write_text("member1", "5:cpuset:/other\n4:cpu,cpuacct:/docker/hidden\n");
    write_text("v1/cpu/cpu.cfs_period_us", "50000\n");
    write_text("v1/cpu/cpu.cfs_quota_us", "-1\n");
    EXPECT(cgroup_cpu_quota("member1", "v1") == INT64_MAX);
    write_text("v1/cpu/cpu.cfs_quota_us", "100000\n");
    EXPECT(cgroup_cpu_quota("member1", "v1") == 2);
}

static bool multiplies_right(int64_t side) {
    TENSOR_SCOPE;
    Tensor *ones = tensor_ones(SHAPE(side, side));
    return tensor_item(tensor_sum(tensor_eq(tensor_matmul(ones, ones), side))) ==
           (double)(side * side);
}

/* With the portable kernels, a side of 600 goes to OpenBLAS and one of 200 does not. */
TEST(blas_starts_no_threads_and_products_survive_a_fork) {
    EXPECT(isa_select("portable") && setenv("OMP_NUM_THREADS", "8", 1) == 0);
    taper_set_num_threads(2);
    int others = threads_in_process() - 1;
    EXPECT(multiplies_right(200) && multiplies_right(600) && threads_in_process() == others + 2);
    pid_t child = fork();
    if (child == 0)
        _exit(multiplies_right(200) && multiplies_right(600) && threads_in_process() == others + 2
                  ? 0
                  : 1);
    EXPECT(multiplies_right(200) && multiplies_right(600) && exit_status_of(child) == 0);
}

typedef struct {
    Module *model;
    Tensor *input, *expected;
} Inference;

static void *infer(void *argument) {
    const Inference *shared = argument;
    for (int i = 0; i < 20; i++) {
        TENSOR_SCOPE;
        EXPECT_CLOSE(module_forward(shared->model, shared->input), shared->expected, 0);
    }
    return NULL;
}

TEST(threads_share_a_module_in_eval_mode) {
    Inference shared = {model_cnn(SHAPE(1, 16, 16), 10),
                        .input = tensor_randn(SHAPE(16, 1, 16, 16))};
    module_eval(shared.model);
    shared.expected = module_forward(shared.model, shared.input);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) EXPECT(pthread_create(&threads[i], NULL, infer, &shared) == 0);
    for (int i = 0; i < 4; i++) EXPECT(pthread_join(threads[i], NULL) == 0);
    module_free(shared.model);
}

/* ---- The locale ---- */

TEST(numbers_ignore_the_hosts_locale) {
    EXPECT(setenv("LOCPATH", TAPER_BUILD "/locale", 1) == 0 &&
           setlocale(LC_NUMERIC, "de_DE.UTF-8") && unsetenv("LOCPATH") == 0);
    Module *dropout = nn_dropout(0.5);
    EXPECT_REPR(T("[0.5,1.25]"), "tensor([0.5000, 1.2500])");
    EXPECT_MENTIONS(module_repr(dropout), "p=0.5,");
    EXPECT_REFUSED(nn_dropout(1.5), "1.5");
    EXPECT_TEXT(text("%.1f", 0.5), "0,5");
    module_free(dropout);
}
