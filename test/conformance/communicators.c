/* Groups, communicators and intercommunicators. */
#include "test/harness/conformance.h"

#include <malloc.h>

static int rank_in(MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static int size_of(MPI_Comm comm)
{
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

static int compared(MPI_Comm a, MPI_Comm b)
{
    int result;
    MPI_Comm_compare(a, b, &result);
    return result;
}

/* Checks through a collective that the peers are these ranks of the world, and frees it. */
static void check_peers(MPI_Comm comm, int first, int stride, int count)
{
    int *peers = test_alloc((size_t)(world_size + 1) * sizeof(int));
    peers[count] = -1;
    MPI_Allgather(&world_rank, 1, MPI_INT, peers, 1, MPI_INT, comm);
    for (int i = 0; i < count; i++)
        CHECK_EQ(peers[i], first + i * stride);
    CHECK_EQ(peers[count], -1);
    MPI_Comm_free(&comm);
    CHECK(comm == MPI_COMM_NULL);
}

/* The members as ranks of the world, such as "2 0 ", and frees the group. */
static const char *listed(MPI_Group group)
{
    MPI_Group world;
    int size;
    const char *text = "";
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_size(group, &size);
    for (int i = 0, rank; i < size; i++) {
        MPI_Group_translate_ranks(group, 1, &i, world, &rank);
        text = test_format("%s%d ", text, rank);
    }
    MPI_Group_free(&world);
    MPI_Group_free(&group);
    return text;
}

TEST(groups, set_operations_keep_the_standard_order)
{
    NEED_RANKS(3);
    MPI_Group world, a, b, result;
    int answer[2];
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){2, 0}, &a);
    MPI_Group_range_incl(world, 1, (int[][3]){{1, 0, -1}}, &b);
    MPI_Group_union(a, b, &result);
    CHECK_STR(listed(result), "2 0 1 ");
    MPI_Group_intersection(a, b, &result);
    CHECK_STR(listed(result), "0 ");
    MPI_Group_difference(b, a, &result);
    CHECK_STR(listed(result), "1 ");
    MPI_Group_difference(a, world, &result);
    CHECK(result == MPI_GROUP_EMPTY);
    MPI_Group_excl(a, 1, (int[]){0}, &result);
    CHECK_STR(listed(result), "0 ");
    MPI_Group_range_excl(world, 1, (int[][3]){{2, world_size - 1, 1}}, &result);
    MPI_Group_compare(result, b, answer);
    CHECK_EQ(answer[0], MPI_SIMILAR);
    CHECK_STR(listed(result), "0 1 ");

    MPI_Group_compare(a, b, answer);
    CHECK_EQ(answer[0], MPI_UNEQUAL);
    MPI_Group_rank(a, answer);
    CHECK_EQ(answer[0], world_rank == 2 ? 0 : world_rank == 0 ? 1 : MPI_UNDEFINED);
    MPI_Group_translate_ranks(a, 2, (int[]){0, MPI_PROC_NULL}, b, answer);
    CHECK(answer[0] == MPI_UNDEFINED && answer[1] == MPI_PROC_NULL);
    MPI_Group_free(&a);
    MPI_Group_free(&b);
    MPI_Group_free(&world);
}

TEST(groups, misuse_is_refused)
{
    test_errors_return();
    MPI_Group world, group;
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    CHECK_ERROR(MPI_Group_incl(world, 2, (int[]){0, 0}, &group), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Group_excl(world, 1, &world_size, &group), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Group_range_incl(world, 1, (int[][3]){{0, 0, 0}}, &group), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Group_union(world, MPI_GROUP_NULL, &group), MPI_ERR_GROUP);
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Comm_split(MPI_COMM_WORLD, -5, 0, &comm), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Comm_remote_group(MPI_COMM_WORLD, &group), MPI_ERR_COMM);
    if (world_size > 1)
        CHECK_ERROR(MPI_Comm_create(MPI_COMM_SELF, world, &comm), MPI_ERR_GROUP);
    MPI_Group_free(&world);
}

