/* The algorithms stay near their lower bounds in large jobs. Prints the table of
 * docs/collectives.md. */
#include "test/simulation/network.h"

#include "test/harness/test.h"

#include <math.h>
#include <stdio.h>

/* 200 Gbit/s InfiniBand and 100 Gbit/s Omni-Path, each with about 1 us from program to program. */
static const struct link fabrics[] = {{0.7, 0.15, 25000}, {0.7, 0.15, 12500}};

static const struct row {
    const char *name;
    enum weft_collective_kind kind;
    size_t bytes;
    int most_ranks;
    double worst_ratio;
} rows[] = {
    {"barrier", WEFT_BARRIER, 0, 16384, 4},
    {"bcast, 8 B", WEFT_BCAST, 8, 16384, 4},
    {"bcast, 4 MiB", WEFT_BCAST, 4 << 20, 16384, 4},
    {"reduce, 8 B", WEFT_REDUCE, 8, 16384, 4},
    {"reduce, 1 MiB", WEFT_REDUCE, 1 << 20, 16384, 4},
    {"allreduce, 8 B", WEFT_ALLREDUCE, 8, 16384, 4},
    {"allreduce, 1 MiB", WEFT_ALLREDUCE, 1 << 20, 16384, 4},
    {"scan, 8 B", WEFT_SCAN, 8, 16384, 4},
    {"gather, 8 B", WEFT_GATHER, 8, 16384, 4},
    {"scatter, 8 B", WEFT_SCATTER, 8, 16384, 4},
    {"allgather, 8 B", WEFT_ALLGATHER, 8, 16384, 4},
    {"alltoall, 8 B", WEFT_ALLTOALL, 8, 1024, 4},
};

static void skip_arithmetic(const struct weft_reduction *reduction, void *out, const void *left,
                            const void *right, size_t bytes)
{
    (void)reduction, (void)out, (void)left, (void)right, (void)bytes;
}

static struct cost cost_of(const struct row *row, int ranks, struct link fabric)
{
    static const struct weft_reduction reduction = {
        .combine = skip_arithmetic, .unit = 8, .commutative = true};
    bool reduces = row->kind >= WEFT_REDUCE, blocks = !reduces && row->kind > WEFT_BCAST;
    void *memory = test_alloc(row->bytes * (blocks ? (size_t)ranks : 1) + 1);
    struct weft_blocks data = {weft_plain_buffer(memory, row->bytes),
                               blocks ? (ptrdiff_t)row->bytes : 0, NULL};
    int *node_of = test_alloc((size_t)ranks * sizeof *node_of);
    struct weft_collective *parts = test_alloc((size_t)ranks * sizeof *parts);
    for (int rank = 0; rank < ranks; rank++) {
        node_of[rank] = rank;
        parts[rank] = (struct weft_collective){.kind = (uint8_t)row->kind,
                                               .bytes = row->bytes,
                                               .send = data,
                                               .reduction = reduces ? &reduction : NULL};
        if (row->kind != WEFT_REDUCE || rank == 0)
            parts[rank].recv = data;
    }
    return simulate(&(struct machine){ranks, node_of, fabric, fabric, false, false}, parts);
}

/* The soonest that news can reach so many ranks, if all who have it keep passing it on. */
static double spreading_us(int ranks, struct link fabric)
{
    enum { MOST_TICKS = 1024 };
    int hop = (int)(fabric.latency_us / fabric.overhead_us) + 2, informed[MOST_TICKS] = {1},
        tick = 0;
    for (; informed[tick] < ranks; tick++)
        informed[tick + 1] = informed[tick] + (tick + 1 >= hop ? informed[tick + 1 - hop] : 0);
    return tick * fabric.overhead_us;
}

/* The bytes that some rank must send or receive, whatever the algorithm. */
static double least_bytes(const struct row *row, int ranks)
{
    if (row->kind == WEFT_ALLREDUCE)
        return 2.0 * (double)row->bytes * (ranks - 1) / ranks;
    return (double)row->bytes * (row->kind > WEFT_BCAST && row->kind < WEFT_REDUCE ? ranks - 1 : 1);
}

static void check_rows(int wanted_ranks)
{
    for (const struct row *row = rows; row < rows + sizeof rows / sizeof *rows; row++) {
        int ranks = wanted_ranks;
        while (ranks > row->most_ranks)
            ranks /= 4;
        printf("| %s | %d |", row->name, ranks);
        for (int i = 0; i < 2; i++) {
            struct cost cost = cost_of(row, ranks, fabrics[i]);
            double bound = fmax(spreading_us(ranks, fabrics[i]),
                                least_bytes(row, ranks) / fabrics[i].bytes_per_us);
            if (i == 0)
                printf(" %d | %zu |", cost.rounds, cost.bytes);
            printf(" %.1f | %.2f |", cost.microseconds, cost.microseconds / bound);
            CHECK_MSG(cost.microseconds >= bound && cost.microseconds <= row->worst_ratio * bound,
                      "%s on %d ranks takes %.1f us, against a bound of %.1f", row->name, ranks,
                      cost.microseconds, bound);
        }
        printf("\n");
    }
}

TEST(simulation, times_are_near_the_bounds)
{
    check_rows(1024);
    check_rows(600);
}

FULL_TEST(simulation, times_are_near_the_bounds_in_the_largest_jobs)
{
    check_rows(16384);
    check_rows(12000);
}
