/* The job that this process belongs to, whichever launcher started it. */
#ifndef WEFT_RUNTIME_JOB_H
#define WEFT_RUNTIME_JOB_H

#include "runtime/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct weft_job_key {
    uint8_t bytes[16];
};

/* A node is a set of ranks that can share memory: one host and one byte order. */
struct weft_job {
    int rank, size;
    int node_count;
    const int *node_of; /* by rank; nodes are numbered in the order of their lowest ranks */
    int local_rank, local_size;
    const int *local_ranks; /* this node's ranks, ascending */
    int application;        /* which program of "A : B" this is */
    bool mixes_byte_orders; /* on every rank of a job that has both */
    bool swaps_bytes;       /* this rank is big-endian, and some other is not */
    struct weft_job_key key;
    uint32_t number; /* random, and no secret */
    const char *host;
    pid_t launcher; /* an ancestor of all this node's ranks, for PR_SET_PTRACER */
};

/* Complete once weft_job_join has succeeded. */
extern struct weft_job weft_job;

weft_status weft_job_join(void);

/* Takes the same time wherever the bytes differ. */
bool weft_job_key_matches(const struct weft_job_key *offered);

/* Offers a value, once a key, for any rank to fetch after the next fence. A key is up to 32
 * letters, digits, dots and dashes. */
weft_status weft_job_publish(const char *key, const void *value, size_t bytes);

/* Returns when every rank has called it. */
weft_status weft_job_fence(void);

/* Gives what `rank` published, in memory for the caller to free; WEFT_ABSENT if it did not. */
weft_status weft_job_fetch(int rank, const char *key, void **value, size_t *bytes);

/* The host of any rank, for messages. */
const char *weft_job_host_of(int rank);

/* Has mpirun remove files when the job ends, however it ends: those that match a glob(3) pattern,
 * were made by this user since the job began, and are open in no process.
 * Call it before making them. Other launchers offer no such service. */
void weft_job_remove_at_end(const char *pattern);

/* Tells the launcher that this rank has finalized. */
void weft_job_leave(void);

#endif
