/* Sharing memory without a copy, and NumPy's files. numpy_bridge.py is the Python side. */
#include <stdio.h>
#include <taper/taper.h>

static void show(const float *memory, Tensor *x) {
    printf("C sees %g %g %g; taper sees %s\n", memory[0], memory[1], memory[2], tensor_repr(x));
}

int main(void) {
    TENSOR_SCOPE;
    taper_set_error_handler(NULL, NULL); /* We print the one error that we expect. */

    puts("Our memory, and taper adds 1");
    static float ours[] = {1, 1, 1}; /* It must outlive the tensor, or come with a .deleter. */
    Tensor *x = tensor_from_blob(ours, SHAPE(3));
    tensor_add_(x, 1);
    show(ours, x);

    puts("taper's memory, and we add 1");
    x = tensor_ones(SHAPE(3));
    float *theirs = tensor_data(x);
    for (int i = 0; i < 3; i++) theirs[i] += 1;
    show(theirs, x);

    puts("A column-major matrix, by its strides");
    static int32_t columns[] = {1, 2, 3, 4, 5, 6};
    Tensor *matrix =
        tensor_from_blob(columns, SHAPE(2, 3), .dtype = DTYPE_I32, .strides = SHAPE(1, 2));
    tensor_print(matrix);

    puts("DLPack lends a tensor on the CPU that needs no gradients");
    Tensor *weights = tensor_ones(SHAPE(3), .requires_grad = true);
    if (!tensor_to_dlpack(weights)) puts(taper_error());
    taper_exit_on_error();
    Tensor *borrowed = tensor_from_dlpack(tensor_to_dlpack(tensor_detach(weights)));
    tensor_add_(borrowed, 1);
    tensor_print(weights);

    puts("A file for numpy.load, or from numpy.save");
    npy_save(matrix, "matrix.npy");
    tensor_print(npy_load("matrix.npy"));
}
