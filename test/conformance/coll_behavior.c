/* How collectives behave: waiting, overlap, lifetimes, neighbours, limits and misuse. */
#include "test/conformance/coll.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows no nonblocking collectives

static int rank_sum(void)
{
    return world_size * (world_size - 1) / 2;
}

TEST(collectives, nobody_leaves_a_barrier_before_the_last_has_come)
{
    NEED_RANKS(2);
    warm_up(MPI_COMM_WORLD);
    for (int late = 0; late < world_size && late < 8; late++) {
        enum form form = (enum form)(late % FORMS);
        int early = 0;
        if (world_rank == late) {
            usleep(3000);
            MPI_Iprobe(MPI_ANY_SOURCE, late, MPI_COMM_WORLD, &early, MPI_STATUS_IGNORE);
            CHECK(!early);
        }
        CALL_FORM(form, Barrier, Ibarrier, , MPI_COMM_WORLD);
        if (world_rank != late)
            MPI_Send(NULL, 0, MPI_INT, late, late, MPI_COMM_WORLD);
        for (int i = 1; world_rank == late && i < world_size; i++)
            MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, late, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

TEST(collectives, a_root_that_runs_ahead_overwrites_nothing)
{
    int words[3000];
    warm_up(MPI_COMM_WORLD);
    if (world_rank == world_size - 1)
        usleep(5000);
    for (int round = 0; round < test_scale(100, 600, 20000); round++) {
        int count = round % 200 < 100 ? 1 : 1 + (int)test_random_below(3000);
        for (int i = 0; i < count; i++)
            words[i] = world_rank ? -1 : round + i;
        MPI_Bcast(words, count, MPI_INT, 0, MPI_COMM_WORLD);
        for (int i = 0; i < count; i++)
            CHECK_EQ(words[i], round + i);
    }
}

TEST(collectives, a_root_only_reads_its_data)
{
    size_t bytes = 256 << 10;
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (world_rank == 0) {
        test_fill(data, bytes, 7);
        CHECK_EQ(mprotect(data, bytes, PROT_READ), 0);
    }
    for (enum form form = BLOCKING; form < FORMS; form++)
        CALL_FORM(form, Bcast, Ibcast, , data, (int)bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
    CHECK_FILLED(data, bytes, 7);
    munmap(data, bytes);
}

TEST(collectives, wildcard_receives_never_see_their_messages)
{
    int got = -1, sum = 0, done = 1;
    MPI_Request request;
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
    for (enum form form = BLOCKING; form < FORMS; form++)
        CALL_FORM(form, Allreduce, Iallreduce, , &world_rank, &sum, 1, MPI_INT, MPI_SUM,
                  MPI_COMM_WORLD);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Send(&sum, 1, MPI_INT, world_rank, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(got, rank_sum());
}

TEST(collectives, many_are_open_at_once_among_blocking_ones)
{
    int count = (int)test_scale(12, 200, 5000), *values = test_alloc((size_t)count * sizeof(int));
    MPI_Request *requests = test_alloc((size_t)count * sizeof *requests);
    for (int i = 0; i < count; i++) {
        values[i] = i + world_rank;
        if (i % 2)
            MPI_Ibcast(&values[i], 1, MPI_INT, i % world_size, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                           &requests[i]);
        if (i % 7 == 0)
            MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int k = 0; k < count; k++) {
        int i = world_rank % 2 ? k : count - 1 - k;
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        CHECK_EQ(values[i], i % 2 ? i + i % world_size : i * world_size + rank_sum());
    }
}

TEST(collectives, advance_inside_other_calls)
{
    NEED_RANKS(2);
    enum { WORDS = 50000 };
    int *words = test_alloc(WORDS * sizeof *words);
    words[WORDS - 1] = world_rank;
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, words, WORDS, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    if (world_rank > 0)
        MPI_Recv(NULL, 0, MPI_INT, world_rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (world_rank + 1 < world_size)
        MPI_Send(NULL, 0, MPI_INT, world_rank + 1, 0, MPI_COMM_WORLD);
    CHECK_EQ(words[WORDS - 1], rank_sum());
}

TEST(collectives, persistent_ones_start_again_and_in_any_order)
{
    int mine[2] = {0}, sums[2];
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++)
        MPI_Allreduce_init(&mine[i], &sums[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                           &requests[i]);
    for (int round = 0; round < 12; round++) {
        mine[0] = world_rank * round;
        mine[1] = round;
        MPI_Start(&requests[(world_rank + round) % 2]);
        MPI_Start(&requests[(world_rank + round + 1) % 2]);
        for (int i = 0; i < 2; i++)
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        CHECK_EQ(sums[0], rank_sum() * round);
        CHECK_EQ(sums[1], world_size * round);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void add_ends(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < 3 * *count; i++)
        ((int *)inout)[i] += i % 3 == 1 ? 0 : ((int *)in)[i];
}

TEST(collectives, outlive_their_communicator_datatype_and_operation)
{
    int mine[] = {world_rank, -1, 1}, sums[] = {0, 77, 0};
    MPI_Comm comm;
    MPI_Datatype ends;
    MPI_Op op;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Op_create(add_ends, 1, &op);
    MPI_Iallreduce(mine, sums, 1, ends, op, comm, &request);
    MPI_Op_free(&op);
    MPI_Type_free(&ends);
    MPI_Comm_free(&comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sums[0] == rank_sum() && sums[1] == 77 && sums[2] == world_size);
}

TEST(collectives, take_absolute_addresses)
{
    int value = world_rank + 40;
    MPI_Aint address;
    MPI_Datatype there;
    MPI_Get_address(&value, &address);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &there);
    MPI_Type_commit(&there);
    MPI_Allreduce(MPI_IN_PLACE, MPI_BOTTOM, 1, there, MPI_MAX, MPI_COMM_WORLD);
    CHECK_EQ(value, world_size + 39);
    value += world_rank;
    MPI_Bcast(MPI_BOTTOM, 1, there, 0, MPI_COMM_WORLD);
    CHECK_EQ(value, world_size + 39);
    MPI_Type_free(&there);
}

TEST(collectives, on_many_busy_communicators)
{
    enum { MOST = 50 };
    MPI_Comm comms[MOST];
    int count = (int)test_scale(2, MOST, MOST);
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < count; i++) {
            MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
            warm_up(comms[i]);
        }
        for (int i = 0; i < count; i++) {
            int sum = world_rank + i;
            MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comms[i]);
            CHECK_EQ(sum, rank_sum() + i * world_size);
            MPI_Comm_free(&comms[i]);
        }
    }
}

/* Dimensions of 1 and 2 have the same neighbour on both sides. */
static void try_grid(int periodic, enum form form)
{
    int dims[] = {world_size, 1}, periods[] = {periodic, 1}, out[4], in[4], from[4];
    MPI_Comm grid;
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 0, &grid);
    MPI_Cart_shift(grid, 0, 1, &from[0], &from[1]);
    MPI_Cart_shift(grid, 1, 1, &from[2], &from[3]);
    for (int i = 0; i < 4; i++) {
        out[i] = 10 * world_rank + i;
        in[i] = -1;
    }
    CALL_FORM(form, Neighbor_alltoall, Ineighbor_alltoall, , out, 1, MPI_INT, in, 1, MPI_INT, grid);
    for (int i = 0; i < 4; i++)
        CHECK_EQ(in[i], from[i] == MPI_PROC_NULL ? -1 : 10 * from[i] + (i ^ 1));
    CALL_FORM(form, Neighbor_allgather, Ineighbor_allgather, _c, out, 1, MPI_INT, in, 1, MPI_INT,
              grid);
    for (int i = 0; i < 4; i++)
        CHECK_EQ(in[i], from[i] == MPI_PROC_NULL ? -1 : 10 * from[i]);
    MPI_Comm_free(&grid);
}

TEST(collectives, neighbors_on_a_grid)
{
    for (enum form form = BLOCKING; form < FORMS; form++) {
        try_grid(0, form);
        try_grid(1, form);
    }
}

/* Edge i leads i ranks ahead, so small jobs have repeated edges and loops; it carries i % 3 words.
 */
TEST(collectives, neighbors_in_a_graph)
{
    enum { EDGES = 70 };
    int to[EDGES], from[EDGES], counts[EDGES], ones[EDGES], displs[EDGES], out[2 * EDGES],
        in[2 * EDGES];
    MPI_Aint offsets[EDGES];
    MPI_Datatype types[EDGES];
    for (int i = 0; i < EDGES; i++) {
        to[i] = (world_rank + i) % world_size;
        from[i] = (world_rank + i * (world_size - 1)) % world_size;
        counts[i] = i % 3;
        ones[i] = 1;
        displs[i] = 2 * (EDGES - 1 - i);
        offsets[i] = displs[i] * (MPI_Aint)sizeof(int);
        types[i] = MPI_INT;
        out[displs[i]] = out[displs[i] + 1] = 1000 * world_rank + i;
    }
    MPI_Comm graph;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, EDGES, from, ones, EDGES, to, ones,
                                   MPI_INFO_NULL, 0, &graph);
    for (int round = 0; round < 2 * FORMS; round++) {
        enum form form = (enum form)(round / 2);
        memset(in, -1, sizeof in);
        if (round % 2)
            CALL_FORM(form, Neighbor_alltoallv, Ineighbor_alltoallv, , out, counts, displs, MPI_INT,
                      in, counts, displs, MPI_INT, graph);
        else
            CALL_FORM(form, Neighbor_alltoallw, Ineighbor_alltoallw, , out, counts, offsets, types,
                      in, counts, offsets, types, graph);
        for (int i = 0; i < 2 * EDGES; i++)
            CHECK_EQ(in[displs[i / 2] + i % 2],
                     i % 2 < counts[i / 2] ? 1000 * from[i / 2] + i / 2 : -1);
        CALL_FORM(form, Neighbor_allgatherv, Ineighbor_allgatherv, , &world_rank, 1, MPI_INT, in,
                  ones, displs, MPI_INT, graph);
        for (int i = 0; i < EDGES; i++)
            CHECK_EQ(in[displs[i]], from[i]);
    }
    MPI_Comm_free(&graph);
}

