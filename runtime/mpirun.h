/* What Weft's own mpirun adds to PMI-1. */
#ifndef WEFT_RUNTIME_MPIRUN_H
#define WEFT_RUNTIME_MPIRUN_H

#include <stdbool.h>

/* Sends a line of weft_pmi_compose, which has no reply. False, with nothing sent, under another
 * launcher or outside the job. */
bool weft_mpirun_tell(const char *command, long number, const char *text);

#endif
