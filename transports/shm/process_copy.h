/* Copies between the private memories of two processes. */
#ifndef WEFT_SHM_PROCESS_COPY_H
#define WEFT_SHM_PROCESS_COPY_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What another rank needs to find out whether it may copy to and from this one. */
struct weft_copy_card {
    pid_t pid;
    int rank;
    uint64_t token_address;
};

/* Lets the job's other ranks in, where the kernel asks for that. */
struct weft_copy_card weft_process_copy_allow(void);

bool weft_process_copy_works(struct weft_copy_card card);

#endif
