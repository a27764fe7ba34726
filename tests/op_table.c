#include "tests/op_table.h"

enum { MAX_ROWS = 1024 };

const OpRow *op_table[MAX_ROWS];
Device row_device;
static int count;

int op_count(void) { return count; }

void op_table_add(const OpRow *row) {
    const char *only = getenv("TAPER_TEST_OP");
    if (only && strcmp(only, row->name) != 0) return;
    if (count == MAX_ROWS) abort();
    op_table[count++] = row;
}
