/* Tokenizers: text to ids and back. */
#ifndef TAPER_TOKENIZER_H
#define TAPER_TOKENIZER_H

#include "tensor.h"

TAPER_BEGIN_API

TAPER_END_API

#endif
