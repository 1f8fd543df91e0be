/* The ranks of this host: starting them, signalling them, and judging how they end. */
#ifndef WEFT_MPIRUN_RANK_H
#define WEFT_MPIRUN_RANK_H

#include "tools/mpirun/buffer.h"
#include "tools/mpirun/loop.h"
#include "tools/mpirun/note.h"

struct stream {
    struct watch watch;
    int rank, number;
};

struct rank {
    int number;
    pid_t group; /* the process that mpirun started, and the group that it leads */
    bool is_running;
    bool has_failed; /* and the root has been told */
    struct stream streams[2];

    /* The rest is the PMI server's. */
    enum { BEFORE_INIT, INITIALIZED, FINALIZED } stage;
    pid_t program; /* the process that called MPI_Init: under a script, not `group` */
    int seconds_gone;
    bool is_at_fence;
    int crash_signal; /* as the program reported it, with its stack */
    char *crash;
    struct watch pmi;
    struct buffer requests;
};

extern struct rank *ranks;
extern int rank_count;

/* With `shares_input`, rank 0 reads this process's stdin itself. */
void ranks_start(bool shares_input);

/* Takes the notes that come down from the root. */
void ranks_obey(const struct note *note);

/* Gives a child's end to the ranks, which ignore those that are not their own. */
void ranks_reaped(pid_t pid, int status);

/* Whether all have ended, their output has gone up, and nothing of them is left. */
bool ranks_are_done(void);

#endif
