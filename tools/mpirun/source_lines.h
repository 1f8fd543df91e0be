/* Turns the addresses in ranks' stacks into source lines, where addr2line is installed. */
#ifndef WEFT_MPIRUN_SOURCE_LINES_H
#define WEFT_MPIRUN_SOURCE_LINES_H

/* A copy of the text, to be freed, in which the lines of runtime/stack.h are improved. */
char *source_lines_resolve(const char *text);

#endif
