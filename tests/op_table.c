#include "tests/op_table.h"

enum { MAX_ROWS = 1024 };

const OpRow *op_table[MAX_ROWS];
static int count;

int op_count(void) { return count; }

void op_table_add(const OpRow *row) {
    if (count == MAX_ROWS) abort();
    op_table[count++] = row;
}
