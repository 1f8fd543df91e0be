/* A queue of bytes, and a list of strings. Both grow, and a zeroed one is empty. */
#ifndef WEFT_MPIRUN_BUFFER_H
#define WEFT_MPIRUN_BUFFER_H

#include "runtime/memory.h"

#include <stdlib.h>
#include <sys/types.h>

struct buffer {
    char *data; /* the oldest byte */
    size_t bytes;
    char *memory;
    size_t capacity;
};

void buffer_add(struct buffer *buffer, const void *data, size_t bytes);
WEFT_PRINTF(2) void buffer_print(struct buffer *buffer, const char *format, ...);
void buffer_drop(struct buffer *buffer, size_t bytes);
void buffer_free(struct buffer *buffer);

/* The content as a string, until the next change. */
char *buffer_text(struct buffer *buffer);

/* One read(2) onto the end, or one write(2) off the front. */
ssize_t buffer_read(struct buffer *buffer, int fd);
ssize_t buffer_write(struct buffer *buffer, int fd, size_t most);

/* Appends a file. WEFT_FAILED, with errno set, if it cannot be read or has over `most` bytes. */
weft_status buffer_load(struct buffer *buffer, const char *path, size_t most);

struct words {
    char **items; /* with a NULL after the last */
    int count;
};

/* Takes the string itself, not a copy. */
void words_add(struct words *words, const char *word);

#endif
