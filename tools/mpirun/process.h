/* mpirun as a process: the signals that it takes, and the children that it starts. */
#ifndef WEFT_MPIRUN_PROCESS_H
#define WEFT_MPIRUN_PROCESS_H

#include "runtime/status.h"

#include <sys/types.h>

/* From now on the loop calls these, for signals and for children that have ended. */
weft_status process_start(void (*signalled)(int number), void (*reaped)(pid_t pid, int status));

/* fork(2). The child has the signals and limits that mpirun was given, and dies with mpirun. */
pid_t process_fork(void);

/* For errno after fork, pipe or socketpair: the cause and the limit to raise, to be freed. */
char *process_explain_shortage(void);

/* "signal 11 (Segmentation fault)", to be freed. */
char *process_name_signal(int number);

#endif
