#ifndef WEFT_ENGINE_SYSFS_H
#define WEFT_ENGINE_SYSFS_H

#include "runtime/status.h"

/* The first line of the file so named, or "-1" if it has none. It lasts until the next call. */
WEFT_PRINTF(1) const char *weft_sysfs_line(const char *format, ...);

#endif
