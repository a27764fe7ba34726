/* Text in files, and datasets of it. */
#ifndef TAPER_TEXTS_H
#define TAPER_TEXTS_H

#include "data.h"

TAPER_BEGIN_API

/* `.length` receives the text's length in bytes. */
typedef struct {
    int64_t *length;
    char end;
} TextLoadOptions;
#define TextLoadOptions_DEFAULTS .length = NULL
TextLoadOptions taper_text_load_options(void);

/* The text of a file or pipe as UTF-8, without a byte order mark and with "\n" for each line end.
 * It lives with the scope. The file may be UTF-8, UTF-16, UTF-32 or, with a note on standard error,
 * Windows-1252. A binary or damaged one is an error that gives the line. */
char *text_load(const char *path, TextLoadOptions options);

TAPER_END_API

#ifndef __cplusplus
#define text_load(path, ...)                                                                       \
    TAPER_CALL(text_load(path, TAPER_OPTIONS(TextLoadOptions, __VA_ARGS__)))
#endif

#endif
