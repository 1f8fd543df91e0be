/* Asks every rank where it is, to find deadlocks and to report on a job that hangs. */
#ifndef WEFT_MPIRUN_WHEREABOUTS_H
#define WEFT_MPIRUN_WHEREABOUTS_H

#include "tools/mpirun/note.h"

/* Takes over a report: some lines, each after a newline. */
typedef void whereabouts_reader(char *report);

/* From now on looks for a deadlock. */
void whereabouts_start(whereabouts_reader *deadlocked);

/* Reports soon, whether or not all ranks answer. */
void whereabouts_survey(whereabouts_reader *surveyed);

/* Takes NOTE_ANSWER and NOTE_ENDED. */
void whereabouts_receive(const struct note *note);

#endif
