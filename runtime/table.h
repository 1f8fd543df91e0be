/* Values by name, for what ranks publish. A zeroed table is empty. */
#ifndef WEFT_RUNTIME_TABLE_H
#define WEFT_RUNTIME_TABLE_H

#include <stddef.h>

struct weft_table {
    void *tree;
};

/* Copies both, and replaces any value of that name. */
void weft_table_set(struct weft_table *table, const char *name, const void *value, size_t bytes);

/* NULL if there is none. The value has a NUL after it; `bytes` may be NULL. */
const char *weft_table_get(const struct weft_table *table, const char *name, size_t *bytes);

void weft_table_clear(struct weft_table *table);

#endif
