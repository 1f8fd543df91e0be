/* Rows by name. A zeroed table is empty. */
#ifndef WEFT_RUNTIME_TABLE_H
#define WEFT_RUNTIME_TABLE_H

#include <stddef.h>

struct weft_table {
    void *tree;
    int count;
};

struct weft_table_row {
    char *name;
    int index;   /* how many rows were there before it */
    char *value; /* NULL at first; the table frees it */
    size_t bytes;
};

/* Adds the row if it is new. */
struct weft_table_row *weft_table_row(struct weft_table *table, const char *name);

void weft_table_clear(struct weft_table *table);

#endif
