/* Collective kernels. The size is what one rank sends to one other; roots take turns. */
#include "test/bench/kernels.h"

#include <stdlib.h>

static int count, counts[TRIAL_MOST_RANKS], places[TRIAL_MOST_RANKS];
static bool nonblocking, persistent;
static MPI_Request requests[TRIAL_MOST_RANKS];

static void prepare(void)
{
    count = (int)(trial.bytes / sizeof(double));
    for (int rank = 0; rank < trial.size; rank++) {
        counts[rank] = count;
        places[rank] = rank * count;
    }
    nonblocking = trial_variant_is("nonblocking");
    persistent = trial_variant_is("persistent");
    trial_fill(trial.out, trial.size * trial.bytes);
}

static int whose_turn(void)
{
    return (int)(trial.size == TRIAL_RANKS ? trial.steps_left & 1 : trial.steps_left % trial.size);
}

static void repeat_persistent(void)
{
    while (trial_step()) {
        MPI_Start(&requests[whose_turn()]);
        MPI_Wait(&requests[whose_turn()], MPI_STATUS_IGNORE);
    }
    for (int root = 0; root < trial.size; root++)
        MPI_Request_free(&requests[root]);
}

/* Times a call in the form that the variant names. Its arguments may use `root`. */
#define REPEAT(blocking_call, nonblocking_call, ...)                                               \
    do {                                                                                           \
        int root;                                                                                  \
        prepare();                                                                                 \
        if (persistent) {                                                                          \
            for (root = 0; root < trial.size; root++)                                              \
                blocking_call##_init(__VA_ARGS__, MPI_INFO_NULL, &requests[root]);                 \
            repeat_persistent();                                                                   \
            break;                                                                                 \
        }                                                                                          \
        while (trial_step()) {                                                                     \
            root = whose_turn();                                                                   \
            if (nonblocking) {                                                                     \
                nonblocking_call(__VA_ARGS__, &requests[root]);                                    \
                MPI_Wait(&requests[root], MPI_STATUS_IGNORE);                                      \
            } else {                                                                               \
                blocking_call(__VA_ARGS__);                                                        \
            }                                                                                      \
        }                                                                                          \
    } while (0)

static void expect_from_each(size_t offset)
{
    for (int rank = 0; rank < trial.size; rank++)
        trial_expect(trial.in + rank * trial.bytes, rank, offset, trial.bytes);
}

static size_t own_part(void)
{
    return trial.rank * trial.bytes;
}

static void barrier(void)
{
    REPEAT(MPI_Barrier, MPI_Ibarrier, MPI_COMM_WORLD);
}

static void bcast(void)
{
    REPEAT(MPI_Bcast, MPI_Ibcast, root == trial.rank ? trial.out : trial.in, count, MPI_DOUBLE,
           root, MPI_COMM_WORLD);
    trial_expect(trial.in, trial.other, 0, trial.bytes);
}

static void reduce(void)
{
    REPEAT(MPI_Reduce, MPI_Ireduce, trial.out, trial.in, count, MPI_DOUBLE, MPI_SUM, root,
           MPI_COMM_WORLD);
    trial_expect_sum(trial.in, 0, trial.bytes);
}

static void allreduce(void)
{
    REPEAT(MPI_Allreduce, MPI_Iallreduce, trial.out, trial.in, count, MPI_DOUBLE, MPI_SUM,
           MPI_COMM_WORLD);
    trial_expect_sum(trial.in, 0, trial.bytes);
}

static void reduce_scatter(void)
{
    REPEAT(MPI_Reduce_scatter, MPI_Ireduce_scatter, trial.out, trial.in, counts, MPI_DOUBLE,
           MPI_SUM, MPI_COMM_WORLD);
    trial_expect_sum(trial.in, own_part(), trial.bytes);
}

