/* The dtypes, and converting between them. */
#include <stdio.h>
#include <taper/taper.h>

static void converting(void) {
    Tensor *x = tensor_parse("[1.23, 4.56, 7.89]");
    tensor_print(tensor_type(x, DTYPE_I32));
    tensor_print(tensor_to(x, .dtype = DTYPE_F64));
    Tensor *model = tensor_parse("[1, 2]", .dtype = DTYPE_I16);
    tensor_print(tensor_to_like(tensor_zeros(SHAPE(3)), model));

    puts("\nThe short forms:");
    tensor_print(tensor_float(model));
    tensor_print(tensor_double(model));
    tensor_print(tensor_half(x));
    tensor_print(tensor_long(x));
    tensor_print(tensor_int(x));
    tensor_print(tensor_bool(tensor_parse("[0., 0.5]")));
}

static void what_is_lost(void) {
    puts("\nWhat an integer cannot hold becomes the nearest that it can:");
    tensor_print(tensor_int(tensor_parse("[1e10, -1e10]")));

    Tensor *halves = tensor_half(tensor_parse("[0.1, 0.2]"));
    printf("\nIn float16, 0.1 and 0.2 are %.5f and %.5f.\n",
           tensor_item(tensor_select(halves, 0, 0)), tensor_item(tensor_select(halves, 0, 1)));
    printf("Their sum is %.5f in float32, and %.4f in float16.\n",
           tensor_item(tensor_sum(halves, .dtype = DTYPE_F32)), tensor_item(tensor_sum(halves)));
}

static void all_of_them(void) {
    puts("\nEach dtype, its bytes, and [0, 3] times itself:");
    for (DType dtype = DTYPE_BOOL; dtype <= DTYPE_C128; dtype++) {
        Tensor *x = tensor_parse("[0, 3]", .dtype = dtype);
        printf("%-10s %2zu  %s\n", dtype_name(dtype), dtype_itemsize(dtype),
               tensor_repr(tensor_mul(x, x)));
    }
}

int main(void) {
    taper_exit_on_error();
    converting();
    what_is_lost();
    all_of_them();
}