TEST(collectives, misuse_is_refused_and_does_no_harm)
{
    int one = 1, sum = 0, *many = test_alloc(2 * (size_t)world_size * sizeof *many);
    int *negative = test_alloc((size_t)world_size * sizeof *negative);
    MPI_Comm world = MPI_COMM_WORLD;
    negative[world_size - 1] = -1;
    test_errors_return();
    CHECK_ERROR(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Ibarrier(world, NULL), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Bcast(&one, 1, MPI_INT, world_size, world), MPI_ERR_ROOT);
    CHECK_ERROR(MPI_Bcast(&one, 1, MPI_INT, MPI_ROOT, world), MPI_ERR_ROOT);
    CHECK_ERROR(MPI_Bcast(&one, -1, MPI_INT, 0, world), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Bcast(&one, 1, MPI_DATATYPE_NULL, 0, world), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Bcast(NULL, 1, MPI_INT, 0, world), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allreduce(&one, &one, 1, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allreduce(&one, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Alltoall(many, 1, MPI_INT, many, 1, MPI_INT, world), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allgather(&one, 1, MPI_INT, many, 1, MPI_SHORT, world), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Allgather(&one, 1, MPI_INT, many, 2, MPI_INT, world), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Allgatherv(&one, 1, MPI_INT, many, NULL, many, MPI_INT, world), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Allgatherv(&one, 0, MPI_INT, many, negative, many, MPI_INT, world),
                MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Reduce_scatter(many, &sum, negative, MPI_INT, MPI_SUM, world), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Neighbor_allgather(&one, 1, MPI_INT, many, 1, MPI_INT, world),
                MPI_ERR_TOPOLOGY);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, world);
    CHECK_EQ(sum, world_size);
}

TEST(collectives, refuse_one_buffer_given_twice)
{
    int *all = test_alloc((size_t)world_size * sizeof *all), *own = all + world_rank;
    int *ones = test_alloc((size_t)world_size * sizeof *ones),
        *places = test_alloc((size_t)world_size * sizeof *places);
    for (int i = 0; i < world_size; i++) {
        ones[i] = 1;
        places[i] = i;
    }
    MPI_Comm world = MPI_COMM_WORLD, ring;
    test_errors_return();
    /* Each rank takes itself for the root, so all are refused. */
    for (int i = 0; i < 2; i++) {
        int *one = i == 0 ? all : own;
        CHECK_ERROR(MPI_Gather(one, 1, MPI_INT, all, 1, MPI_INT, world_rank, world),
                    MPI_ERR_BUFFER);
        CHECK_ERROR(MPI_Scatter(all, 1, MPI_INT, one, 1, MPI_INT, world_rank, world),
                    MPI_ERR_BUFFER);
        CHECK_ERROR(MPI_Gatherv(one, 1, MPI_INT, all, ones, places, MPI_INT, world_rank, world),
                    MPI_ERR_BUFFER);
        CHECK_ERROR(MPI_Scatterv(all, ones, places, MPI_INT, one, 1, MPI_INT, world_rank, world),
                    MPI_ERR_BUFFER);
        CHECK_ERROR(MPI_Allgather(one, 1, MPI_INT, all, 1, MPI_INT, world), MPI_ERR_BUFFER);
    }
    CHECK_ERROR(MPI_Reduce(all, all, 1, MPI_INT, MPI_SUM, world_rank, world), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Reduce_scatter(all, all, ones, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Reduce_local(all, all, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER);
    int pair[2] = {0};
    MPI_Cart_create(world, 1, &world_size, (int[]){1}, 0, &ring);
    CHECK_ERROR(MPI_Neighbor_alltoall(pair, 1, MPI_INT, pair, 1, MPI_INT, ring), MPI_ERR_BUFFER);
    MPI_Comm_free(&ring);
}

TEST(collectives, take_one_address_twice_where_nothing_overlaps)
{
    int value = 1, result = 0, *counts = test_alloc((size_t)world_size * sizeof *counts);
    MPI_Comm world = MPI_COMM_WORLD, self = MPI_COMM_SELF;
    MPI_Gather(&value, 0, MPI_INT, &value, 0, MPI_INT, 0, world);
    MPI_Reduce_local(&value, &value, 0, MPI_INT, MPI_SUM);

    /* Receive buffers that mean nothing on this rank. */
    MPI_Gather(&value, 1, MPI_INT, world_rank == 0 ? counts : &value, 1, MPI_INT, 0, world);
    MPI_Exscan(&value, world_rank == 0 ? &value : &result, 1, MPI_INT, MPI_SUM, world);
    CHECK_EQ(result, world_rank);
    for (int i = 0; i < world_size; i++)
        counts[i] = i == 0;
    MPI_Reduce_scatter(&value, world_rank == 0 ? &result : &value, counts, MPI_INT, MPI_SUM, world);
    CHECK_EQ(result, world_rank == 0 ? world_size : world_rank);

    /* Types that interleave from one base, and the same from MPI_BOTTOM. */
    for (int absolute = 0; absolute < 2; absolute++) {
        int words[4] = {5, 0, 7, 0};
        MPI_Aint start = 0;
        MPI_Datatype halves[2];
        if (absolute)
            MPI_Get_address(words, &start);
        for (int i = 0; i < 2; i++, start += sizeof(int)) {
            MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){start, start + 8}, MPI_INT,
                                           &halves[i]);
            MPI_Type_commit(&halves[i]);
        }
        void *base = absolute ? MPI_BOTTOM : words;
        MPI_Scatter(base, 1, halves[0], base, 1, halves[1], 0, self);
        CHECK(words[1] == 5 && words[3] == 7);
        MPI_Type_free(&halves[0]);
        MPI_Type_free(&halves[1]);
    }
}

FULL_TEST(collectives, over_two_gibibytes)
{
    if (world_size > 2)
        SKIP("needs over 2 GiB for each rank");
    MPI_Count count = (1 << 29) + 1;
    uint32_t *words = test_alloc((size_t)count * sizeof *words);
    for (enum form form = BLOCKING; form <= NONBLOCKING; form++) {
        for (MPI_Count i = 0; i < count; i++)
            words[i] = world_rank ? 0 : (uint32_t)i + form;
        CALL_FORM(form, Bcast, Ibcast, , words, (int)count, MPI_UINT32_T, 0, MPI_COMM_WORLD);
        CALL_FORM(form, Allreduce, Iallreduce, _c, MPI_IN_PLACE, words, count, MPI_UINT32_T,
                  MPI_SUM, MPI_COMM_WORLD);
        for (MPI_Count i = 0; i < count; i++)
            CHECK_EQ(words[i], ((uint32_t)i + form) * (uint32_t)world_size);
    }
}

// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)
