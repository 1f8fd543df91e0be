#include "transports/engine/sysfs.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

const char *weft_sysfs_line(const char *format, ...)
{
    static char line[1024];
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    FILE *file = fopen(path, "re");
    if (!file)
        return "-1";
    const char *text = fgets(line, sizeof line, file);
    (void)fclose(file);
    return text ? text : "-1";
}