TEST(communicators, split_orders_by_key_and_then_by_rank)
{
    MPI_Comm comm;
    int alike = (world_size - world_rank % 2 + 1) / 2;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 7, &comm);
    CHECK_EQ(rank_in(comm), world_rank / 2);
    check_peers(comm, world_rank % 2, 2, alike);

    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &comm);
    CHECK_EQ(compared(comm, MPI_COMM_WORLD), world_size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    check_peers(comm, world_size - 1, -1, world_size);

    MPI_Comm_split(MPI_COMM_WORLD, world_rank == 0 ? MPI_UNDEFINED : 3, 0, &comm);
    if (world_rank == 0)
        CHECK(comm == MPI_COMM_NULL);
    else
        check_peers(comm, 1, 1, world_size - 1);
}

TEST(communicators, ranks_that_share_memory_have_one_host)
{
    MPI_Comm node;
    char own[MPI_MAX_PROCESSOR_NAME] = "", first[MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Get_processor_name(own, &length);
    memcpy(first, own, sizeof own);
    MPI_Bcast(first, sizeof first, MPI_CHAR, 0, node);
    CHECK_STR(own, first);
    MPI_Comm_free(&node);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_UNDEFINED, 0, MPI_INFO_NULL, &node);
    CHECK(node == MPI_COMM_NULL);
}

TEST(communicators, create_takes_disjoint_groups_and_needs_only_their_members)
{
    MPI_Group world, alike;
    MPI_Comm comm;
    int count = (world_size - world_rank % 2 + 1) / 2;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{world_rank % 2, world_size - 1, 2}}, &alike);
    MPI_Comm_create(MPI_COMM_WORLD, alike, &comm);
    check_peers(comm, world_rank % 2, 2, count);
    if (world_rank % 2 == 0) {
        MPI_Comm_create_group(MPI_COMM_WORLD, alike, 5, &comm);
        check_peers(comm, 0, 2, count);
    }
    MPI_Comm_create(MPI_COMM_WORLD, MPI_GROUP_EMPTY, &comm);
    CHECK(comm == MPI_COMM_NULL);
    MPI_Group_free(&alike);
    MPI_Group_free(&world);
}

