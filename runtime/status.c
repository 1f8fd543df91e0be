#include "runtime/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* On the heap, because a library opened with dlopen has little room for thread-local data. */
static _Thread_local char *reason;

weft_status weft_fail(weft_status status, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    free(reason);
    reason = text;
    return status;
}

const char *weft_reason(void)
{
    return reason ? reason : "out of memory";
}
