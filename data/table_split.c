/* From a CSV file's text to records of cells. */
#include "data/table.h"

#define MAX_CELL_SIZE (16 << 20)
#define MAX_COLUMNS 1000000
#define SAMPLE_SIZE 200

typedef struct {
    char *at;
    int64_t line;
    char delimiter;
} Scanner;

typedef struct {
    char *start, *end; /* `start` is NULL if a quote is never closed. */
    bool is_quoted, ends_record;
} RawCell;

static char *skip_spaces(char *at, char delimiter) {
    while ((*at == ' ' || *at == '\t') && *at != delimiter) at++;
    return at;
}

static RawCell scan_cell(Scanner *scanner) {
    const char stops[] = {scanner->delimiter, '\n', 0};
    RawCell raw = {.start = skip_spaces(scanner->at, scanner->delimiter)};
    char *stop = NULL;
    if (*raw.start == '"') {
        char *close = raw.start + 1;
        int64_t lines = 0;
        for (; *close && (*close != '"' || close[1] == '"'); close += *close == '"' ? 2 : 1)
            lines += *close == '\n';
        if (*close) stop = skip_spaces(close + 1, scanner->delimiter);
        raw.is_quoted = stop && strchr(stops, *stop);
        /* Within one line, as in `"Big" Joe`, quotes that enclose no whole cell are just text. */
        if (!raw.is_quoted && (lines || !stop)) return (RawCell){.ends_record = true};
        if (raw.is_quoted) raw.start++, raw.end = close, scanner->line += lines;
    }
    if (!raw.is_quoted) raw.end = stop = raw.start + strcspn(raw.start, stops);
    raw.ends_record = *stop != scanner->delimiter;
    scanner->line += *stop == '\n';
    scanner->at = stop + (*stop != 0);
    return raw;
}

/* How many of the first records have one and the same number of cells, above 1. */
static int agreement(Scanner scanner) {
    int64_t widths[SAMPLE_SIZE];
    int count = 0, best = 0;
    for (RawCell raw = {.start = scanner.at}; count < SAMPLE_SIZE && *scanner.at && raw.start;) {
        int64_t width = 0;
        do raw = scan_cell(&scanner), width++;
        while (!raw.ends_record);
        if (width > 1 || raw.start != raw.end) widths[count++] = width;
    }
    for (int i = 0; i < count; i++) {
        int same = 0;
        for (int j = 0; j < count; j++) same += widths[j] == widths[i];
        if (widths[i] > 1 && same > best) best = same;
    }
    /* A few stray marks in a single column do not make a delimiter. */
    return count && (widths[0] > 1 || best * 4 >= count) ? best : 0;
}

static void find_delimiter(const Table *table, Scanner *scanner) {
    int best = 0;
    char chosen = ',', rival = 0;
    /* In a tie the comma loses, since it is the likeliest to be part of names and numbers. */
    for (const char *mark = "\t;|,"; *mark; mark++) {
        int score = agreement((Scanner){.at = scanner->at, .delimiter = *mark});
        if (score > best) best = score, chosen = *mark, rival = 0;
        else if (score && score == best) rival = *mark;
    }
    if (rival)
        table_note(table, 0, "cells are split at '%c', though '%c' would fit too (data.delimiter)",
                   chosen, rival);
    scanner->delimiter = chosen;
}

/* Excel's first line, "sep=;". */
static void read_hint(Scanner *scanner) {
    char *at = scanner->at + (*scanner->at == '"');
    if (strncasecmp(at, "sep=", 4) != 0 || at[4] <= 0 || at[4] == '\n') return;
    char *end = at + 5 + strspn(at + 5, "\",;\t ");
    if (*end != '\n') return;
    if (!scanner->delimiter) scanner->delimiter = at[4];
    scanner->at = end + 1, scanner->line++;
}

static int space_size(const char *at, const char *end) {
    if (*at == ' ' || *at == '\t' || *at == '\n') return 1;
    if (end - at >= 2 && memcmp(at, "\u00a0", 2) == 0) return 2;
    /* Files that were joined have byte-order marks within. */
    return end - at >= 3 && memcmp(at, "\ufeff", 3) == 0 ? 3 : 0;
}

/* Trims and unquotes a cell where it lies. */
static const char *finish_cell(RawCell raw) {
    char *to = raw.start, *end = raw.start;
    for (const char *from = raw.start; from < raw.end;) {
        int space = space_size(from, raw.end);
        if (space && to == raw.start) from += space;
        else if (space) to = (char *)memmove(to, from, space) + space, from += space;
        else *to++ = *from, from += raw.is_quoted && *from == '"' ? 2 : 1, end = to;
    }
    *end = 0;
    return raw.start;
}

static bool read_record(Table *table, Scanner *scanner) {
    Record record = {.line = scanner->line, .first = (int64_t)table->cells.count};
    for (RawCell raw = {0}; !raw.ends_record;) {
        raw = scan_cell(scanner);
        if (!raw.start)
            return REFUSE_LINE(table, scanner->line,
                               "cell %d opens a quote that is not closed; a quote within quotes is "
                               "written twice",
                               record.count + 1);
        if (raw.end - raw.start > MAX_CELL_SIZE)
            return REFUSE_LINE(table, record.line, "a cell is over the limit of 16 MiB");
        if (record.count++ == MAX_COLUMNS)
            return REFUSE_LINE(table, record.line,
                               "the row is over the limit of a million columns");
        const char *cell = finish_cell(raw);
        if (!APPEND(table->cells, cell)) return false;
        if (*cell) record.used = record.count;
    }
    if (record.used) return APPEND(table->rows, record);
    table->cells.count = record.first;
    return true;
}

bool table_split(Table *table) {
    Scanner scanner = {table->text, 1, table->delimiter};
    read_hint(&scanner);
    if (!scanner.delimiter) find_delimiter(table, &scanner);
    table->delimiter = scanner.delimiter;
    while (*scanner.at)
        if (!read_record(table, &scanner)) return false;
    return table->rows.count > 0 || REFUSE(table, "the file is empty");
}
