/* What the two kinds of text share. */
#ifndef TAPER_TRAIN_DATA_TEXT_H
#define TAPER_TRAIN_DATA_TEXT_H

#include "train/tokenizer.h"

#endif
