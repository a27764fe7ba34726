/* Numbers as people write them. */
#ifndef TAPER_DATA_TABLE_NUMBERS_H
#define TAPER_DATA_TABLE_NUMBERS_H

#include "data/table.h"

#define UNIT_SIZE 16

typedef struct {
    double value;
    char unit[UNIT_SIZE]; /* What stands beside the digits: "$", "%" or "mm". */
} Number;

/* Reads a whole cell, such as "-$1,234.50" or "12,5 %", with that decimal mark. It needs C_LOCALE.
 */
bool number_read(const char *cell, char decimal, Number *number);

#endif