static void reduce_scatter_block(void)
{
    REPEAT(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, trial.out, trial.in, count,
           MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    trial_expect_sum(trial.in, own_part(), trial.bytes);
}

static void scan(void)
{
    REPEAT(MPI_Scan, MPI_Iscan, trial.out, trial.in, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (trial.rank == 0)
        trial_expect(trial.in, 0, 0, trial.bytes);
    else
        trial_expect_sum(trial.in, 0, trial.bytes);
}

static void exscan(void)
{
    REPEAT(MPI_Exscan, MPI_Iexscan, trial.out, trial.in, count, MPI_DOUBLE, MPI_SUM,
           MPI_COMM_WORLD);
    if (trial.rank == 1)
        trial_expect(trial.in, 0, 0, trial.bytes);
}

static void gather(void)
{
    REPEAT(MPI_Gather, MPI_Igather, trial.out, count, MPI_DOUBLE, trial.in, count, MPI_DOUBLE, root,
           MPI_COMM_WORLD);
    expect_from_each(0);
}

static void gatherv(void)
{
    REPEAT(MPI_Gatherv, MPI_Igatherv, trial.out, count, MPI_DOUBLE, trial.in, counts, places,
           MPI_DOUBLE, root, MPI_COMM_WORLD);
    expect_from_each(0);
}

static void scatter(void)
{
    REPEAT(MPI_Scatter, MPI_Iscatter, trial.out, count, MPI_DOUBLE, trial.in + root * trial.bytes,
           count, MPI_DOUBLE, root, MPI_COMM_WORLD);
    expect_from_each(own_part());
}

static void scatterv(void)
{
    REPEAT(MPI_Scatterv, MPI_Iscatterv, trial.out, counts, places, MPI_DOUBLE,
           trial.in + root * trial.bytes, count, MPI_DOUBLE, root, MPI_COMM_WORLD);
    expect_from_each(own_part());
}

static void allgather(void)
{
    REPEAT(MPI_Allgather, MPI_Iallgather, trial.out, count, MPI_DOUBLE, trial.in, count, MPI_DOUBLE,
           MPI_COMM_WORLD);
    expect_from_each(0);
}

static void allgatherv(void)
{
    REPEAT(MPI_Allgatherv, MPI_Iallgatherv, trial.out, count, MPI_DOUBLE, trial.in, counts, places,
           MPI_DOUBLE, MPI_COMM_WORLD);
    expect_from_each(0);
}

static void alltoall(void)
{
    REPEAT(MPI_Alltoall, MPI_Ialltoall, trial.out, count, MPI_DOUBLE, trial.in, count, MPI_DOUBLE,
           MPI_COMM_WORLD);
    expect_from_each(own_part());
}

static void alltoallv(void)
{
    REPEAT(MPI_Alltoallv, MPI_Ialltoallv, trial.out, counts, places, MPI_DOUBLE, trial.in, counts,
           places, MPI_DOUBLE, MPI_COMM_WORLD);
    expect_from_each(own_part());
}

static void alltoallw(void)
{
    const int offsets[] = {0, (int)trial.bytes};
    const MPI_Datatype types[] = {MPI_DOUBLE, MPI_DOUBLE};
    REPEAT(MPI_Alltoallw, MPI_Ialltoallw, trial.out, counts, offsets, types, trial.in, counts,
           offsets, types, MPI_COMM_WORLD);
    expect_from_each(own_part());
}

static MPI_Comm pair_graph(void)
{
    const int weight = 1;
    MPI_Comm graph;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &trial.other, &weight, 1, &trial.other,
                                   &weight, MPI_INFO_NULL, 0, &graph);
    return graph;
}

static void neighbor_allgather(void)
{
    MPI_Comm graph = pair_graph();
    REPEAT(MPI_Neighbor_allgather, MPI_Ineighbor_allgather, trial.out, count, MPI_DOUBLE, trial.in,
           count, MPI_DOUBLE, graph);
    trial_expect(trial.in, trial.other, 0, trial.bytes);
    MPI_Comm_free(&graph);
}

static void neighbor_alltoall(void)
{
    MPI_Comm graph = pair_graph();
    REPEAT(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, trial.out, count, MPI_DOUBLE, trial.in,
           count, MPI_DOUBLE, graph);
    trial_expect(trial.in, trial.other, 0, trial.bytes);
    MPI_Comm_free(&graph);
}

/* Each new communicator carries one reduction, so that work put off until first use counts. */
static void communicator(void)
{
    bool splits = trial_variant_is("split");
    bool creates = trial_variant_is("create");
    MPI_Group everyone;
    MPI_Comm_group(MPI_COMM_WORLD, &everyone);
    trial_fill(trial.out, sizeof(double));
    while (trial_step()) {
        MPI_Comm made;
        if (splits)
            MPI_Comm_split(MPI_COMM_WORLD, 0, trial.other, &made);
        else if (creates)
            MPI_Comm_create(MPI_COMM_WORLD, everyone, &made);
        else
            MPI_Comm_dup(MPI_COMM_WORLD, &made);
        MPI_Allreduce(trial.out, trial.in, 1, MPI_DOUBLE, MPI_SUM, made);
        MPI_Comm_free(&made);
    }
    MPI_Group_free(&everyone);
    trial_expect_sum(trial.in, 0, sizeof(double));
}

/* The size is their number, and an operation is one of them. */
static void many_communicators(void)
{
    MPI_Comm *made = malloc(trial.bytes * sizeof *made);
    trial_require(made != NULL, "out of memory");
    trial_fill(trial.out, sizeof(double));
    trial.operations = (long)trial.bytes;
    while (trial_step()) {
        for (size_t i = 0; i < trial.bytes; i++)
            MPI_Comm_dup(MPI_COMM_WORLD, &made[i]);
        for (size_t i = 0; i < trial.bytes; i++) {
            MPI_Allreduce(trial.out, trial.in, 1, MPI_DOUBLE, MPI_SUM, made[i]);
            MPI_Comm_free(&made[i]);
        }
    }
    trial_expect_sum(trial.in, 0, sizeof(double));
    free(made);
}

/* Among the even ranks and among the odd ones, in reverse order; two ranks stay together. */
static void split_allreduce(void)
{
    int parts = trial.size > TRIAL_RANKS ? 2 : 1;
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, trial.rank % parts, -trial.rank, &part);
    REPEAT(MPI_Allreduce, MPI_Iallreduce, trial.out, trial.in, count, MPI_DOUBLE, MPI_SUM, part);
    MPI_Comm_free(&part);
    for (int i = 0; i < count; i++) {
        double sum = 0;
        for (int rank = trial.rank % parts; rank < trial.size; rank += parts)
            sum += trial_value(rank, i);
        trial_require(((double *)trial.in)[i] == sum, "wrong sum");
    }
}

