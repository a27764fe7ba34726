/* Making, saving and freeing tokenizers. Each is read from JSON, also one made of characters. */
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <sys/stat.h>

#include <taper/hub.h>
#include <taper/io.h>

#include "data/tokenizer/pipeline.h"
#include "engine/error.h"

DEFINE_DEFAULTS(CharactersOptions, taper_characters_options)

enum { MAX_FILE_SIZE = 256 << 20, CODE_POINTS = 0x110000 };

/* Takes over `json`, which is read only if it `is_whole`. */
static Tokenizer *from_json(Bytes *json, bool is_whole, const char *path) {
    Tokenizer *tokenizer = is_whole ? memory_allocate(sizeof *tokenizer) : NULL;
    if (!tokenizer) return free(json->items), NULL;
    *tokenizer = (Tokenizer){.references = 1, .json = *json};
    return read_pipeline(tokenizer, path) ? tokenizer : (tokenizer_free(tokenizer), NULL);
}

static bool read_all(FILE *file, const char *path, Bytes *json) {
    struct stat status = {0};
    fstat(fileno(file), &status);
    if (S_ISDIR(status.st_mode))
        return FAIL_IN(NULL, "cannot read %s: it is a folder; use tokenizer_from_pretrained", path);
    char block[1 << 14];
    while (max_i64(status.st_size, (int64_t)json->count) <= MAX_FILE_SIZE) {
        Span read = {block, fread(block, 1, sizeof block, file)};
        if (ferror(file)) return FAIL_IN(NULL, "cannot read %s: %s", path, strerror(errno));
        if (json->count == 0 && read.length >= 3 && memcmp(block, "\xEF\xBB\xBF", 3) == 0)
            read = span_part(read, 3, read.length);
        if (!bytes_append(json, read)) return false;
        if (feof(file) && json->count <= MAX_FILE_SIZE) return true;
    }
    return FAIL_IN(NULL, "cannot read %s: it is larger than the limit of 256 MiB", path);
}

Tokenizer *tokenizer_load(const char *path) {
    if (!PRESENT(path)) return NULL;
    FILE *file = fopen(path, "rbe");
    if (!file) return FAIL_IN(NULL, "cannot read %s: %s", path, strerror(errno));
    Bytes json = {0};
    bool is_whole = read_all(file, path, &json);
    fclose(file);
    return from_json(&json, is_whole, path);
}

Tokenizer *tokenizer_from_pretrained(const char *source) {
    if (!PRESENT(source)) return NULL;
    TAKE_BLAME;
    TENSOR_SCOPE;
    return tokenizer_load(hub_file(source, "tokenizer.json"));
}

/* ---- Characters ---- */

/* NULL if memory runs out. */
static json_t *vocabulary_of(Span text, bool has_special_tokens) {
    uint8_t *seen = calloc(CODE_POINTS / 8, 1);
    json_t *vocabulary = !seen                ? NULL
                         : has_special_tokens ? json_pack("{si si si si}", "[PAD]", 0, "[UNK]", 1,
                                                          "[CLS]", 2, "[SEP]", 3)
                                              : json_object();
    for (size_t offset = 0; vocabulary && offset < text.length;) {
        int32_t c = utf8_next(text, &offset);
        seen[c / 8] |= 1 << c % 8;
    }
    Bytes token = {0};
    for (int32_t c = 0, id = (int32_t)json_object_size(vocabulary); vocabulary && c < CODE_POINTS;
         c++, token.count = 0)
        if (seen[c / 8] >> c % 8 & 1 &&
            (!bytes_append_character(&token, c) ||
             json_object_set_new(vocabulary, token.items, json_integer(id++)) != 0))
            json_decref(vocabulary), vocabulary = NULL;
    free(token.items);
    free(seen);
    return vocabulary;
}

/* Each character is a word. If the unknown token is not in the vocabulary, the library too refuses
 * a new character, which a BPE model would drop. */
