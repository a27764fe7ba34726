/* What a table is, and the steps of reading one. */
#ifndef TAPER_DATA_TABLE_H
#define TAPER_DATA_TABLE_H

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include <taper/tables.h>

#include "engine/error.h"
#include "engine/memory.h"
#include "engine/scope.h"

/* One line of the file, or several if a quoted cell spans them. */
typedef struct {
    int64_t line, first; /* `first` is its place in the table's cells. */
    int count, used;     /* Its cells, and those up to the last that is not empty. */
} Record;

typedef struct {
    const char *name;
    int place; /* In a record. */
} Heading;

struct Table {
    char *path, *text;
    char *made_names;                         /* For a file without a header. */
    char delimiter, decimal;                  /* `decimal` is 0 unless the user gave it. */
    bool is_surveyed, has_points, has_commas; /* The decimal marks that its numbers show. */
    FILE *notes;
    ARRAY_OF(const char *) cells; /* They point into `text`. */
    ARRAY_OF(Record) rows;
    ARRAY_OF(Heading) columns;
    json_t *by_name, *by_key; /* Columns' numbers; -1 for a key that several share. */
};

static inline const char *record_cell(const Table *table, const Record *record, int place) {
    return place < record->count ? table->cells.items[record->first + place] : "";
}
static inline const char *cell_at(const Table *table, int64_t row, int64_t column) {
    return record_cell(table, &table->rows.items[row], table->columns.items[column].place);
}

static inline int64_t line_of(const Table *table, int64_t row) {
    return table->rows.items[row].line;
}
static inline const char *name_of(const Table *table, int64_t column) {
    return table->columns.items[column].name;
}

#define REFUSE_CELL(table, row, column, format, ...)                                               \
    REFUSE_LINE(table, line_of(table, row), "column %s: " format, quoted(name_of(table, column)),  \
                ##__VA_ARGS__)
#define REFUSE_LINE(table, line, format, ...)                                                      \
    FAIL_IN(NULL, "%s:%" PRId64 ": " format, (table)->path, (int64_t)(line), ##__VA_ARGS__)

/* Splits the text into records, which it leaves in `rows`. It finds the delimiter if that is 0. */
bool table_split(Table *table);
/* Finds the header and the columns, and leaves in `rows` only those that hold data. */
bool table_arrange(Table *table);
/* table_find_column, without the error. */
int64_t table_match_column(const Table *table, const char *name);
/* Tells the user something about a line, or with 0 about the file. */
void table_note(const Table *table, int64_t line, const char *format, ...) TAPER_PRINTF(3);

/* A user's text for a message: quoted, short, and without controls. It lives with the scope. */
const char *quoted(const char *text);
/* What spellings that differ in letter case, Unicode form or a final period share. The caller frees
 * it. */
char *spelling_key(const char *text);
/* Whether the text is in a list such as "|na|null|", in any letter case. */
bool is_one_of(const char *text, const char *list);

/* A JSON object serves as a map from texts to numbers, which are -1 for a text that it lacks. */
static inline int64_t map_get(const json_t *map, const char *key) {
    const json_t *value = json_object_get(map, key);
    return value ? json_integer_value(value) : -1;
}
static inline bool map_set(json_t *map, const char *key, int64_t value) {
    return json_object_set_new_nocheck(map, key, json_integer(value)) == 0 ||
           FAIL_IN(NULL, "out of memory");
}

#endif
