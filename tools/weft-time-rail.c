/* The ranks of weft-fabric-check, one on each host.
 *   weft-time-rail count   prints how many rails this host has
 *   weft-time-rail N       checks and times each host's Nth rail, or its last, to the next host
 *   weft-time-rail all     the same over all rails together */
#include "runtime/clock.h"
#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "runtime/text.h"
#include "transports/engine/engine.h"
#include "transports/engine/paths.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONG_WORDS = 1 << 19, WARM_NS = 100000000, TIMED_NS = 300000000 };

static const char *path;
static char rail[sizeof(struct weft_rail){0}.name];
static long rail_count, wanted = LONG_MAX;

/* Only the best path that this host has counts, so that nothing is timed over a fallback. */
static void note_rail(const char *its_path, const struct weft_rail *found)
{
    if (!found->usable || (path && strcmp(path, its_path) != 0))
        return;
    path = its_path;
    if (rail_count++ < wanted)
        memcpy(rail, found->name, sizeof rail);
}

static void move(bool sends, int rank, void *data, size_t bytes)
{
    struct weft_op op;
    struct weft_buffer buffer = {.base = data, .bytes = bytes};
    struct weft_envelope envelope = {.source = sends ? weft_job.rank : rank};
    if (sends)
        weft_send_start(&op, rank, envelope, 0, &buffer, WEFT_SEND_ATTENDED);
    else
        weft_recv_start(&op, envelope, &buffer);
    weft_wait(&op);
}

/* Gives the mean time one way. The first word tells the other end whether more will come. */
static double bounce(int rank, uint64_t *words, size_t count, uint64_t for_ns)
{
    uint64_t began = weft_now_ns(), trips = 0;
    for (bool more = true; more; trips++) {
        words[0] = more = trips == 0 || weft_now_ns() - began < for_ns;
        move(true, rank, words, count * sizeof *words);
        move(false, rank, words, count * sizeof *words);
    }
    return (double)(weft_now_ns() - began) / (double)(2 * trips);
}

static void return_bounces(int rank, uint64_t *words, size_t count)
{
    do {
        move(false, rank, words, count * sizeof *words);
        move(true, rank, words, count * sizeof *words);
    } while (words[0]);
}

static uint64_t pattern(int rank, size_t at)
{
    return (at + ((uint64_t)rank << 32)) * 0x9e3779b97f4a7c15U;
}

static void check(const uint64_t *words, int author, int other)
{
    for (size_t i = 1; i < LONG_WORDS; i++)
        if (words[i] != pattern(author, i))
            weft_die(1, "data came back changed from %s, over %s.", weft_job_host_of(other), rail);
}

static void call(int rank, uint64_t *words)
{
    char other_rail[sizeof rail];
    move(false, rank, other_rail, sizeof other_rail);
    for (size_t i = 0; i < LONG_WORDS; i++)
        words[i] = pattern(weft_job.rank, i);
    double ns[2];
    for (int is_long = 0; is_long < 2; is_long++) {
        bounce(rank, words, is_long ? LONG_WORDS : 1, WARM_NS);
        ns[is_long] = bounce(rank, words, is_long ? LONG_WORDS : 1, TIMED_NS);
    }
    check(words, weft_job.rank, rank);
    printf("%-16s %-12s %-16s %-12s %-7s %10.2f %10.1f\n", weft_job.host, rail,
           weft_job_host_of(rank), other_rail, path, ns[0] / 1000,
           LONG_WORDS * sizeof *words * 1000.0 / ns[1]);
}

static void answer(int rank, uint64_t *words)
{
    move(true, rank, rail, sizeof rail);
    for (int round = 0; round < 4; round++)
        return_bounces(rank, words, round < 2 ? 1 : LONG_WORDS);
    check(words, rank, rank);
}

/* Around a ring, in turns, so that a host takes part in one timing at a time. */
static void time_neighbors(void)
{
    int rank = weft_job.rank, size = weft_job.size;
    uint64_t *words = weft_alloc(LONG_WORDS * sizeof *words);
    if (rank % 2 == 1)
        answer(rank - 1, words);
    call((rank + 1) % size, words);
    if (rank % 2 == 0)
        answer((rank + size - 1) % size, words);
    free(words);
}

int main(int argc, char **argv)
{
    const char *mode = argc == 2 ? argv[1] : "";
    bool counts = strcmp(mode, "count") == 0, uses_all = strcmp(mode, "all") == 0;
    if (!counts && !uses_all && !weft_parse_number(mode, 1, LONG_MAX, &wanted))
        weft_die(2, "this program is a part of weft-fabric-check. Run that.");
    if (weft_paths_survey(note_rail) != WEFT_OK)
        weft_die(1, "%s", weft_reason());
    if (!path)
        weft_die(1, "this host has no usable rail. 'weft-info' says why.");
    if (counts)
        return printf("%ld\n", rail_count) < 0;
    setenv("WEFT_TRANSPORTS", path, 1);
    if (uses_all)
        strcpy(rail, "all");
    else
        setenv("WEFT_RAILS", rail, 1);
    if (weft_engine_open() != WEFT_OK)
        weft_die(1, "%s", weft_reason());
    if (weft_job.size < 2 || weft_job.node_count != weft_job.size)
        weft_die(2,
                 "weft-fabric-check needs one rank on each of two hosts or more: give -H or -f.");
    time_neighbors();
    weft_engine_close();
    return 0;
}
