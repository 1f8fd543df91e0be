/* The one place where handles become pointers. Under both binary interfaces a handle holds a
 * 32-bit number, which is its kind's first number plus an index into that kind's table. */
#ifndef WEFT_MPI_HANDLE_H
#define WEFT_MPI_HANDLE_H

#include "mpi/entry.h"

#include <stddef.h>

#define weft_number_of(handle) ((uint32_t)(uintptr_t)(handle))
#define weft_handle_as(type, number) ((type)(uintptr_t)(number))

#define WEFT_FIRST_COMM WEFT_ABI(0x44000000U, 0x101U)
#define WEFT_FIRST_GROUP WEFT_ABI(0x48000000U, 0x109U)
#define WEFT_FIRST_ERRHANDLER WEFT_ABI(0x54000000U, 0x141U)
#define WEFT_FIRST_OP WEFT_ABI(0x58000001U, 0x21U)
#define WEFT_FIRST_USER_OP WEFT_ABI(0x98000000U, 0x1000U)
#define WEFT_FIRST_INFO WEFT_ABI(0x5c000001U, 0x131U)
#define WEFT_FIRST_DATATYPE 0x8c000000U
#define WEFT_FIRST_WINDOW 0xa0000000U
#define WEFT_FIRST_KEYVAL 0x64500000U
#define WEFT_FIRST_REQUEST 0xac000000U
#define WEFT_FIRST_MESSAGE 0xec000000U
#define WEFT_FIRST_FILE 0x10000000U

/* A table starts as {.first = WEFT_FIRST_x}. */
struct weft_handles {
    void **objects;
    uint32_t first;
    uint32_t count; /* of indexes given out so far */
    uint32_t *spare;
    uint32_t spare_count, capacity;
};

/* NULL if the number names no object of this kind. */
static inline void *weft_handle_find(const struct weft_handles *table, uint32_t number)
{
    uint32_t index = number - table->first;
    return weft_likely(index < table->count) ? table->objects[index] : NULL;
}

/* Enters a predefined object, before any weft_handle_add on this table. */
void weft_handle_preset(struct weft_handles *table, uint32_t number, void *object);

uint32_t weft_handle_append(struct weft_handles *table, void *object);

static inline uint32_t weft_handle_add(struct weft_handles *table, void *object)
{
    if (weft_unlikely(table->spare_count == 0))
        return weft_handle_append(table, object);
    uint32_t index = table->spare[--table->spare_count];
    table->objects[index] = object;
    return table->first + index;
}

static inline void weft_handle_remove(struct weft_handles *table, uint32_t number)
{
    uint32_t index = number - table->first;
    table->objects[index] = NULL;
    table->spare[table->spare_count++] = index;
}

/* Forgets every handle, so that a use after MPI_Finalize is noticed. Frees no object. */
void weft_handles_clear(struct weft_handles *table);

#endif
