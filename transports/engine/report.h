/* What --report prints: the bytes that each host received, by path and rail. */
#ifndef WEFT_ENGINE_REPORT_H
#define WEFT_ENGINE_REPORT_H

#include "runtime/status.h"

/* Rank 0 decides for all whether there is a report. Comes before a fence. */
weft_status weft_report_open(void);

/* Every rank calls this after its last message, while the paths are still open. */
void weft_report(void);

#endif