Tokenizer *(tokenizer_characters)(const char *text, CharactersOptions options) {
    TAKE_BLAME;
    Span all;
    if (!accept_text("the text", text, options.length, &all)) return NULL;
    if (all.length == 0) return FAIL("the text is empty");
    const char *zero = memchr(text, 0, all.length);
    if (zero)
        return FAIL("the text has a zero at byte offset %td; is it binary, or UTF-16?",
                    zero - text);

    Bytes normalized = {0};
    if (options.special_tokens) {
        Tokenizer nfkc = {.normalizer = {(NormalizerStep[]){DECOMPOSE_COMPATIBLY, COMPOSE}, 2, 2}};
        if (!normalize(&nfkc, all, &normalized)) return free(normalized.items), NULL;
        all = span_of_bytes(&normalized);
    }
    json_t *root = json_pack("{ss s[] s{ss s{ss} ss sb} s{ss} s{ss ss so}}", "version", "1.0",
                             "added_tokens", "pre_tokenizer", "type", "Split", "pattern", "Regex",
                             "[\\s\\S]", "behavior", "Isolated", "invert", false, "decoder", "type",
                             "Fuse", "model", "type", "WordLevel", "unk_token", "[UNK]", "vocab",
                             vocabulary_of(all, options.special_tokens));
    if (root && options.special_tokens &&
        json_object_update_new(root, json_pack("{s{ss} s{ss s[si] s[si]}}", "normalizer", "type",
                                               "NFKC", "post_processor", "type", "BertProcessing",
                                               "cls", "[CLS]", 2, "sep", "[SEP]", 3)) != 0)
        json_decref(root), root = NULL;
    free(normalized.items);
    /* Measured first: with a buffer that cannot grow, jansson leaves out a key and goes on. */
    size_t size = root ? json_dumpb(root, NULL, 0, JSON_INDENT(2)) : 0;
    Bytes json = {malloc(size + 1), size, size + 1};
    bool is_whole =
        size && json.items && json_dumpb(root, json.items, size, JSON_INDENT(2)) == size;
    json_decref(root);
    if (!is_whole) error_raise(NULL, "out of memory");
    return from_json(&json, is_whole, "the characters");
}

/* ---- Saving and freeing ---- */

static bool write_json(FILE *file, void *user) {
    const Bytes *json = user;
    fwrite(json->items, 1, json->count, file);
    return true;
}

bool tokenizer_save(const Tokenizer *tokenizer, const char *path) {
    return PRESENT(tokenizer, path) &&
           taper_replace_file(path, write_json, (void *)&tokenizer->json);
}

void tokenizer_free(Tokenizer *t) {
    if (!t || !references_drop_atomically(&t->references)) return;
    for (size_t i = 0; i < t->tokens.count; i++) free(t->tokens.items[i].text);
    for (size_t i = 0; i < t->pre_tokenizer.count; i++)
        pcre2_code_free(t->pre_tokenizer.items[i].pattern);
    dictionary_clear(&t->added);
    dictionary_clear(&t->added_raw);
    dictionary_clear(&t->added_normalized);
    dictionary_clear(&t->model.vocabulary);
    free(t->model.ranks.slots);
    free(t->model.merged.items);
    free(t->model.continuation.items);
    free(t->json.items);
    free(t->tokens.items);
    free(t->normalizer.items);
    free(t->pre_tokenizer.items);
    free(t->single.items);
    free(t->pair.items);
    free(t->decoder.prefix);
    free(t);
}

/* ---- The vocabulary ---- */

int64_t tokenizer_vocab_size(const Tokenizer *tokenizer) {
    return PRESENT(tokenizer) ? (int64_t)tokenizer->tokens.count : -1;
}

int64_t tokenizer_token_to_id(const Tokenizer *tokenizer, const char *token) {
    if (!PRESENT(tokenizer, token)) return -1;
    int32_t id = dictionary_get(&tokenizer->added, NO_PREFIX, span_of(token));
    return id != ABSENT ? id
                        : dictionary_get(&tokenizer->model.vocabulary, NO_PREFIX, span_of(token));
}

const char *tokenizer_id_to_token(const Tokenizer *tokenizer, int64_t id) {
    if (!PRESENT(tokenizer)) return NULL;
    if ((uint64_t)id < tokenizer->tokens.count && tokenizer->tokens.items[id].text)
        return tokenizer->tokens.items[id].text;
    return FAIL("no token has the id %" PRId64 " in this vocabulary of %zu", id,
                tokenizer->tokens.count);
}
