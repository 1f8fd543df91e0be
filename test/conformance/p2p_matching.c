/* Which receive gets which message: wildcards, order, probes and deep queues. */
#include "test/conformance/p2p.h"

TEST(p2p_matching, any_source_names_each_sender_and_keeps_its_order)
{
    enum { EACH = 6 };
    int values[EACH];
    MPI_Request requests[EACH];
    for (int i = 0; i < EACH; i++) {
        values[i] = world_rank * EACH + i;
        MPI_Isend(&values[i], 1, MPI_INT, 0, EACH - i, WORLD, &requests[i]);
    }
    int *seen = test_alloc(world_size * sizeof *seen);
    for (int i = 0; world_rank == 0 && i < world_size * EACH; i++) {
        int value;
        MPI_Status status;
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK_STATUS(status, value / EACH, EACH - value % EACH, sizeof value);
        CHECK_EQ(value % EACH, seen[value / EACH]++);
    }
    MPI_Waitall(EACH, requests, MPI_STATUSES_IGNORE);
}

TEST(p2p_matching, small_messages_do_not_overtake_large_ones)
{
    static const int sizes[] = {LARGE, TINY, MEDIUM, 0, LARGE, SMALL, TINY};
    MPI_Request requests[COUNT(sizes)];
    char *in = test_alloc(LARGE);
    for (int i = 0; i < COUNT(sizes); i++)
        MPI_Isend(filled(sizes[i], i), sizes[i], MPI_BYTE, NEXT, 1, WORLD, &requests[i]);
    for (int i = 0; i < COUNT(sizes); i++) {
        MPI_Status status;
        MPI_Recv(in, LARGE, MPI_BYTE, i % 2 ? PREVIOUS : MPI_ANY_SOURCE, i % 3 ? 1 : MPI_ANY_TAG,
                 WORLD, &status);
        CHECK_STATUS(status, PREVIOUS, 1, sizes[i]);
        CHECK_FILLED(in, sizes[i], i);
    }
    MPI_Waitall(COUNT(sizes), requests, MPI_STATUSES_IGNORE);
}

/* The standard's rule, as a model: in the order of posting, each receive takes the first message
 * that fits. That holds whether the receives or the messages come first. */
static void check_against_model(bool receives_first)
{
    enum { N = 40, TAGS = 4 };
    int tags[N], wanted[N], sent[N], got[N], expected[N];
    bool taken[N] = {false};
    MPI_Request sends[N], receives[N];
    for (int i = 0; i < N; i++)
        tags[i] = (int)test_random_below(TAGS), sent[i] = i;
    for (int r = 0; r < N; r++) {
        int pick;
        do
            pick = (int)test_random_below(N);
        while (taken[pick]);
        wanted[r] = test_random_below(3) == 0 ? MPI_ANY_TAG : tags[pick];
        int first = 0;
        while (taken[first] || (wanted[r] != MPI_ANY_TAG && wanted[r] != tags[first]))
            first++;
        taken[first] = true, expected[r] = first;
    }

    for (int step = 0; step < 2; step++) {
        for (int i = 0; i < N; i++)
            if (receives_first == (step == 0))
                MPI_Irecv(&got[i], 1, MPI_INT, test_random_below(2) ? PREVIOUS : MPI_ANY_SOURCE,
                          wanted[i], WORLD, &receives[i]);
            else
                MPI_Isend(&sent[i], 1, MPI_INT, NEXT, tags[i], WORLD, &sends[i]);
        MPI_Barrier(WORLD);
    }
    MPI_Waitall(N, receives, MPI_STATUSES_IGNORE);
    MPI_Waitall(N, sends, MPI_STATUSES_IGNORE);
    for (int r = 0; r < N; r++)
        CHECK_EQ(got[r], expected[r]);
}

TEST(p2p_matching, random_wildcards_follow_the_standard_order)
{
    for (int round = 0; round < test_scale(2, 40, 400); round++)
        check_against_model(round % 2);
}

