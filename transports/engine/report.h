/* What --report prints: the bytes that each host received, by path and rail. */
#ifndef WEFT_ENGINE_REPORT_H
#define WEFT_ENGINE_REPORT_H

/* Every rank calls this after its last message, while the paths are still open. */
void weft_report(void);

#endif