/* Rank 0 sends an eighth of what rank 1 does. */
static void uneven(void)
{
    bool gathers = trial_variant_is("allgatherv");
    prepare();
    counts[0] /= 8;
    const int own[] = {counts[trial.rank], counts[trial.rank]};
    while (trial_step()) {
        if (gathers)
            MPI_Allgatherv(trial.out, own[0], MPI_DOUBLE, trial.in, counts, places, MPI_DOUBLE,
                           MPI_COMM_WORLD);
        else
            MPI_Alltoallv(trial.out, own, places, MPI_DOUBLE, trial.in, counts, places, MPI_DOUBLE,
                          MPI_COMM_WORLD);
    }
    for (int rank = 0; rank < TRIAL_RANKS; rank++)
        trial_expect(trial.in + rank * trial.bytes, rank, gathers ? 0 : own_part(),
                     counts[rank] * sizeof(double));
}

const struct kernel collective_kernels[] = {
    {"many_communicators", many_communicators},
    {"split_allreduce", split_allreduce},
    {"uneven", uneven},
    {"barrier", barrier},
    {"bcast", bcast},
    {"reduce", reduce},
    {"allreduce", allreduce},
    {"reduce_scatter", reduce_scatter},
    {"reduce_scatter_block", reduce_scatter_block},
    {"scan", scan},
    {"exscan", exscan},
    {"gather", gather},
    {"gatherv", gatherv},
    {"scatter", scatter},
    {"scatterv", scatterv},
    {"allgather", allgather},
    {"allgatherv", allgatherv},
    {"alltoall", alltoall},
    {"alltoallv", alltoallv},
    {"alltoallw", alltoallw},
    {"neighbor_allgather", neighbor_allgather},
    {"neighbor_alltoall", neighbor_alltoall},
    {"communicator", communicator},
    {NULL, NULL},
};
