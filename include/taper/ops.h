/* The ops on tensors.
 *
 * Operands broadcast and promote as in PyTorch. A name that ends in an underscore writes into its
 * first argument and returns it; such a function shares the comment of the one before it. */
#ifndef TAPER_OPS_H
#define TAPER_OPS_H

#include "arithmetic.h"
#include "arranging.h"
#include "compare.h"
#include "convert.h"
#include "indexing.h"
#include "reductions.h"
#include "sorting.h"
#include "unary.h"
#include "views.h"

#endif
