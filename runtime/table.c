#include "runtime/table.h"

#include "runtime/memory.h"
#include "runtime/message.h"

#include <search.h>
#include <stdlib.h>

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct weft_table_row *)a)->name,
                  ((const struct weft_table_row *)b)->name);
}

static void release(void *pointer)
{
    struct weft_table_row *row = pointer;
    free(row->name);
    free(row->value);
    free(row);
}

struct weft_table_row *weft_table_row(struct weft_table *table, const char *name)
{
    struct weft_table_row wanted = {.name = (char *)name};
    struct weft_table_row **slot = tsearch(&wanted, &table->tree, compare);
    if (!slot)
        weft_die(1, "out of memory.");
    if (*slot == &wanted) {
        wanted = (struct weft_table_row){.name = weft_format("%s", name), .index = table->count++};
        *slot = weft_copy(&wanted, sizeof wanted);
    }
    return *slot;
}

void weft_table_clear(struct weft_table *table)
{
    tdestroy(table->tree, release);
    *table = (struct weft_table){0};
}
