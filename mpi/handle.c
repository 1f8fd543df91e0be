#include "mpi/handle.h"

#include "runtime/memory.h"

#include <stdlib.h>

enum {
    LOWEST_USER_NUMBER = 4096, /* the standard keeps those below for predefined handles */
    MOST_HANDLES = 1 << 26     /* keeps the kinds' numbers apart */
};

void weft_handle_preset(struct weft_handles *table, uint32_t number, void *object)
{
    uint32_t index = number - table->first;
    if (index >= MOST_HANDLES)
        weft_die(1, "more than %d handles of one kind are in use. Free those that are done with.",
                 MOST_HANDLES);
    if (index >= table->capacity) {
        table->capacity = weft_max(64, 2 * (size_t)index);
        table->objects = weft_realloc(table->objects, table->capacity, sizeof(void *));
        table->spare = weft_realloc(table->spare, table->capacity, sizeof *table->spare);
    }
    while (table->count <= index)
        table->objects[table->count++] = NULL;
    table->objects[index] = object;
}

uint32_t weft_handle_append(struct weft_handles *table, void *object)
{
    uint32_t number = weft_max(table->first + table->count, LOWEST_USER_NUMBER);
    weft_handle_preset(table, number, object);
    return number;
}

void weft_handles_clear(struct weft_handles *table)
{
    free(table->objects);
    free(table->spare);
    *table = (struct weft_handles){.first = table->first};
}
