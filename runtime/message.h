/* What a rank tells the user: "weft: rank 12 on node07, in MPI_Send: TEXT". */
#ifndef WEFT_RUNTIME_MESSAGE_H
#define WEFT_RUNTIME_MESSAGE_H

#include "runtime/status.h"

/* The call that this thread entered last, or NULL. */
extern _Thread_local const char *weft_current_call;

/* Many ranks may meet the same thing, so mpirun shows each distinct first line once. */
WEFT_PRINTF(1) void weft_warn_once(const char *format, ...);

/* Ends the whole job with this exit status. Of ranks that die together, mpirun shows the first. */
__attribute__((cold)) WEFT_PRINTF(2) _Noreturn void weft_die(int status, const char *format, ...);

#endif
