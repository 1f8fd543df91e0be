/* Bookkeeping memory. When there is none the job ends with a message, so callers need not check. */
#ifndef WEFT_RUNTIME_MEMORY_H
#define WEFT_RUNTIME_MEMORY_H

#include "runtime/status.h"

#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#define weft_container_of(pointer, type, member)                                                   \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define weft_countof(array) (sizeof(array) / sizeof *(array))

/* These are released with free, and never return NULL. */
__attribute__((malloc, returns_nonnull)) void *weft_alloc(size_t bytes);
__attribute__((malloc, returns_nonnull)) void *weft_alloc_zeroed(size_t count, size_t each);
__attribute__((malloc, returns_nonnull)) void *weft_alloc_aligned(size_t alignment, size_t bytes);
__attribute__((returns_nonnull)) void *weft_realloc(void *old, size_t count, size_t each);
__attribute__((returns_nonnull)) WEFT_PRINTF(1) char *weft_format(const char *format, ...);
__attribute__((returns_nonnull, format(printf, 1, 0))) char *weft_format_list(const char *format,
                                                                              va_list arguments);

/* A copy, with a NUL after it so that copied text is a string. */
static inline void *weft_copy(const void *source, size_t bytes)
{
    char *copy = weft_alloc(bytes + 1);
    if (bytes > 0)
        memcpy(copy, source, bytes);
    copy[bytes] = '\0';
    return copy;
}

static inline size_t weft_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t weft_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t weft_round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

#endif
