/* The op table: products and linear algebra. */
#include "tests/op_table.h"

/* clang-format off */

/* ---- Products ---- */
OP(tensor_matmul, tensor_matmul(x[0], x[1]), NUMBERS,
   "3 3; 2x3 3; 3 3x2; 2x3 3x4; 2x0 0x3; 0x2 2x3; 2x2x3 3x2; 3 2x3x2; 2x1x2x3 3x3x2; 67x301 301x83; 5x33x47 5x47x19; 7x2500 2500x9",
   "() 3; 2x3 4x5; 3 4; 2x2x3 3x3x2")

/* clang-format on */
