/* Writes the output of all ranks at the root: in whole lines, and without ever blocking. */
#ifndef WEFT_MPIRUN_OUTPUT_H
#define WEFT_MPIRUN_OUTPUT_H

#include "tools/mpirun/note.h"

#include <stdbool.h>

/* `broken` runs when stdout or stderr cannot be written, with errno set. */
void output_start(bool tags_lines, void (*broken)(void));

/* Takes a NOTE_OUTPUT. */
void output_add(const struct note *note);

/* Writes a message of mpirun's own to stderr, and ends its line. */
void output_say(const char *text);

/* No rank will write again. */
void output_end(void);

bool output_is_written(void);

#endif
