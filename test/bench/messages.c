/* Point-to-point kernels. */
#include "test/bench/kernels.h"

#include <pthread.h>
#include <stdint.h>
#include <string.h>

enum {
    TAG = 1,
    WINDOW = 64,
    WINDOW_BYTES = 4 << 20,
    MOST_DEPTH = 40000,
    COLD_BYTES = 64 << 20,
    THREAD_TRIPS = 100
};

static MPI_Status statuses[MOST_DEPTH];

void bounce(int count, MPI_Datatype type, size_t offset, int tag)
{
    if (trial.rank == 0)
        MPI_Send(trial.out + offset, count, type, 1, tag, MPI_COMM_WORLD);
    MPI_Recv(trial.in + offset, count, type, trial.other, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (trial.rank == 1)
        MPI_Send(trial.out + offset, count, type, 0, tag, MPI_COMM_WORLD);
}

static void latency(void)
{
    trial_fill(trial.out, trial.bytes);
    trial.operations = 2;
    while (trial_step())
        bounce((int)trial.bytes, MPI_BYTE, 0, TAG);
    trial_expect(trial.in, trial.other, 0, trial.bytes);
}

/* Latency with a synchronous send, a wildcard receive, or a wildcard probe before the receive. */
static void special_latency(void)
{
    bool synchronous = trial_variant_is("synchronous");
    bool probes = trial_variant_is("probe");
    MPI_Status status = {0};
    trial_fill(trial.out, trial.bytes);
    while (trial_step()) {
        int count = (int)trial.bytes;
        int source = synchronous ? trial.other : MPI_ANY_SOURCE;
        int tag = synchronous ? TAG : MPI_ANY_TAG;
        if (trial.steps_left % 2 == trial.rank) {
            (synchronous ? MPI_Ssend : MPI_Send)(trial.out, count, MPI_BYTE, trial.other, TAG,
                                                 MPI_COMM_WORLD);
            continue;
        }
        if (probes) {
            MPI_Probe(source, tag, MPI_COMM_WORLD, &status);
            MPI_Get_count(&status, MPI_BYTE, &count);
            source = status.MPI_SOURCE;
            tag = status.MPI_TAG;
        }
        MPI_Recv(trial.in, count, MPI_BYTE, source, tag, MPI_COMM_WORLD, &status);
    }
    trial_require(status.MPI_SOURCE == trial.other && status.MPI_TAG == TAG, "wrong status");
    trial_expect(trial.in, trial.other, 0, trial.bytes);
}

static void acknowledge(void)
{
    if (trial.rank == 1)
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Each message of a window has its own part of the buffers. */
static int open_window(bool sends)
{
    size_t fitting = WINDOW_BYTES / (trial.bytes ? trial.bytes : 1);
    int window = fitting > WINDOW ? WINDOW : (int)fitting + (fitting == 0);
    if (sends)
        trial_fill(trial.out, window * trial.bytes);
    trial.operations = window;
    return window;
}

static void stream(void)
{
    MPI_Request requests[2 * WINDOW];
    bool both_ways = trial_variant_is("both_ways");
    bool sends = both_ways || trial.rank == 0;
    bool receives = both_ways || trial.rank == 1;
    int source = trial_variant_is("wildcard") ? MPI_ANY_SOURCE : trial.other;
    int tag = trial_variant_is("wildcard") ? MPI_ANY_TAG : TAG;
    int window = open_window(sends);
    int count = (int)trial.bytes;
    trial.operations *= 1 + both_ways;
    while (trial_step()) {
        int started = 0;
        for (int i = 0; receives && i < window; i++)
            MPI_Irecv(trial.in + i * trial.bytes, count, MPI_BYTE, source, tag, MPI_COMM_WORLD,
                      &requests[started++]);
        for (int i = 0; sends && i < window; i++)
            MPI_Isend(trial.out + i * trial.bytes, count, MPI_BYTE, trial.other, TAG,
                      MPI_COMM_WORLD, &requests[started++]);
        MPI_Waitall(started, requests, statuses);
        if (!both_ways)
            acknowledge();
    }
    if (receives)
        trial_expect(trial.in, trial.other, 0, window * trial.bytes);
}

static void blocking_stream(void)
{
    int window = open_window(trial.rank == 0);
    int count = (int)trial.bytes;
    while (trial_step()) {
        for (int i = 0; i < window; i++) {
            if (trial.rank == 0)
                MPI_Send(trial.out + i * trial.bytes, count, MPI_BYTE, 1, TAG, MPI_COMM_WORLD);
            else
                MPI_Recv(trial.in + i * trial.bytes, count, MPI_BYTE, 0, TAG, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
        }
        acknowledge();
    }
    if (trial.rank == 1)
        trial_expect(trial.in, 0, 0, window * trial.bytes);
}

static void persistent_stream(void)
{
    MPI_Request requests[WINDOW];
    int window = open_window(trial.rank == 0);
    int count = (int)trial.bytes;
    for (int i = 0; i < window; i++) {
        size_t at = i * trial.bytes;
        if (trial.rank == 0)
            MPI_Send_init(trial.out + at, count, MPI_BYTE, 1, TAG, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Recv_init(trial.in + at, count, MPI_BYTE, 0, TAG, MPI_COMM_WORLD, &requests[i]);
    }
    while (trial_step()) {
        MPI_Startall(window, requests);
        MPI_Waitall(window, requests, statuses);
        acknowledge();
    }
    for (int i = 0; i < window; i++)
        MPI_Request_free(&requests[i]);
    if (trial.rank == 1)
        trial_expect(trial.in, 0, 0, window * trial.bytes);
}

/* As in a halo exchange: every word is written before it is sent, and read after it arrives. */
static void exchange(void)
{
    uint64_t *out = (uint64_t *)trial.out;
    const uint64_t *in = (uint64_t *)trial.in;
    size_t words = trial.bytes / sizeof *out;
    int next = (trial.rank + 1) % trial.size;
    int previous = (trial.rank + trial.size - 1) % trial.size;
    uint64_t round = 0;
    uint64_t wrong = 0;
    while (trial_step()) {
        round += trial.size;
        uint64_t mine = round + trial.rank;
        uint64_t theirs = round + previous;
        for (size_t i = 0; i < words; i++)
            out[i] = mine + i;
        MPI_Sendrecv(out, (int)words, MPI_UINT64_T, next, TAG, trial.in, (int)words, MPI_UINT64_T,
                     previous, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (size_t i = 0; i < words; i++)
            wrong |= in[i] ^ (theirs + i);
    }
    trial_require(wrong == 0, "wrong data");
}

/* Messages match in the reverse of the order in which their receives were posted, or in which they
 * arrived unexpected. */
static void deep_queue(void)
{
    static MPI_Request requests[MOST_DEPTH];
    bool receives_first = trial_variant_is("posted");
    int count = sizeof(double);
    int depth = (int)trial.bytes / count;
    trial_fill(trial.out, trial.bytes);
    trial.operations = depth;
    while (trial_step()) {
        bool first = receives_first == (trial.rank == 1);
        if (!first)
            MPI_Recv(NULL, 0, MPI_BYTE, trial.other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < depth; i++) {
            int slot = first ? i : depth - 1 - i;
            size_t at = slot * sizeof(double);
            if (trial.rank == 0)
                MPI_Isend(trial.out + at, count, MPI_BYTE, 1, TAG + slot, MPI_COMM_WORLD,
                          &requests[i]);
            else
                MPI_Irecv(trial.in + at, count, MPI_BYTE, 0, TAG + slot, MPI_COMM_WORLD,
                          &requests[i]);
        }
        if (first)
            MPI_Send(NULL, 0, MPI_BYTE, trial.other, 0, MPI_COMM_WORLD);
        MPI_Waitall(depth, requests, statuses);
        if (!receives_first)
            acknowledge();
    }
    if (trial.rank == 1)
        trial_expect(trial.in, 0, 0, trial.bytes);
}

/* Neither buffer starts on a word. */
static void misaligned(void)
{
    enum { SHIFT = 3 };
    size_t offset = SHIFT + 2 * (size_t)trial.rank;
    trial_fill(trial.out, trial.bytes);
    memmove(trial.out + offset, trial.out, trial.bytes);
    trial.operations = 2;
    while (trial_step())
        bounce((int)trial.bytes, MPI_BYTE, offset, TAG);
    trial_expect(memmove(trial.in, trial.in + offset, trial.bytes), trial.other, 0, trial.bytes);
}

/* Each message has its own part of buffers that are larger than the caches. */
static void cold(void)
{
    size_t used = 0;
    trial_fill(trial.in, COLD_BYTES);
    trial_fill(trial.out, COLD_BYTES);
    trial.operations = 2;
    for (; trial_step(); used += trial.bytes)
        bounce((int)trial.bytes, MPI_BYTE, used % COLD_BYTES, TAG);
    trial_expect(trial.in, trial.other, 0, used < COLD_BYTES ? used : COLD_BYTES);
}

/* A send or a reduction is started, and waited for after work that calls no MPI. */
static void overlap(void)
{
    bool reduces = trial_variant_is("allreduce");
    int count = (int)(trial.bytes / sizeof(double));
    double work = 0;
    trial_fill(trial.out, trial.bytes);
    while (trial_step()) {
        MPI_Request request;
        if (reduces)
            MPI_Iallreduce(trial.out, trial.in, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD,
                           &request);
        else if (trial.rank == 0)
            MPI_Isend(trial.out, count, MPI_DOUBLE, 1, TAG, MPI_COMM_WORLD, &request);
        else
            MPI_Irecv(trial.in, count, MPI_DOUBLE, 0, TAG, MPI_COMM_WORLD, &request);
        for (int i = 0; (reduces || trial.rank == 0) && i < count / 4; i++)
            work = work / 2 + 1;
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    trial_require(work <= 2, "wrong work");
    if (reduces)
        trial_expect_sum(trial.in, 0, trial.bytes);
    else if (trial.rank == 1)
        trial_expect(trial.in, 0, 0, trial.bytes);
}

static void *bounce_in_thread(void *number)
{
    int thread = *(int *)number;
    for (int trip = 0; trip < THREAD_TRIPS; trip++)
        bounce((int)trial.bytes, MPI_BYTE, thread * trial.bytes, TAG + thread);
    return NULL;
}

/* Two threads of each rank, on the rank's one core, each with a partner of its own. */
static void two_threads(void)
{
    int numbers[] = {0, 1};
    trial_fill(trial.out, 2 * trial.bytes);
    trial.operations = 4L * THREAD_TRIPS;
    while (trial_step()) {
        pthread_t second;
        trial_require(pthread_create(&second, NULL, bounce_in_thread, &numbers[1]) == 0,
                      "cannot start a thread");
        bounce_in_thread(&numbers[0]);
        pthread_join(second, NULL);
    }
    trial_expect(trial.in, trial.other, 0, 2 * trial.bytes);
}

const struct kernel message_kernels[] = {
    {"latency", latency},
    {"special_latency", special_latency},
    {"stream", stream},
    {"blocking_stream", blocking_stream},
    {"persistent_stream", persistent_stream},
    {"exchange", exchange},
    {"deep_queue", deep_queue},
    {"misaligned", misaligned},
    {"cold", cold},
    {"overlap", overlap},
    {"two_threads", two_threads},
    {NULL, NULL},
};
