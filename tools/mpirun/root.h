/* What only the mpirun that the user started does: fences, input, and how the job ends. */
#ifndef WEFT_MPIRUN_ROOT_H
#define WEFT_MPIRUN_ROOT_H

#include "tools/mpirun/options.h"
#include "tools/mpirun/rank.h"

/* Returns whether rank 0 can read mpirun's stdin itself. */
bool root_start(void);

void root_receive(const struct note *note);
void root_signalled(int number);

/* For when all hosts are done: writes the last output and the verdict; returns the exit status. */
int root_finish(void);

/* output.c writes the output of all ranks: in whole lines, and without ever blocking. */

void output_start(void);

/* Takes a NOTE_OUTPUT. */
void output_add(const struct note *note);

/* Writes a message of mpirun's own to stderr, and ends its line. */
void output_say(const char *text);

/* No rank will write again. */
void output_end(void);

bool output_is_written(void);

/* source_lines.c appends text and a newline. Where addr2line is installed, the lines of
 * runtime/stack.h become source lines. */
void source_lines_print(struct buffer *output, const char *text);

/* whereabouts.c asks every rank where it is, and ends the job if it finds a deadlock. */

void whereabouts_start(void);

/* Reports soon, whether or not all ranks answer; then ends the job if it `has_timed_out`. */
void whereabouts_survey(bool has_timed_out);

/* Takes NOTE_ANSWER and NOTE_ENDED. */
void whereabouts_receive(const struct note *note);

#endif