/* Each communicator gets one message with the same tag; they are received in the opposite order. */
static void check_apart_and_free(MPI_Comm *comms, int count)
{
    int *numbers = test_alloc((size_t)count * sizeof(int));
    MPI_Request *requests = test_alloc((size_t)count * sizeof(MPI_Request));
    for (int i = 0; i < count; i++) {
        numbers[i] = i;
        MPI_Isend(&numbers[i], 1, MPI_INT, (rank_in(comms[i]) + 1) % size_of(comms[i]), 0, comms[i],
                  &requests[i]);
    }
    for (int i = count - 1, number; i >= 0; i--) {
        MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE);
        CHECK_EQ(number, i);
        MPI_Comm_free(&comms[i]);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

TEST(communicators, thousands_are_alive_and_keep_their_messages_apart)
{
    int count = (int)test_scale(70, 3000, 50000);
    MPI_Comm *comms = test_alloc((size_t)count * sizeof(MPI_Comm));
    for (int i = 0; i < count; i++) {
        MPI_Comm parent = i % 3 == 0 ? MPI_COMM_WORLD : comms[test_random_below((uint64_t)i)];
        if (i % 16 == 5)
            MPI_Comm_split(parent, 0, -world_rank, &comms[i]);
        else
            MPI_Comm_dup(parent, &comms[i]);
    }
    CHECK_EQ(compared(comms[0], MPI_COMM_WORLD), MPI_CONGRUENT);
    CHECK_EQ(compared(comms[0], comms[0]), MPI_IDENT);
    check_apart_and_free(comms, count);
}

TEST(communicators, idup_returns_before_the_others_call_it)
{
    enum { COUNT = 4 };
    MPI_Comm parent, comms[COUNT + 1];
    MPI_Request requests[COUNT];
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    if (world_rank < world_size - 1)
        MPI_Recv(NULL, 0, MPI_BYTE, world_rank + 1, 0, parent, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++)
        MPI_Comm_idup(i % 2 ? MPI_COMM_WORLD : parent, &comms[i], &requests[i]);
    if (world_rank > 0)
        MPI_Send(NULL, 0, MPI_BYTE, world_rank - 1, 0, parent);
    MPI_Comm_dup(parent, &comms[COUNT]);
    MPI_Comm_free(&parent);
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    check_apart_and_free(comms, COUNT + 1);
}

static void cycle(long rounds)
{
    for (; rounds > 0; rounds--) {
        MPI_Comm copy, half;
        MPI_Comm_dup(MPI_COMM_WORLD, &copy);
        MPI_Comm_split(copy, world_rank % 2, 0, &half);
        MPI_Barrier(half);
        MPI_Comm_free(&half);
        MPI_Comm_free(&copy);
    }
}

TEST(communicators, cycles_do_not_grow_the_heap)
{
    if (test_light)
        SKIP("needs many rounds");
    cycle(100);
    size_t before = mallinfo2().uordblks;
    long rounds = test_scale(0, 1500, 200000);
    cycle(rounds);
    /* Any leak is at least 32 bytes a round; buffers of the paths come and go too. */
    size_t after = mallinfo2().uordblks;
    CHECK_MSG(after < before + 30 * (size_t)rounds, "grew from %zu to %zu", before, after);
}

/* Even ranks face odd ones. */
static MPI_Comm join_halves(void)
{
    MPI_Comm half, inter;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
    int other = 1 - world_rank % 2, last_other = (world_size - 1 - other) / 2 * 2 + other;
    MPI_Intercomm_create(half, size_of(half) - 1, MPI_COMM_WORLD, last_other, 9, &inter);
    MPI_Comm_free(&half);
    return inter;
}

TEST(intercommunicators, messages_and_duplicates_reach_the_other_side)
{
    NEED_RANKS(2);
    MPI_Comm inter = join_halves(), copy;
    int other = 1 - world_rank % 2, flag, remote_size, heard;
    MPI_Comm_test_inter(inter, &flag);
    MPI_Comm_remote_size(inter, &remote_size);
    CHECK(flag && remote_size == (world_size - other + 1) / 2);
    if (rank_in(inter) == 0) {
        MPI_Sendrecv(&world_rank, 1, MPI_INT, 0, 0, &heard, 1, MPI_INT, 0, 0, inter,
                     MPI_STATUS_IGNORE);
        CHECK_EQ(heard, other);
    }
    MPI_Request request;
    MPI_Comm_idup(inter, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_peers(copy, other, 2, remote_size);
    MPI_Comm_dup(inter, &copy);
    CHECK(compared(inter, copy) == MPI_CONGRUENT && compared(inter, MPI_COMM_WORLD) == MPI_UNEQUAL);
    check_peers(copy, other, 2, remote_size);
    check_peers(inter, other, 2, remote_size);
}

TEST(intercommunicators, merge_puts_the_high_side_last)
{
    NEED_RANKS(2);
    MPI_Comm inter = join_halves(), merged;
    MPI_Intercomm_merge(inter, world_rank % 2 == 0, &merged);
    CHECK_EQ(rank_in(merged), world_rank / 2 + (world_rank % 2 == 0 ? world_size / 2 : 0));
    MPI_Comm_free(&merged);
    MPI_Intercomm_merge(inter, true, &merged);
    int sum = rank_in(merged);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, merged);
    CHECK_EQ(sum, world_size * (world_size - 1) / 2);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&inter);
}

TEST(intercommunicators, split_and_create_pair_members_of_both_sides)
{
    NEED_RANKS(2);
    MPI_Comm inter = join_halves(), pair;
    MPI_Comm_split(inter, world_rank / 2, 0, &pair);
    if ((world_rank ^ 1) < world_size)
        check_peers(pair, world_rank ^ 1, 0, 1);
    else
        CHECK(pair == MPI_COMM_NULL);

    MPI_Group side, first;
    MPI_Comm_group(inter, &side);
    MPI_Group_incl(side, 1, (int[]){0}, &first);
    MPI_Comm_create(inter, first, &pair);
    if (world_rank < 2)
        check_peers(pair, world_rank ^ 1, 0, 1);
    else
        CHECK(pair == MPI_COMM_NULL);
    MPI_Group_free(&side);
    MPI_Group_free(&first);
    MPI_Comm_free(&inter);
}
