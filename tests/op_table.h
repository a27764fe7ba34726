/* The one description of every op, from which test_ops.c derives its tests. */
#ifndef TAPER_TESTS_OP_TABLE_H
#define TAPER_TESTS_OP_TABLE_H

#include "tests/support.h"

#define BIT(dtype) (1U << (dtype))
enum {
    FLOATS = BIT(DTYPE_F16) | BIT(DTYPE_BF16) | BIT(DTYPE_F32) | BIT(DTYPE_F64),
    INTEGERS = BIT(DTYPE_F16) - BIT(DTYPE_U8),
    NUMBERS = FLOATS | INTEGERS,
    REALS = NUMBERS | BIT(DTYPE_BOOL),
    ANY_DTYPE = REALS | BIT(DTYPE_C64) | BIT(DTYPE_C128),
};

/* Samples are separated by semicolons, and a sample's inputs by spaces. An input is its sizes, as
 * in "2x3", or "()" for a 0-d tensor. It has the dtype under test and magnitudes from 0.25 to 2,
 * unless it starts with "+" for positive values, "?" for bools, or "5#" for int64 from 0 to 4. */
typedef struct {
    const char *name; /* Of the public function. */
    Tensor *(*call)(Tensor **x);
    double (*formula)(double a, double b, double c); /* Each element, for an elementwise op. */
    unsigned dtypes;                                 /* It must refuse all others. */
    const char *samples;
    const char *bad_samples; /* It must refuse these. */
} OpRow;

extern const OpRow *op_table[];
int op_count(void);

#endif
