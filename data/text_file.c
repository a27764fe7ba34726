#include "data/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdio.h>

#include <taper/texts.h>

#include "engine/error.h"
#include "engine/scope.h"

DEFINE_DEFAULTS(TextLoadOptions, taper_text_load_options)

enum { BLOCK = 1 << 16, LONGEST_CHARACTER = 4 };

typedef struct {
    const char *path, *encoding;
    FILE *file;
    iconv_t converter; /* NULL for UTF-8. */
    int64_t line;
    bool follows_return;
    size_t held; /* How much of `raw` is yet to be used. */
    char raw[BLOCK], decoded[3 * BLOCK];
} Reader;

int64_t count_lines(Span text) {
    int64_t count = 0;
    for (size_t i = 0; i < text.length; i++) count += text.data[i] == '\n';
    return count;
}

/* ---- Blocks ---- */

/* Drops the bytes that were `used`, and reads as many more as fit. */
static bool refill(Reader *r, size_t used) {
    r->held -= used;
    memmove(r->raw, r->raw + used, r->held);
    r->held += fread(r->raw + r->held, 1, BLOCK - r->held, r->file);
    return !ferror(r->file) || REFUSE(r, "%s", strerror(errno));
}

static bool restart(Reader *r) {
    if (fseek(r->file, 0, SEEK_SET) != 0) return REFUSE(r, "%s", strerror(errno));
    return refill(r, r->held);
}

/* The encoding shows only at the end, so a pipe is copied to where it can be read twice. */
static bool copy_pipe(Reader *r) {
    FILE *copy = tmpfile();
    bool is_read = true;
    while (copy && (is_read = refill(r, r->held)) && r->held && fwrite(r->raw, r->held, 1, copy)) {
    }
    if (is_read && (!copy || ferror(copy) || fflush(copy)))
        is_read = REFUSE(r, "cannot make a temporary copy: %s", strerror(errno));
    fclose(r->file);
    r->file = copy;
    return is_read;
}

static void close_reader(void *object) {
    Reader *r = object;
    if (r->file) fclose(r->file);
    if (r->converter) iconv_close(r->converter);
    free(r);
}

static Reader *open_reader(const char *path) {
    Reader *r = scope_adopt(memory_zeroed(1, sizeof *r), close_reader);
    if (!r) return NULL;
    r->path = path, r->line = 1;
    if (!(r->file = fopen(path, "rbe"))) return REFUSE(r, "%s", strerror(errno));
    return (ftell(r->file) >= 0 || copy_pipe(r)) && restart(r) ? r : NULL;
}

/* ---- Encodings ---- */

static bool starts_with(const Reader *r, const char *mark, size_t length) {
    return r->held >= length && memcmp(r->raw, mark, length) == 0;
}

/* The encoding that the first block shows, if any. Without a mark, UTF-16 shows by the zero halves
 * of its spaces and Latin letters. */
static const char *evident_encoding(const Reader *r) {
    if (starts_with(r, "\xEF\xBB\xBF", 3)) return "UTF-8";
    if (starts_with(r, "\xFF\xFE\0\0", 4)) return "UTF-32LE";
    if (starts_with(r, "\0\0\xFE\xFF", 4)) return "UTF-32BE";
    if (starts_with(r, "\xFF\xFE", 2)) return "UTF-16LE";
    if (starts_with(r, "\xFE\xFF", 2)) return "UTF-16BE";
    size_t plain[2] = {0, 0};
    for (size_t i = 0; i < (r->held & ~(size_t)1); i++) {
        uint8_t c = r->raw[i];
        if (r->raw[i ^ 1] != 0) continue;
        if (c == 0) return NULL;
        plain[i % 2] += c < 0x7F && (c >= ' ' || is_white_space(c));
    }
    for (int i = 0; i < 2; i++)
        if (plain[i] > 1 + r->held / 16 + 8 * plain[!i]) return i ? "UTF-16BE" : "UTF-16LE";
    return NULL;
}

/* A log has some control characters, and a damaged text a stray zero, whose line is then named. */
static bool looks_binary(const Reader *r) {
    size_t controls = 0, zeros = 0;
    for (size_t i = 0; i < r->held; i++) {
        controls += (uint8_t)r->raw[i] < ' ' && r->raw[i] != '\x1B' && !is_white_space(r->raw[i]);
        zeros += r->raw[i] == 0;
    }
    return !evident_encoding(r) &&
           (zeros > 4 || controls > 1 + r->held / 16 || starts_with(r, "%PDF-", 5));
}

