/* A growing list of strings, with a NULL after the last. A zeroed one is empty. */
#ifndef WEFT_MPIRUN_WORDS_H
#define WEFT_MPIRUN_WORDS_H

#include "runtime/memory.h"

struct words {
    char **items;
    int count;
};

/* Takes the string itself, not a copy. */
static inline void words_add(struct words *words, const char *word)
{
    words->items =
        (char **)weft_realloc((void *)words->items, (size_t)words->count + 2, sizeof(char *));
    words->items[words->count++] = (char *)word;
    words->items[words->count] = NULL;
}

#endif
