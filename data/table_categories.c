/* The distinct texts of a column. */
#include "data/table_encoding.h"

static const char *spelling_at(const Table *table, int64_t row, int64_t column) {
    const char *cell = cell_at(table, row, column);
    return table_cell_is_missing(cell) ? "" : cell;
}

/* Joins the spellings of each category, in place. */
static Categories join_spellings(const Table *table, int64_t column, Categories spellings) {
    json_t *places = scoped_json(json_object());
    Categories joined = {places ? spellings.items : NULL, 0};
    for (int64_t i = 0; i < spellings.count && joined.items; i++) {
        Category spelling = spellings.items[i];
        char *key = spelling_key(spelling.name);
        int64_t place = key ? map_get(places, key) : -1;
        if (place >= 0) {
            Category *category = &joined.items[place];
            if (i == joined.count)
                table_note(table, line_of(table, spelling.row),
                           "column %s: %s and %s count as the same, as do others so alike",
                           quoted(name_of(table, column)), quoted(spelling.name),
                           quoted(category->name));
            category->count += spelling.count;
            if (spelling.count > category->name_count)
                category->name = spelling.name, category->name_count = spelling.count;
        } else if (key && map_set(places, key, joined.count))
            joined.items[joined.count++] = spelling;
        else joined.items = NULL;
        free(key);
    }
    return joined;
}

Categories categories_count(const Table *table, int64_t column, Rows rows) {
    json_t *places = scoped_json(json_object());
    Categories spellings = {places ? scope_allocate(rows.count, sizeof(Category)) : NULL, 0};
    if (!spellings.items) return spellings;
    for (int64_t i = 0; i < rows.count; i++) {
        const char *text = spelling_at(table, row_at(rows, i), column);
        int64_t place = map_get(places, text);
        if (place < 0) {
            if (!map_set(places, text, place = spellings.count++)) return (Categories){0};
            spellings.items[place] = (Category){.name = text, .row = row_at(rows, i)};
        }
        spellings.items[place].name_count = ++spellings.items[place].count;
    }
    return join_spellings(table, column, spellings);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const Category *)a)->name, ((const Category *)b)->name);
}

static int commonest_first(const void *a, const void *b) {
    int64_t more = ((const Category *)b)->count - ((const Category *)a)->count;
    return more ? (more > 0) - (more < 0) : by_name(a, b);
}

json_t *categories_list(Categories categories, int64_t limit) {
    json_t *names = categories.items ? scoped_json(json_array()) : NULL;
    if (!names) return NULL;
    if (categories.count > limit) {
        qsort(categories.items, categories.count, sizeof(Category), commonest_first);
        categories.count = limit;
    }
    qsort(categories.items, categories.count, sizeof(Category), by_name);
    for (int64_t i = 0; i < categories.count; i++)
        if (!append_json(names, json_string(categories.items[i].name))) return NULL;
    return names;
}

int64_t *categories_find(const json_t *names, const Table *table, int64_t column) {
    json_t *by_spelling = scoped_json(json_object()), *by_key = scoped_json(json_object());
    int64_t *places = scope_allocate(table->rows.count, sizeof *places);
    bool ok = by_spelling && by_key && places;
    for (int64_t i = 0; ok && i < (int64_t)json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        char *key = spelling_key(name);
        ok = key && map_set(by_spelling, name, i) && map_set(by_key, key, i);
        free(key);
    }
    for (int64_t row = 0; ok && row < (int64_t)table->rows.count; row++) {
        const char *text = spelling_at(table, row, column);
        if ((places[row] = map_get(by_spelling, text)) >= 0) continue;
        char *key = spelling_key(text);
        if ((ok = key)) places[row] = map_get(by_key, key);
        free(key);
    }
    return ok ? places : NULL;
}