/* A few of Windows-1252's pairs are UTF-8 by chance, so the majority decides. */
static bool weigh_encodings(Reader *r) {
    int64_t right = 0, wrong = 0;
    for (size_t at = 0; r->held; at = 0) {
        size_t end = r->held < BLOCK ? r->held : BLOCK - LONGEST_CHARACTER;
        while (at < end) {
            bool is_whole = (uint8_t)r->raw[at] < 0x80;
            size_t length =
                is_whole ? 1 : utf8_prefix((Span){r->raw + at, r->held - at}, &is_whole);
            right += is_whole && length > 1, wrong += !is_whole;
            at += is_whole ? length : 1;
        }
        if (!refill(r, at)) return false;
    }
    r->encoding = wrong > right ? "Windows-1252" : "UTF-8";
    return restart(r);
}

static bool choose_encoding(Reader *r) {
    if (looks_binary(r)) return REFUSE(r, "it is a binary file, and not text");
    if (!(r->encoding = evident_encoding(r)) && !weigh_encodings(r)) return false;
    if (strcmp(r->encoding, "UTF-8") == 0) return true;
    iconv_t converter = iconv_open("UTF-8", r->encoding);
    if ((intptr_t)converter == -1)
        return REFUSE(r, "it is %s, which this system's iconv lacks; save it as UTF-8",
                      r->encoding);
    r->converter = converter;
    return true;
}

/* ---- Decoding ---- */

/* Decodes up to a wrong or unfinished character, and says how many bytes that `used`. */
static Span decode(Reader *r, size_t *used) {
    if (!r->converter) {
        *used = utf8_valid_length((Span){r->raw, r->held});
        return (Span){r->raw, *used};
    }
    char *from = r->raw, *to = r->decoded;
    iconv(r->converter, &from, &(size_t){r->held}, &to, &(size_t){sizeof r->decoded});
    *used = from - r->raw;
    return (Span){r->decoded, to - r->decoded};
}

static bool unify_line_ends(Reader *r, Span *text) {
    size_t length = 0;
    for (size_t i = 0; i < text->length; i++) {
        char c = text->data[i];
        if (c == 0)
            return REFUSE(r, "line %" PRId64 " has a zero byte, which no text has", r->line);
        bool is_repeat = c == '\n' && r->follows_return;
        r->follows_return = c == '\r';
        if (is_repeat) continue;
        if (c == '\r' || c == '\n') c = '\n', r->line++;
        r->decoded[length++] = c;
    }
    *text = (Span){r->decoded, length};
    return true;
}

bool text_file_read(const char *path, bool notes, bool (*take)(void *user, Span text), void *user) {
    TENSOR_SCOPE;
    Reader *r = open_reader(path);
    if (!r || !choose_encoding(r)) return false;
    for (bool is_first = true; r->held; is_first = false) {
        size_t used;
        Span text = decode(r, &used);
        if (used == 0)
            return REFUSE(r,
                          "line %" PRId64 " has the byte 0x%02X, which is not valid %s there; "
                          "save the file as UTF-8",
                          r->line, (uint8_t)r->raw[0], r->encoding);
        if (is_first && text.length >= 3 && memcmp(text.data, "\xEF\xBB\xBF", 3) == 0)
            text = span_part(text, 3, text.length);
        if (!unify_line_ends(r, &text) || !take(user, text) || !refill(r, used)) return false;
    }
    if (notes && r->encoding[0] == 'W')
        fprintf(stderr, "taper: %s is not UTF-8, and is read as Windows-1252\n", path);
    return true;
}

bool text_file_is_binary(const char *path) {
    TENSOR_SCOPE;
    Reader *r = open_reader(path);
    return r && looks_binary(r);
}

static bool append(void *bytes, Span text) { return bytes_append(bytes, text); }

char *(text_load)(const char *path, TextLoadOptions options) {
    Bytes all = {0};
    if (!PRESENT(path) || !bytes_append(&all, span_of("")) ||
        !text_file_read(path, true, append, &all))
        return free(all.items), NULL;
    if (options.length) *options.length = (int64_t)all.count;
    return scope_adopt(all.items, free);
}
