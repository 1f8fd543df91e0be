/* Where the program is, for reports of hangs and crashes. */
#ifndef WEFT_RUNTIME_STACK_H
#define WEFT_RUNTIME_STACK_H

#include <stddef.h>

/* Each line is "    at FILE+0xOFFSET SYMBOL"; mpirun turns those into source lines. */
#define WEFT_STACK_LINE_START "    at "

/* Writes the innermost frames that are outside Weft. */
void weft_stack_describe(char *text, size_t room, int frames);

/* Shows the stack of a crash, for those signals that the program does not handle itself. */
void weft_crash_reports_start(void);
void weft_crash_reports_stop(void);

#endif
