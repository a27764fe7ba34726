/* A hash table from pairs of numbers to numbers, none of them negative, and a trie made of one. */
#ifndef TAPER_DATA_TOKENIZER_TABLE_H
#define TAPER_DATA_TOKENIZER_TABLE_H

#include "data/tokenizer/unicode.h"

enum { ABSENT = -1 };

/* It starts zeroed, and its owner frees `slots`. */
typedef struct {
    struct Slot *slots;
    size_t count, capacity;
} Table;

int32_t table_get(const Table *table, int32_t first, int32_t second);
bool table_set(Table *table, int32_t first, int32_t second, int32_t value);

/* A trie maps a node and a byte to the next node. Each of these takes ABSENT for a node too. */
enum { ROOT = 0 };
bool trie_set(Table *trie, Span key, int32_t value);
/* The node that `text` leads to from `node`. */
int32_t trie_walk(const Table *trie, int32_t node, Span text);
/* The value of the key that `text` completes from `node`. */
int32_t trie_get(const Table *trie, int32_t node, Span text);
/* The same for the longest start of `text` that completes one, whose length it gives. */
int32_t trie_longest(const Table *trie, int32_t node, Span text, size_t *length);

#endif
