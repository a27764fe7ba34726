#include "data/tokenizer/table.h"

typedef struct Slot {
    int32_t first, second;
    int32_t successor; /* The value plus one, so that a zeroed slot is free. */
} Slot;

/* The pair's slot, or the free one where it belongs. */
static Slot *find(const Table *table, int32_t first, int32_t second) {
    uint64_t hash = ((uint64_t)first << 32 | (uint32_t)second) * UINT64_C(0x9E3779B97F4A7C15);
    for (size_t i = hash >> (64 - __builtin_ctzll(table->capacity));; i++) {
        Slot *slot = &table->slots[i & (table->capacity - 1)];
        if (!slot->successor || (slot->first == first && slot->second == second)) return slot;
    }
}

static bool grow(Table *table) {
    Table larger = {.count = table->count,
                    .capacity = table->capacity ? 2 * table->capacity : 1024};
    if (!(larger.slots = memory_zeroed(larger.capacity, sizeof(Slot)))) return false;
    for (size_t i = 0; i < table->capacity; i++) {
        Slot old = table->slots[i];
        if (old.successor) *find(&larger, old.first, old.second) = old;
    }
    free(table->slots);
    *table = larger;
    return true;
}

int32_t table_get(const Table *table, int32_t first, int32_t second) {
    return table->count ? find(table, first, second)->successor - 1 : ABSENT;
}

bool table_set(Table *table, int32_t first, int32_t second, int32_t value) {
    if (3 * table->count >= 2 * table->capacity && !grow(table)) return false;
    Slot *slot = find(table, first, second);
    table->count += !slot->successor;
    *slot = (Slot){first, second, value + 1};
    return true;
}

/* What follows the last byte of a key, and leads to its value. */
enum { END_OF_KEY = 256 };

bool trie_set(Table *trie, Span key, int32_t value) {
    int32_t node = ROOT;
    for (size_t i = 0; i < key.length; i++) {
        int32_t next = table_get(trie, node, (uint8_t)key.data[i]);
        if (next == ABSENT) {
            next = (int32_t)trie->count + 1;
            if (!table_set(trie, node, (uint8_t)key.data[i], next)) return false;
        }
        node = next;
    }
    return table_set(trie, node, END_OF_KEY, value);
}

int32_t trie_walk(const Table *trie, int32_t node, Span text) {
    for (size_t i = 0; i < text.length && node != ABSENT; i++)
        node = table_get(trie, node, (uint8_t)text.data[i]);
    return node;
}

int32_t trie_get(const Table *trie, int32_t node, Span text) {
    return table_get(trie, trie_walk(trie, node, text), END_OF_KEY);
}

int32_t trie_longest(const Table *trie, int32_t node, Span text, size_t *length) {
    int32_t longest = ABSENT;
    for (size_t i = 0; i < text.length; i++) {
        if ((node = table_get(trie, node, (uint8_t)text.data[i])) == ABSENT) break;
        int32_t value = table_get(trie, node, END_OF_KEY);
        if (value != ABSENT) longest = value, *length = i + 1;
    }
    return longest;
}
