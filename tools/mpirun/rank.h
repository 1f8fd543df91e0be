/* The ranks of this host, and all that mpirun or its agent does for them. */
#ifndef WEFT_MPIRUN_RANK_H
#define WEFT_MPIRUN_RANK_H

#include "tools/mpirun/tree.h"

struct stream {
    struct watch watch;
    int rank, number;
};

struct rank {
    int number;
    char *name;  /* "rank 3 on node7" */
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

/* rank.c starts them, signals them, and judges how they end. */

/* With `shares_input`, rank 0 reads this process's stdin itself. */
void ranks_start(bool shares_input);

/* Takes the notes that come down from the root. */
void ranks_obey(const struct note *note);

/* Gives a child's end to the ranks, which ignore those that are not their own. */
void ranks_reaped(pid_t pid, int status);

/* Whether all have ended, their output has gone up, and nothing of them is left. */
bool ranks_are_done(void);

/* streams.c has the pipes between the ranks and the tree: their output, and rank 0's input. */

enum {
    STREAM_PIPE_BYTES = 65536,
    /* A host sends this much output ahead of what the root has taken. Then its ranks wait, while
     * all other notes still pass. */
    STREAM_WINDOW_BYTES = 4 * STREAM_PIPE_BYTES
};

void streams_open_output(struct rank *rank, int out_fd, int err_fd);
void streams_allow(long bytes);
bool streams_have_ended(void);

/* Sends up what is still in the pipes, and closes them. */
void streams_finish(void);

void streams_open_input(int fd);

/* No bytes end the input. */
void streams_feed(const char *data, size_t bytes);

/* pmi_server.c answers their PMI-1 requests. Each host keeps a copy of all that was put. */

void pmi_server_open(struct rank *rank, int fd);

/* Reads the last words of a rank that has ended. */
void pmi_server_close(struct rank *rank);

/* Takes the data of NOTE_RELEASE, and opens the fence. */
void pmi_server_release(const char *data, size_t bytes);

/* Asks each rank where it is. Answers go up as NOTE_ANSWER. */
void pmi_server_ask(int round, bool wants_details);

/* binding.c chooses which of mpirun's CPUs each gets. */

int binding_count_cores(void);

void binding_prepare(int ranks);

/* Binds the calling process. */
void binding_apply(int local_rank);

/* "cpus 0-3" or "unbound", until the next call. */
const char *binding_describe(int local_rank);

/* executable.c, in a new rank with its directory and environment: runs the command, and sees to it
 * that the program finds Weft. Returns only on failure, with errno set. */
void executable_run(const struct words *command);

/* leftovers.c removes what ranks leave behind: processes that they started, and libraries' files.
 */

/* Comes before any other child starts. */
void leftovers_start(void);

/* NAME=VALUE for the ranks' environment, by which their descendants are known. */
extern char *leftovers_mark;

/* See weft_job_remove_at_end. */
void leftovers_add_pattern(const char *pattern);

/* For when all ranks have ended. */
void leftovers_remove(void);

#endif
