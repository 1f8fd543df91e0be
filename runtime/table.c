#include "runtime/table.h"

#include "runtime/memory.h"
#include "runtime/message.h"

#include <search.h>
#include <stdlib.h>

struct row {
    char *name, *value;
    size_t bytes;
};

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct row *)a)->name, ((const struct row *)b)->name);
}

static void release(void *pointer)
{
    struct row *row = pointer;
    free(row->name);
    free(row->value);
    free(row);
}

void weft_table_set(struct weft_table *table, const char *name, const void *value, size_t bytes)
{
    struct row *row = weft_alloc(sizeof *row);
    *row = (struct row){weft_copy(name, strlen(name)), weft_copy(value, bytes), bytes};
    struct row **slot = (struct row **)tsearch(row, &table->tree, compare);
    if (!slot)
        weft_die(1, "out of memory.");
    if (*slot != row)
        release(*slot);
    *slot = row;
}

const char *weft_table_get(const struct weft_table *table, const char *name, size_t *bytes)
{
    struct row wanted = {.name = (char *)name};
    struct row **slot = (struct row **)tfind(&wanted, &table->tree, compare);
    if (slot && bytes)
        *bytes = (*slot)->bytes;
    return slot ? (*slot)->value : NULL;
}

void weft_table_clear(struct weft_table *table)
{
    tdestroy(table->tree, release);
    table->tree = NULL;
}
