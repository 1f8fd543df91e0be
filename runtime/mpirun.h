/* What Weft's own mpirun adds to PMI-1. */
#ifndef WEFT_RUNTIME_MPIRUN_H
#define WEFT_RUNTIME_MPIRUN_H

#include <stdbool.h>

/* Sends "cmd=COMMAND number=NUMBER text=HEX", which has no reply. A text of over 4000 bytes is
 * cut. False, with nothing sent, under another launcher or outside the job. */
bool weft_mpirun_tell(const char *command, long number, const char *text);

#endif
