/* What ranks leave behind on this host: processes that they started, and libraries' files. */
#ifndef WEFT_MPIRUN_LEFTOVERS_H
#define WEFT_MPIRUN_LEFTOVERS_H

/* Comes before the first rank starts. */
void leftovers_start(void);

/* NAME=VALUE for the ranks' environment, by which their descendants are known. */
char *leftovers_mark(void);

/* See weft_job_remove_at_end. */
void leftovers_add_pattern(const char *pattern);

/* For when all ranks have ended. */
void leftovers_remove(void);

#endif
