#include "runtime/memory.h"

#include "runtime/message.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static void *require(void *memory, size_t bytes)
{
    if (memory)
        return memory;
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        weft_die(1, "cannot allocate %zu bytes: the address space is limited to %zu KiB.\n%s",
                 bytes, (size_t)limit.rlim_cur / 1024, "Raise 'ulimit -v' on this host.");
    weft_die(1, "cannot allocate %zu bytes: out of memory.", bytes);
}

void *weft_alloc(size_t bytes)
{
    return require(malloc(weft_max(bytes, 1)), bytes);
}

void *weft_alloc_zeroed(size_t count, size_t each)
{
    return require(calloc(weft_max(count, 1), weft_max(each, 1)), count * each);
}

void *weft_alloc_aligned(size_t alignment, size_t bytes)
{
    return require(aligned_alloc(alignment, weft_round_up(bytes, alignment)), bytes);
}

void *weft_realloc(void *old, size_t count, size_t each)
{
    return require(reallocarray(old, weft_max(count, 1), weft_max(each, 1)), count * each);
}

char *weft_format_list(const char *format, va_list arguments)
{
    char *text = NULL;
    return require(vasprintf(&text, format, arguments) < 0 ? NULL : text, 1);
}

char *weft_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = weft_format_list(format, arguments);
    va_end(arguments);
    return text;
}
