/* program.c in C++, which has no call macros. */
#include <taper/taper.h>

int main() {
    taper_exit_on_error();
    Tensor *x = tensor_requires_grad_(tensor_parse("[1., 2., 3.]", taper_tensor_options()), true);
    tensor_backward(tensor_dot(x, x, taper_out_options()), taper_backward_options());
    tensor_print(tensor_grad(x));
}
