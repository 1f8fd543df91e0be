/* What waiting needs from progress, beyond engine.h. */
#ifndef WEFT_ENGINE_PROGRESS_H
#define WEFT_ENGINE_PROGRESS_H

#include "runtime/status.h"

weft_status weft_progress_open(void);
void weft_progress_close(void);

/* Blocks until a watched descriptor is ready, or for so long. Needs no lock. */
void weft_watches_sleep(long microseconds);

#endif
