/* Numbers as people write them, and columns of them. All of it needs C_LOCALE. */
#ifndef TAPER_DATA_TABLE_NUMBERS_H
#define TAPER_DATA_TABLE_NUMBERS_H

#include "data/table.h"

#define NUMBER_SIZE 400
#define UNIT_SIZE 16

typedef struct {
    char plain[NUMBER_SIZE]; /* As C writes it. */
    char unit[UNIT_SIZE];    /* What stands beside the digits: "$", "%" or "mm". */
} Number;

/* Reads a whole cell, such as "-$1,234.50" or "12,5 %", with that decimal mark. */
bool number_read(const char *cell, char decimal, Number *number);
double number_value(const Number *number);
/* table_cell_is_missing, and also marks such as "none" and "-", which among texts are answers. */
bool number_is_missing(const char *cell);

/* What a column's cells are, but for the empty ones. */
typedef struct {
    int64_t numbers, words;
    int64_t points, commas;        /* The numbers that can be read with that decimal mark only. */
    int64_t word_row, unclear_row; /* The first word, and a number such as 1,234, or -1. */
    char unit[UNIT_SIZE];
} Survey;

Survey column_survey(const Table *table, int64_t column);
/* Whether it is a column of numbers, in which any words are mistakes. */
static inline bool survey_finds_numbers(const Survey *survey) {
    return survey->numbers > survey->words &&
           (survey->words <= 3 || survey->words * 9 <= survey->numbers);
}
/* Each row's number, or NaN for an empty cell. They live with the scope. `fallback` is the decimal
 * mark if the file does not show it, or 0. */
double *column_numbers(Table *table, int64_t column, const char *unit, char fallback);

#endif
