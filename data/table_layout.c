/* Telling a table's header and rows from what people put around them. */
#include "data/table.h"
#include "data/table_numbers.h"

#define SAMPLE_SIZE 200
#define MADE_NAME_SIZE 20

static size_t sample_size(const Table *table) {
    return table->rows.count < SAMPLE_SIZE ? table->rows.count : SAMPLE_SIZE;
}

static bool is_number(const char *cell, double *value) {
    Number number;
    if (!number_read(cell, '.', &number) && !number_read(cell, ',', &number)) return false;
    *value = number_value(&number);
    return !*number.unit;
}

static bool has_number(const Table *table, const Record *record) {
    for (int i = 0; i < record->used; i++)
        if (is_number(record_cell(table, record, i), &(double){0})) return true;
    return false;
}

static bool is_same_record(const Table *table, const Record *a, const Record *b) {
    for (int i = 0; i < a->used && a->used == b->used; i++)
        if (strcmp(record_cell(table, a, i), record_cell(table, b, i)) != 0) return false;
    return a->used == b->used;
}

/* Whether a cell's text is in its column again, in a record that is no copy of its own. */
static bool recurs(const Table *table, const Record *record, int place) {
    for (size_t i = 0; i < sample_size(table); i++) {
        const Record *other = &table->rows.items[i];
        if (strcmp(record_cell(table, other, place), record_cell(table, record, place)) == 0 &&
            !is_same_record(table, record, other))
            return true;
    }
    return false;
}

/* The header is the first record that fills every column in use, but for an index. If that holds
 * numbers, it may be one above with a name missing, or one that is written as a comment. */
static const Record *find_header(const Table *table) {
    const Record *rows = table->rows.items, *above = NULL;
    int width = 0, in_use = 0, first_in_use = 0, tables_rows = 0;
    for (size_t r = 0; r < sample_size(table); r++) {
        if (rows[r].used > width) width = rows[r].used;
        tables_rows += rows[r].used > 1;
    }
    int *filled = scope_allocate(width, sizeof *filled);
    if (!filled) return NULL;
    for (size_t r = 0; r < sample_size(table); r++)
        for (int i = 0; i < rows[r].used && rows[r].used > 1; i++)
            filled[i] += *record_cell(table, &rows[r], i) != 0;
    for (int i = 0; i < width; i++)
        if (filled[i] * 2 > tables_rows && in_use++ == 0) first_in_use = i;

    for (const Record *row = rows; row < rows + sample_size(table); row++) {
        int named = 0;
        for (int i = first_in_use + 1; i < row->used; i++)
            named += filled[i] * 2 > tables_rows && *record_cell(table, row, i);
        if (named >= in_use - 1 && strncmp(record_cell(table, row, 0), "# ", 2) != 0)
            return above && has_number(table, row) ? above : row;
        if ((named + 1) * 2 > in_use && !has_number(table, row)) above = row;
    }
    return rows;
}

/* Numbers are names only if they rise, as years do, beside words or from 0. */
static bool is_data(const Table *table, const Record *record) {
    int numbers = 0, words = 0, recurring = 0;
    bool rises = true, counts = true;
    double last = 0;
    for (int i = 0; i < record->used && i < SAMPLE_SIZE; i++) {
        const char *cell = record_cell(table, record, i);
        double value;
        if (is_number(cell, &value)) {
            rises &= numbers == 0 || value > last;
            counts &= value == numbers++;
            last = value;
        } else if (*cell) words++, recurring += recurs(table, record, i);
    }
    if (numbers == 0) return words > 1 && recurring == words;
    return !rises || recurring > 0 || (words == 0 && !(counts && numbers > 1));
}

static bool is_footer(const Table *table, const Record *record, int width) {
    int first = 0;
    while (!*record_cell(table, record, first)) first++;
    const char *cell = record_cell(table, record, first);
    if (width < 2 || is_number(cell, &(double){0}) || recurs(table, record, first)) return false;
    return is_one_of(cell, "|total|total:|totals|grand total|sum|average|mean|summe|gesamt|") ||
           (record->used == 1 && (width > 2 || record->count == 1));
}

/* Keeps the rows from `from` to `to` that are data. */
static bool keep_rows(Table *table, const Record *header, bool has_names, size_t from, size_t to) {
    int64_t skipped = 0, first_skipped = 0;
    table->rows.count = 0;
    for (size_t r = from; r < to; r++) {
        Record row = table->rows.items[r];
        bool fits =
            row.count >= header->used && (row.used <= header->used || row.count <= header->count);
        bool is_comment = *record_cell(table, &row, 0) == '#' && !fits;
        if (is_comment || (has_names && is_same_record(table, &row, header))) {
            if (skipped++ == 0) first_skipped = row.line;
        } else if (fits) table->rows.items[table->rows.count++] = row;
        else
            return REFUSE_LINE(
                table, row.line, "the row has %d cells, but line %" PRId64 " has %d%s", row.count,
                header->line, header->count,
                row.count > header->count ? "; a cell that holds the separator needs quotes" : "");
    }
    if (skipped)
        table_note(table, first_skipped,
                   "skipped a comment or a repeated header (%" PRId64 " in all)", skipped);
    return table->rows.count > 0 || REFUSE(table, "it has a header, but no rows");
}

static bool name_columns(Table *table, const Record *header, bool has_names) {
    if (!has_names && !(table->made_names = memory_zeroed(header->count, MADE_NAME_SIZE)))
        return false;
    bool *has_data = scope_allocate(header->count, sizeof *has_data);
    if (!has_data) return false;
    for (const Record *row = table->rows.items; row < table->rows.items + table->rows.count; row++)
        for (int i = 0; i < row->used; i++) has_data[i] |= *record_cell(table, row, i) != 0;

    for (int i = 0; i < header->count; i++) {
        const char *name = has_names ? record_cell(table, header, i) : "";
        if (i == 0 && strncmp(name, "# ", 2) == 0) name += 2; /* As NumPy writes a header. */
        if (!has_names && has_data[i]) {
            char *made = table->made_names + (size_t)i * MADE_NAME_SIZE;
            snprintf(made, MADE_NAME_SIZE, "column%d", i + 1);
            name = made;
        }
        if (!*name && has_data[i])
            table_note(table, header->line, "left out column %d, which has no name", i + 1);
        if (*name && !APPEND(table->columns, (Heading){name, i})) return false;
    }
    return true;
}

bool table_arrange(Table *table) {
    const Record *rows = table->rows.items, *found = find_header(table);
    if (!found) return false;
    Record header = *found;
    bool has_names = !is_data(table, found);
    size_t from = (size_t)(found - rows) + has_names, to = table->rows.count;
    while (to > from + 1 && is_footer(table, &rows[to - 1], header.used)) to--;

    if (found > rows)
        table_note(table, header.line, "the table starts here; skipped what is above, from %s",
                   quoted(record_cell(table, rows, 0)));
    if (!has_names)
        table_note(table, header.line,
                   "this is data and no header, so the columns are named column1, column2, ...");
    if (to < table->rows.count)
        table_note(table, rows[to].line, "skipped the footer, from %s",
                   quoted(record_cell(table, &rows[to], 0)));
    return keep_rows(table, &header, has_names, from, to) &&
           name_columns(table, &header, has_names);
}
