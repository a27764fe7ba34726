/* Tables in CSV files, and datasets of them. docs/tables.md has the rules of reading. */
#ifndef TAPER_TABLES_H
#define TAPER_TABLES_H

#include <stdio.h>

#include "data.h"

TAPER_BEGIN_API

/* ---- Cells as text ---- */

typedef struct Table Table;

/* `.delimiter` is one character or "tab", and `.decimal` is "point" or "comma"; by default both are
 * detected. `.notes` gets a line for all that is skipped, filled or left out; NULL silences it. */
typedef struct {
    const char *delimiter, *decimal;
    FILE *notes;
    char end;
} TableOptions;
#define TableOptions_DEFAULTS .notes = stderr
TableOptions taper_table_options(void);

/* Reads a CSV or TSV file, less its titles, comments, footers, and empty rows and columns. */
Table *table_load(const char *path, TableOptions options);
/* The number of rows below the header, which is at least 1; -1 on failure. */
int64_t table_row_count(const Table *table);
/* The number of columns; -1 on failure. */
int64_t table_column_count(const Table *table);
/* A column's name; without a header, "column1" and so on. It lives as long as the table. */
const char *table_column_name(const Table *table, int64_t column);
/* The columns' names as a list for a message. It lives with the scope. */
const char *table_column_list(const Table *table);
/* The column of that name, or else the one that differs only in letter case, spaces, "_" and "-".
 * If there is none it is -1, and the error lists the columns. */
int64_t table_find_column(const Table *table, const char *name);
/* A cell in UTF-8, without its quotes and the spaces around it. It lives as long as the table. */
const char *table_cell(const Table *table, int64_t row, int64_t column);
/* The line of the file on which a row starts, counted from 1; -1 on failure. */
int64_t table_line(const Table *table, int64_t row);
/* Whether a cell is empty, or a mark for that such as NA, null, ? or #N/A. */
bool table_cell_is_missing(const char *cell);
/* Frees a table. */
void table_free(Table *table);

TAPER_END_API

#ifndef __cplusplus
#define table_load(path, ...) TAPER_CALL(table_load(path, TAPER_OPTIONS(TableOptions, __VA_ARGS__)))
#endif

#endif
