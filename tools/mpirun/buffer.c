#include "tools/mpirun/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static char *make_room(struct buffer *buffer, size_t bytes)
{
    size_t dropped = (size_t)(buffer->data - buffer->memory);
    if (!buffer->memory || dropped + buffer->bytes + bytes > buffer->capacity) {
        size_t capacity = 2 * buffer->bytes + bytes + 256;
        char *memory = weft_alloc(capacity);
        if (buffer->memory)
            memcpy(memory, buffer->data, buffer->bytes);
        free(buffer->memory);
        *buffer = (struct buffer){memory, buffer->bytes, memory, capacity};
    }
    return buffer->data + buffer->bytes;
}

void buffer_add(struct buffer *buffer, const void *data, size_t bytes)
{
    if (bytes > 0)
        memcpy(make_room(buffer, bytes), data, bytes);
    buffer->bytes += bytes;
}

void buffer_print(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = weft_format_list(format, arguments);
    va_end(arguments);
    buffer_add(buffer, text, strlen(text));
    free(text);
}

void buffer_drop(struct buffer *buffer, size_t bytes)
{
    buffer->bytes -= bytes;
    buffer->data = buffer->bytes > 0 ? buffer->data + bytes : buffer->memory;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->memory);
    *buffer = (struct buffer){0};
}

char *buffer_text(struct buffer *buffer)
{
    *make_room(buffer, 1) = '\0';
    return buffer->data;
}

ssize_t buffer_read(struct buffer *buffer, int fd)
{
    enum { PIPE_BYTES = 65536 };
    ssize_t got = read(fd, make_room(buffer, PIPE_BYTES), PIPE_BYTES);
    if (got > 0)
        buffer->bytes += (size_t)got;
    return got;
}

ssize_t buffer_write(struct buffer *buffer, int fd, size_t most)
{
    ssize_t written = write(fd, buffer->data, weft_min(buffer->bytes, most));
    if (written > 0)
        buffer_drop(buffer, (size_t)written);
    return written;
}

weft_status buffer_load(struct buffer *buffer, const char *path, size_t most)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return WEFT_FAILED;
    ssize_t got = 1;
    while (got > 0 && buffer->bytes <= most)
        got = buffer_read(buffer, fd);
    int error = got > 0 ? EFBIG : errno;
    close(fd);
    errno = error;
    return got == 0 ? WEFT_OK : WEFT_FAILED;
}

void words_add(struct words *words, const char *word)
{
    words->items = weft_realloc(words->items, (size_t)words->count + 2, sizeof *words->items);
    words->items[words->count++] = (char *)word;
    words->items[words->count] = NULL;
}
