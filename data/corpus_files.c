/* The files of a corpus, and the characters in them. */
#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <sys/stat.h>

#include <taper/texts.h>

#include "data/corpus.h"
#include "data/text_file.h"
#include "engine/error.h"
#include "engine/scope.h"

typedef struct {
    const char *path; /* The file's that is being read. */
    bool notes;
    TakeText *take;
    void *user;
    char last; /* The file's latest byte, if it has had any. */
    int64_t texts, binaries;
} Walk;

static bool pass_on(void *user, Span text) {
    Walk *w = user;
    if (text.length == 0) return true;
    w->last = text.data[text.length - 1];
    return w->take(w->user, w->path, text);
}

static bool read_file(Walk *w) {
    w->last = 0;
    if (!text_file_read(w->path, w->notes, pass_on, w)) return false;
    if (!w->last) return true;
    w->texts++;
    return (w->last == '\n' || pass_on(w, span_of("\n"))) && w->take(w->user, w->path, span_of(""));
}

static bool visit(Walk *w, FTS *tree, FTSENT *entry) {
    bool is_within = entry->fts_level > FTS_ROOTLEVEL;
    w->path = entry->fts_path;
    if (is_within && entry->fts_name[0] == '.') return fts_set(tree, entry, FTS_SKIP), true;
    switch (entry->fts_info) {
    case FTS_DNR:
    case FTS_ERR:
    case FTS_NS: return REFUSE(w, "%s", strerror(entry->fts_errno));
    case FTS_SLNONE: return REFUSE(w, "it is a link to nothing");
    case FTS_DEFAULT: return is_within || REFUSE(w, "it is a pipe or device; save it as a file");
    case FTS_F:
        if (!is_within || !text_file_is_binary(w->path)) return read_file(w);
        if (w->binaries++ == 0 && w->notes)
            fprintf(stderr, "taper: binary files are left out, such as %s\n", w->path);
        return true;
    default: return true;
    }
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void close_tree(void *tree) { fts_close(tree); }

bool corpus_walk(const char *path, bool notes, TakeText *take, void *user) {
    TENSOR_SCOPE;
    Walk *w = &(Walk){.path = path, .notes = notes, .take = take, .user = user};
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    if (!tree) return REFUSE(w, "%s", strerror(errno));
    if (!scope_adopt(tree, close_tree)) return false;
    for (FTSENT *entry; errno = 0, (entry = fts_read(tree));)
        if (!visit(w, tree, entry)) return false;
    w->path = path;
    if (errno) return REFUSE(w, "%s", strerror(errno));
    return w->texts || REFUSE(w, "it has no text%s", w->binaries ? ", only binary files" : "");
}

/* ---- Characters ---- */

typedef struct {
    bool has[0x110000];
    Bytes distinct;
} Alphabet;

static bool collect(void *user, const char *file, Span text) {
    (void)file;
    Alphabet *alphabet = user;
    for (size_t offset = 0; offset < text.length;) {
        int32_t c = utf8_next(text, &offset);
        if (!alphabet->has[c] && !bytes_append_character(&alphabet->distinct, c)) return false;
        alphabet->has[c] = true;
    }
    return true;
}

char *text_characters(const char *path) {
    Alphabet *alphabet = PRESENT(path) ? memory_zeroed(1, sizeof *alphabet) : NULL;
    if (!alphabet) return NULL;
    bool is_read = corpus_walk(path, false, collect, alphabet);
    char *distinct = scope_adopt(alphabet->distinct.items, free);
    free(alphabet);
    return is_read ? distinct : NULL;
}
