/* Runs all tests, or with CK_RUN_CASE=autograd those of test_autograd.c. */
#include <ftw.h>
#include <unistd.h>

#include "tests/support.h"

enum { MAX_TESTS = 1024, SECONDS_PER_TEST = 600 };

static struct {
    const TTest *test;
    int (*repeats)(void);
    char case_name[64];
} tests[MAX_TESTS];
static int test_count;

void register_test(const TTest *test, int (*repeats)(void)) {
    if (test_count == MAX_TESTS) abort();
    const char *name = strstr(test->file, "test_") + strlen("test_");
    tests[test_count].test = test;
    tests[test_count].repeats = repeats;
    snprintf(tests[test_count++].case_name, sizeof tests->case_name, "%.*s",
             (int)strcspn(name, "."), name);
}

_Atomic int reported_errors;

static void count_error(const char *message, void *user) {
    (void)message, (void)user;
    reported_errors++;
}

static TensorScope scope;

static void set_up(void) {
    char folder[] = "test-XXXXXX";
    EXPECT(mkdtemp(folder) && chdir(folder) == 0);
    taper_set_error_handler(count_error, NULL);
    taper_manual_seed(0);
    scope = tensor_scope_begin();
}

static void tear_down(void) {
    tensor_scope_end(&scope);
    if (taper_live_tensors() != 0)
        fail_at(HERE, "%ld tensors are left alive", (long)taper_live_tensors());
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static Suite *build_suite(void) {
    Suite *suite = suite_create("taper");
    TCase *current = NULL;
    for (int i = 0; i < test_count; i++) {
        if (i == 0 || strcmp(tests[i].case_name, tests[i - 1].case_name) != 0) {
            current = tcase_create(tests[i].case_name);
            tcase_add_checked_fixture(current, set_up, tear_down);
            tcase_set_timeout(current, SECONDS_PER_TEST);
            suite_add_tcase(suite, current);
        }
        tcase_add_loop_test(current, tests[i].test, 0, tests[i].repeats ? tests[i].repeats() : 1);
    }
    return suite;
}

int main(void) {
    char scratch[] = "/tmp/taper-tests-XXXXXX";
    if (!mkdtemp(scratch) || chdir(scratch) != 0) return perror(scratch), EXIT_FAILURE;
    SRunner *runner = srunner_create(build_suite());
    srunner_run_all(runner, CK_ENV);
    int total = srunner_ntests_run(runner), failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);

    printf("%d passed, %d failed\n", total - failed, failed);
    /* Check itself is content if a mistyped CK_RUN_CASE selects nothing. */
    return total > 0 && failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
