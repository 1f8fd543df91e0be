/* What mpirun, at the root of a tree, and its agents, one a host, tell each other. A channel
 * carries these notes over a pair of pipes, through ssh or srun, and never blocks. */
#ifndef WEFT_MPIRUN_CHANNEL_H
#define WEFT_MPIRUN_CHANNEL_H

#include "tools/mpirun/loop.h"

enum note_kind {
    /* Between neighbours. */
    NOTE_PLAN,    /* subject: the host that receives it */
    NOTE_PULSE,   /* the sender lives */
    NOTE_GOODBYE, /* all is over at and below the sender */

    /* Up to the root. The subject is a rank. */
    NOTE_OUTPUT,      /* number: 0 for stdout, 1 for stderr; no data at the end of the stream */
    NOTE_INPUT_TAKEN, /* rank 0 can take more */
    NOTE_WAITING,     /* the first on its host has come to the fence */
    NOTE_FENCE,       /* all on its host have; data: what they put, as NAME\0VALUE\0... */
    NOTE_WARNING,     /* number: where the part to show only once begins */
    NOTE_ENDED,       /* it is owed no more; number: exit status; data: message, if that is not 0 */
    NOTE_DESERTED,    /* it exited with status 0 and did not finalize; data: message */
    NOTE_FAILED,      /* the job must end; number: exit status; data: message */
    NOTE_ANSWER,      /* to NOTE_QUESTION; number: the round; data: see runtime/mpirun.h */

    /* Down from the root. The subject is a host, or EVERY_HOST. */
    NOTE_OUTPUT_TAKEN, /* number: bytes */
    NOTE_INPUT,        /* no data at the end of the stream */
    NOTE_RELEASE,      /* the fence opens; data: what all ranks put */
    NOTE_SIGNAL,       /* number: the signal for every rank */
    NOTE_END,          /* number: the signal that ranks get before SIGKILL, or 0 */
    NOTE_QUESTION,     /* where is each rank? number: the round, negative to get details */
    NOTE_KINDS
};

enum { EVERY_HOST = -1 };

/* Data is borrowed, has no NUL after it, and is valid until the call that passes it returns. */
struct note {
    enum note_kind kind;
    int subject, number;
    const char *data;
    size_t bytes;
};

struct channel {
    void (*receive)(struct channel *channel, const struct note *note);
    /* Runs once, at the end of the input, or with a `fault` that was found in it. */
    void (*closed)(struct channel *channel, const char *fault);
    /* Until the other end greets, nothing is sent and what arrives is a login's chatter. */
    bool is_greeted;
    int silent_seconds; /* for the owner to count; zeroed whenever bytes arrive */
    struct watch reader, writer;
    struct buffer incoming, outgoing;
};

/* The callbacks must be set. An end that was greeted from the start does the greeting. */
void channel_open(struct channel *channel, int read_fd, int write_fd);
void channel_send(struct channel *channel, const struct note *note);

/* Writes what it can now; otherwise that happens in the loop's next turn. */
void channel_flush(struct watch *writer);
void channel_close(struct channel *channel);

#endif
