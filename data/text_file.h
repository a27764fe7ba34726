/* Text files in any usual encoding, read a block at a time. */
#ifndef TAPER_DATA_TEXT_FILE_H
#define TAPER_DATA_TEXT_FILE_H

#include "data/tokenizer/unicode.h"

/* Gives `take` what text_load would, in pieces of whole characters. If it `notes`, it says when it
 * has had to guess the encoding. */
bool text_file_read(const char *path, bool notes, bool (*take)(void *user, Span text), void *user);
/* Whether a file starts as no text does. One that cannot be read does not. */
bool text_file_is_binary(const char *path);

int64_t count_lines(Span text);

#endif
