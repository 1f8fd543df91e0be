/* The pipes between this host's ranks and the tree: their output, and rank 0's input. */
#ifndef WEFT_MPIRUN_STREAMS_H
#define WEFT_MPIRUN_STREAMS_H

#include "tools/mpirun/rank.h"

enum {
    STREAM_PIPE_BYTES = 65536,
    /* A host sends this much output ahead of what the root has taken. Then its ranks wait, while
     * all other notes still pass. */
    STREAM_WINDOW_BYTES = 4 * STREAM_PIPE_BYTES
};

void streams_open_output(struct rank *rank, int out_fd, int err_fd);
void streams_allow(size_t bytes);
bool streams_have_ended(void);

/* Sends up what is still in the pipes, and closes them. */
void streams_finish(void);

void streams_open_input(int fd);

/* No bytes end the input. */
void streams_feed(const char *data, size_t bytes);

#endif
