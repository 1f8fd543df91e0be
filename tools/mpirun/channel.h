/* Carries notes over a pair of pipes, through ssh or srun, and never blocks. */
#ifndef WEFT_MPIRUN_CHANNEL_H
#define WEFT_MPIRUN_CHANNEL_H

#include "tools/mpirun/buffer.h"
#include "tools/mpirun/loop.h"
#include "tools/mpirun/note.h"

struct channel {
    void (*receive)(struct channel *channel, const struct note *note);
    /* Runs once, at the end of the input, or with a `fault` that was found in it. */
    void (*closed)(struct channel *channel, const char *fault);
    /* Until the other end greets, nothing is sent and what arrives is a login's chatter. */
    bool is_greeted;
    bool is_held;       /* set by `receive`, to get no more notes until channel_resume */
    int silent_seconds; /* for the owner to count; zeroed whenever bytes arrive */
    struct watch reader, writer;
    struct timer resumption;
    struct buffer incoming, outgoing;
};

/* The callbacks must be set. An end that was greeted from the start does the greeting. */
void channel_open(struct channel *channel, int read_fd, int write_fd);
void channel_send(struct channel *channel, const struct note *note);

/* Writes what it can now; otherwise that happens in the loop's next turn. */
void channel_flush(struct channel *channel);
void channel_resume(struct channel *channel);
void channel_close(struct channel *channel);

#endif
