/* What only the mpirun that the user started does: fences, input, and how the job ends. */
#ifndef WEFT_MPIRUN_ROOT_H
#define WEFT_MPIRUN_ROOT_H

#include "tools/mpirun/note.h"

#include <stdbool.h>

/* Returns whether rank 0 can read mpirun's stdin itself. */
bool root_start(void);

void root_receive(const struct note *note);
void root_signalled(int number);

/* For when all hosts are done: writes the last output and the verdict; returns the exit status. */
int root_finish(void);

#endif
