/* The library as programs meet it. */
#include <glob.h>

#include "tests/support.h"

static glob_t outputs;

/* Each example has a file of what it must print. */
static int example_count(void) {
    glob(TAPER_ROOT "/examples/*.out", 0, NULL, &outputs);
    glob(TAPER_ROOT "/examples/tutorials/*.out", GLOB_APPEND, NULL, &outputs);
    return (int)outputs.gl_pathc;
}

/* A loss may differ in its last digit from one instruction set to another. */
static void expect_same_output(const char *actual, const char *expected) {
    while (*expected) {
        size_t length = strcspn(expected, "\n") + 1;
        const char *loss = memmem(expected, length, "loss ", 5);
        size_t exact = loss ? (size_t)(loss - expected) + 5 : length;
        if (strncmp(actual, expected, exact) != 0)
            fail_at(HERE, "expected\n%s\nbut got\n%s", expected, actual);
        if (loss)
            EXPECT_NEAR(strtod(actual + exact, NULL), strtod(expected + exact, NULL),
                        1.01 * pow(10, -(double)(length - exact - 3)));
        actual += strcspn(actual, "\n") + 1;
        expected += length;
    }
    EXPECT_TEXT(actual, "");
}

/* Under `make sanitize`, a leak would fail them. */
TEST_EACH(an_example_prints_pytorchs_numbers, example_count) {
    const char *path = outputs.gl_pathv[_i], *name = path + strlen(TAPER_ROOT);
    Result result = run("\"$TAPER_BUILD%.*s\"", (int)(strlen(name) - strlen(".out")), name);
    if (result.status != 0) fail_at(HERE, "%s ended with %d: %s", name, result.status, result.err);
    expect_same_output(result.out, read_file(path, NULL));
}

TEST(the_exports_are_what_the_headers_declare) {
    char *declared =
        run("cat \"$TAPER_ROOT\"/include/taper/*.h | grep -v '^typedef\\|^static' | sed -n "
            "'s/^[A-Za-z][A-Za-z0-9_ ]*[ *]\\([a-z][a-z0-9_]*\\)(.*/\\1/p' | sort")
            .out;
    EXPECT_MENTIONS(declared, "tensor_add_\n", "taper_add_options\n");
    write_text("declared", declared);
    EXPECT_TEXT(run("nm -D --defined-only -j \"$TAPER_BUILD/libtaper.so\" | grep -v '^_' | sort | "
                    "diff declared -")
                    .out,
                "");
    EXPECT_TEXT(run("nm -g --defined-only -j \"$TAPER_BUILD/libtaper.a\" | grep -v '^_\\|:$\\|^$' "
                    "| sort | diff declared -")
                    .out,
                "");
}

TEST(blas_and_yaml_are_not_loaded_at_start) {
    char *needed = run("readelf -d \"$TAPER_BUILD/libtaper.so\" | grep NEEDED").out;
    EXPECT(strstr(needed, "libc.so") && !strstr(needed, "blas") && !strstr(needed, "yaml") &&
           !strstr(needed, "gomp"));
}
