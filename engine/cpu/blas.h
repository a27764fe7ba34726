/* OpenBLAS, loaded when the first large product comes. */
#ifndef TAPER_ENGINE_CPU_BLAS_H
#define TAPER_ENGINE_CPU_BLAS_H

#include "engine/cpu/product.h"

/* Computes a product of plain strided matrices, without its bias and activation. Returns false,
 * having done nothing, where BLAS cannot do it or our own kernel is faster. */
bool blas_multiply(const Product *product);

#endif
