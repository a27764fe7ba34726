/* The library as programs meet it. */
#include "tests/support.h"

static const char *const examples[] = {"tensors", "module", "train"};
static int example_count(void) { return TAPER_LENGTH(examples); }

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
    Result result = run("\"$TAPER_BUILD/examples/%s\"", examples[_i]);
    if (result.status != 0)
        fail_at(HERE, "%s ended with %d: %s", examples[_i], result.status, result.err);
    expect_same_output(result.out,
                       read_file(text("%s/examples/%s.out", TAPER_ROOT, examples[_i]), NULL));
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