TEST(p2p_matching, communicators_and_collectives_do_not_mix)
{
    MPI_Comm other;
    MPI_Request request;
    int in_world = 0, in_other = 0, sum, done;
    MPI_Comm_dup(WORLD, &other);
    MPI_Irecv(&in_world, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    MPI_Sendrecv(&(int){1}, 1, MPI_INT, NEXT, 0, &in_other, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
                 other, MPI_STATUS_IGNORE);
    MPI_Allreduce(&in_other, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(WORLD);
    MPI_Send(&(int){2}, 1, MPI_INT, NEXT, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(sum, world_size);
    CHECK_EQ(in_world, 2);
    MPI_Comm_free(&other);
}

TEST(p2p_matching, sources_are_ranks_of_the_communicator_even_once_it_is_freed)
{
    MPI_Comm reversed;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    char *in = test_alloc(LARGE);
    MPI_Comm_split(WORLD, 0, -world_rank, &reversed);
    MPI_Irecv(in, LARGE, MPI_BYTE, MPI_ANY_SOURCE, 0, reversed, &requests[0]);
    MPI_Isend(filled(LARGE, world_rank), LARGE, MPI_BYTE, world_size - 1 - NEXT, 0, reversed,
              &requests[1]);
    MPI_Comm_free(&reversed);
    MPI_Waitall(2, requests, statuses);
    CHECK_STATUS(statuses[0], world_size - 1 - PREVIOUS, 0, LARGE);
    CHECK_FILLED(in, LARGE, PREVIOUS);
}

TEST(p2p_matching, largest_tag)
{
    int *largest, found;
    MPI_Status status;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &largest, &found);
    CHECK(found && *largest >= 32767);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, NEXT, *largest, NULL, 0, MPI_BYTE, PREVIOUS, MPI_ANY_TAG, WORLD,
                 &status);
    CHECK_STATUS(status, PREVIOUS, *largest, 0);
}

TEST(p2p_matching, probe_describes_a_message_and_leaves_it)
{
    for (int bytes = 0; bytes >= 0; bytes = size_after(bytes)) {
        char *in = test_alloc(bytes);
        MPI_Request request;
        MPI_Status status;
        int found = 0;
        MPI_Isend(filled(bytes, 9), bytes, MPI_BYTE, NEXT, 9, WORLD, &request);
        while (!found) /* polling alone must make progress */
            MPI_Iprobe(MPI_ANY_SOURCE, 9, WORLD, &found, &status);
        CHECK_STATUS(status, PREVIOUS, 9, bytes);
        MPI_Iprobe(PREVIOUS, 8, WORLD, &found, &status);
        CHECK(!found);
        MPI_Probe(PREVIOUS, MPI_ANY_TAG, WORLD, &status);
        CHECK_STATUS(status, PREVIOUS, 9, bytes);
        CHECK_EQ(count_in(&status, MPI_INT32_T), bytes % 4 == 0 ? bytes / 4 : MPI_UNDEFINED);
        MPI_Recv(in, bytes, MPI_BYTE, PREVIOUS, 9, WORLD, MPI_STATUS_IGNORE);
        CHECK_FILLED(in, bytes, 9);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

TEST(p2p_matching, matched_probe_takes_a_message_out_of_the_queue)
{
    for (int bytes = 0; bytes >= 0; bytes = size_after(bytes)) {
        char *in = test_alloc(bytes);
        MPI_Request sends[3], receive;
        MPI_Message first, second;
        MPI_Status status;
        int found = 0;
        for (int i = 0; i < 3; i++)
            MPI_Issend(filled(bytes, i), bytes, MPI_BYTE, NEXT, 4, WORLD, &sends[i]);
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &first, &status);
        CHECK_STATUS(status, PREVIOUS, 4, bytes);
        while (!found)
            MPI_Improbe(PREVIOUS, 4, WORLD, &found, &second, MPI_STATUS_IGNORE);

        MPI_Recv(in, bytes, MPI_BYTE, PREVIOUS, 4, WORLD, MPI_STATUS_IGNORE);
        CHECK_FILLED(in, bytes, 2);
        MPI_Imrecv(in, bytes, MPI_BYTE, &second, &receive);
        MPI_Wait(&receive, &status);
        CHECK_STATUS(status, PREVIOUS, 4, bytes);
        CHECK_FILLED(in, bytes, 1);
        MPI_Mrecv(in, bytes, MPI_BYTE, &first, &status);
        CHECK_STATUS(status, PREVIOUS, 4, bytes);
        CHECK_FILLED(in, bytes, 0);
        CHECK(first == MPI_MESSAGE_NULL && second == MPI_MESSAGE_NULL);
        MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
    }
}

static void check_deep_queue(bool receives_first)
{
    int depth = (int)test_scale(200, 5000, 30000);
    int *out = test_alloc(depth * sizeof *out), *in = test_alloc(depth * sizeof *in);
    MPI_Request *requests = test_alloc(2 * sizeof(MPI_Request) * depth);
    for (int step = 0; step < 2; step++) {
        for (int tag = 0; tag < depth; tag++) {
            int last = depth - 1 - tag;
            out[tag] = tag + 1;
            if (receives_first == (step == 0))
                MPI_Irecv(&in[last], 1, MPI_INT, tag % 2 ? PREVIOUS : MPI_ANY_SOURCE, last, WORLD,
                          &requests[depth + tag]);
            else
                MPI_Isend(&out[tag], 1, MPI_INT, NEXT, tag, WORLD, &requests[tag]);
        }
        MPI_Barrier(WORLD);
    }
    MPI_Waitall(2 * depth, requests, MPI_STATUSES_IGNORE);
    CHECK(memcmp(in, out, depth * sizeof *in) == 0);
}

TEST(p2p_matching, deep_queue_of_receives)
{
    check_deep_queue(true);
}

TEST(p2p_matching, deep_queue_of_messages)
{
    check_deep_queue(false);
}

/* Flow control may hold back payloads, but never the envelope that a receive is waiting for. */
static void check_last_is_received_first(int count, int bytes)
{
    int sender = world_size - 1;
    char *out = filled((size_t)count + bytes, 1), *in = test_alloc(bytes);
    MPI_Request *requests = test_alloc(count * sizeof(MPI_Request));
    for (int i = 0; world_rank == sender && i < count; i++)
        MPI_Isend(out + i, bytes, MPI_BYTE, 0, i == count - 1, WORLD, &requests[i]);
    for (int i = -1; world_rank == 0 && i < count - 1; i++) {
        MPI_Recv(in, bytes, MPI_BYTE, sender, i < 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_MSG(memcmp(in, out + (i < 0 ? count - 1 : i), bytes) == 0, "message %d differs", i);
    }
    if (world_rank == sender)
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

TEST(p2p_matching, last_of_many_sends_is_received_first)
{
    check_last_is_received_first(test_light                     ? 1000
                                 : world_size == 2 || test_full ? 1000000
                                                                : 20000,
                                 8);
}

TEST(p2p_matching, last_of_many_kilobytes_is_received_first)
{
    check_last_is_received_first((int)test_scale(100, 5000, 100000), 4000);
}
