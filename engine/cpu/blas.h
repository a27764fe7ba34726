/* OpenBLAS, loaded when the first large product or factorisation comes. */
#ifndef TAPER_ENGINE_CPU_BLAS_H
#define TAPER_ENGINE_CPU_BLAS_H

#include "engine/cpu/product.h"

/* Computes a product of plain strided matrices, without its bias and activation. Returns false,
 * having done nothing, where BLAS cannot do it or our own kernel is faster. */
bool blas_multiply(const Product *product);

/* A routine of OpenBLAS, or NULL if either is missing. */
void *blas_symbol(const char *name);

int blas_enter(void);
void blas_leave(const int *own_count);
/* Until the end of the block this thread may call those routines, which then start no threads. */
#define CALLING_BLAS TAPER_GUARD(int, blas_leave) = blas_enter()

#endif
