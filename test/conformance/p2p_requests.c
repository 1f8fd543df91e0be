/* Waiting for, testing, cancelling and freeing requests. */
#include "test/conformance/p2p.h"

enum { N = 6 };

struct batch {
    MPI_Request requests[N];
    int values[N];
    bool done[N];
};

/* Posts receives for tags 0 to N - 1, except that slot 0 stays null. */
static void post(struct batch *batch)
{
    *batch = (struct batch){.requests = {MPI_REQUEST_NULL}, .done = {true}};
    for (int tag = 1; tag < N; tag++)
        MPI_Irecv(&batch->values[tag], 1, MPI_INT, PREVIOUS, tag, WORLD, &batch->requests[tag]);
    MPI_Barrier(WORLD);
}

static void send_tag(int tag)
{
    MPI_Send(&(int){100 + tag}, 1, MPI_INT, NEXT, tag, WORLD);
}

static void send_all(void)
{
    for (int tag = N - 1; tag > 0; tag--)
        send_tag(tag);
}

static void check_completed(struct batch *batch, int index, MPI_Status status)
{
    CHECK(index > 0 && index < N && !batch->done[index]);
    batch->done[index] = true;
    CHECK(batch->requests[index] == MPI_REQUEST_NULL);
    CHECK_EQ(batch->values[index], 100 + index);
    CHECK_STATUS(status, PREVIOUS, index, sizeof(int));
    CHECK(!was_cancelled(&status));
}

static void check_empty(MPI_Status status)
{
    CHECK_STATUS(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    CHECK(!was_cancelled(&status));
}

TEST(p2p_requests, nothing_completes_before_its_message)
{
    struct batch batch;
    MPI_Status statuses[N];
    int done, index, count, indices[N];
    post(&batch);
    MPI_Test(&batch.requests[1], &done, statuses);
    CHECK(!done);
    MPI_Request_get_status(batch.requests[1], &done, statuses);
    CHECK(!done);
    MPI_Testany(N, batch.requests, &index, &done, statuses);
    CHECK(!done && index == MPI_UNDEFINED);
    MPI_Testsome(N, batch.requests, &count, indices, statuses);
    CHECK_EQ(count, 0);
    MPI_Barrier(WORLD);

    /* Testall changes no request until all are complete, and get_status never does. */
    send_tag(2);
    for (done = 0; !done;)
        MPI_Request_get_status(batch.requests[2], &done, statuses);
    CHECK_STATUS(statuses[0], PREVIOUS, 2, sizeof(int));
    MPI_Testall(N, batch.requests, &done, statuses);
    CHECK(!done && batch.requests[2] != MPI_REQUEST_NULL);
    MPI_Barrier(WORLD);

    for (int tag = 1; tag < N; tag++)
        if (tag != 2)
            send_tag(tag);
    while (!done)
        MPI_Testall(N, batch.requests, &done, statuses);
    check_empty(statuses[0]);
    for (int i = 1; i < N; i++)
        check_completed(&batch, i, statuses[i]);
}

TEST(p2p_requests, wait_test_and_waitall)
{
    struct batch batch;
    MPI_Status statuses[N];
    post(&batch);
    send_all();
    MPI_Wait(&batch.requests[1], &statuses[1]);
    for (int done = 0; !done;)
        MPI_Test(&batch.requests[2], &done, &statuses[2]);
    MPI_Waitall(N - 3, &batch.requests[3], &statuses[3]);
    for (int i = 1; i < N; i++)
        check_completed(&batch, i, statuses[i]);
}

TEST(p2p_requests, waitany_and_testany)
{
    struct batch batch;
    post(&batch);
    for (int tag = N - 1; tag > 0; tag--) {
        MPI_Status status;
        int index, done = 0;
        send_tag(tag);
        if (tag % 2 == 0)
            MPI_Waitany(N, batch.requests, &index, &status);
        while (tag % 2 == 1 && !done)
            MPI_Testany(N, batch.requests, &index, &done, &status);
        CHECK_EQ(index, tag);
        check_completed(&batch, index, status);
        MPI_Barrier(WORLD);
    }
}

TEST(p2p_requests, waitsome_and_testsome)
{
    for (int waits = 0; waits < 2; waits++) {
        struct batch batch;
        post(&batch);
        send_all();
        for (int left = N - 1, count; left > 0; left -= count) {
            MPI_Status statuses[N];
            int indices[N];
            (waits ? MPI_Waitsome : MPI_Testsome)(N, batch.requests, &count, indices, statuses);
            CHECK(count >= waits && count <= left);
            for (int i = 0; i < count; i++)
                check_completed(&batch, indices[i], statuses[i]);
        }
    }
}

TEST(p2p_requests, null_and_inactive_requests_are_complete)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Status statuses[9];
    int done, index, count, indices[2];
    memset(statuses, 0x11, sizeof statuses);
    MPI_Recv_init(&done, 1, MPI_INT, PREVIOUS, 0, WORLD, &requests[1]);

    for (int i = 0; i < 2; i++) {
        MPI_Wait(&requests[i], &statuses[i]);
        MPI_Test(&requests[i], &done, &statuses[2 + i]);
        CHECK(done);
    }
    MPI_Waitall(2, requests, &statuses[4]);
    MPI_Waitany(2, requests, &index, &statuses[6]);
    CHECK_EQ(index, MPI_UNDEFINED);
    MPI_Testany(2, requests, &index, &done, &statuses[7]);
    CHECK(done && index == MPI_UNDEFINED);
    MPI_Request_get_status(requests[0], &done, &statuses[8]);
    CHECK(done);
    for (int i = 0; i < COUNT(statuses); i++)
        check_empty(statuses[i]);

    MPI_Waitsome(2, requests, &count, indices, statuses);
    CHECK_EQ(count, MPI_UNDEFINED);
    MPI_Testsome(2, requests, &count, indices, statuses);
    CHECK_EQ(count, MPI_UNDEFINED);
    MPI_Testall(0, NULL, &done, MPI_STATUSES_IGNORE);
    CHECK(done && requests[1] != MPI_REQUEST_NULL);
    MPI_Request_free(&requests[1]);
}

TEST(p2p_requests, persistent_requests_outlive_their_datatype)
{
    int out[4], in[2];
    MPI_Datatype evens;
    MPI_Request requests[2];
    MPI_Type_vector(2, 1, 2, MPI_INT, &evens);
    MPI_Type_commit(&evens);
    MPI_Send_init(out, 1, evens, NEXT, 0, WORLD, &requests[0]);
    MPI_Recv_init(in, 2, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[1]);
    MPI_Type_free(&evens);
    for (int round = 0; round < 10; round++) {
        out[0] = round, out[2] = world_rank;
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(in[0] == round && in[1] == PREVIOUS);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

TEST(p2p_requests, freed_send_still_arrives)
{
    /* It outlives the test: the verbs double watches a buffer until the adapter is done with it. */
    static char out[LARGE];
    test_fill(out, LARGE, 3);
    for (int bytes = 0; bytes >= 0; bytes = size_after(bytes)) {
        char *in = test_alloc(bytes);
        MPI_Request request;
        MPI_Isend(out, bytes, MPI_BYTE, NEXT, 0, WORLD, &request);
        MPI_Request_free(&request);
        CHECK(request == MPI_REQUEST_NULL);
        MPI_Recv(in, bytes, MPI_BYTE, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_FILLED(in, bytes, 3);
        MPI_Barrier(WORLD);
    }
}

TEST(p2p_requests, cancelled_receive_takes_no_message)
{
    int untouched = 0, value = 0;
    MPI_Request requests[3];
    MPI_Status statuses[3];
    MPI_Irecv(&untouched, 1, MPI_INT, PREVIOUS, 1, WORLD, &requests[0]);
    MPI_Irecv(&untouched, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[1]);
    MPI_Recv_init(&value, 1, MPI_INT, PREVIOUS, 1, WORLD, &requests[2]);
    MPI_Start(&requests[2]);
    for (int i = 0; i < 3; i++)
        MPI_Cancel(&requests[i]);
    MPI_Waitall(3, requests, statuses);
    for (int i = 0; i < 3; i++)
        CHECK(was_cancelled(&statuses[i]));

    MPI_Start(&requests[2]);
    MPI_Barrier(WORLD);
    send_tag(1);
    MPI_Wait(&requests[2], statuses);
    CHECK(!was_cancelled(statuses) && value == 101 && untouched == 0);
    MPI_Request_free(&requests[2]);
}

TEST(p2p_requests, matched_receive_is_not_cancelled)
{
    for (int bytes = 0; bytes >= 0; bytes = size_after(bytes)) {
        char *in = test_alloc(bytes);
        MPI_Request send, receive;
        MPI_Status status;
        MPI_Isend(filled(bytes, 2), bytes, MPI_BYTE, NEXT, 0, WORLD, &send);
        MPI_Probe(PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(in, bytes, MPI_BYTE, PREVIOUS, 0, WORLD, &receive);
        MPI_Cancel(&receive);
        MPI_Wait(&receive, &status);
        CHECK(!was_cancelled(&status));
        CHECK_FILLED(in, bytes, 2);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
}

TEST(p2p_requests, send_is_either_cancelled_or_delivered)
{
    int count = (int)test_scale(20, 2000, 20000), delivered = 0, received = 0, reported;
    char *out = filled(SMALL, 1), *in = test_alloc(SMALL);
    MPI_Request *requests = test_alloc(count * sizeof(MPI_Request)), report;
    for (int i = 0; i < count; i++)
        MPI_Isend(out, SMALL, MPI_BYTE, NEXT, 0, WORLD, &requests[i]);
    for (int i = count - 1; i >= 0; i--)
        MPI_Cancel(&requests[i]);

    /* A send that was not cancelled may need its receive in order to complete. */
    for (int settled = 0, ended = 0; settled < count || !ended;) {
        MPI_Status status;
        int flag;
        if (settled < count && (MPI_Test(&requests[settled], &flag, &status), flag)) {
            delivered += !was_cancelled(&status);
            if (++settled == count)
                MPI_Isend(&delivered, 1, MPI_INT, NEXT, 1, WORLD, &report);
        }
        MPI_Iprobe(PREVIOUS, MPI_ANY_TAG, WORLD, &flag, &status);
        if (flag && status.MPI_TAG == 0) {
            MPI_Recv(in, SMALL, MPI_BYTE, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_FILLED(in, SMALL, 1);
            received++;
        } else if (flag) {
            MPI_Recv(&reported, 1, MPI_INT, PREVIOUS, 1, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(received, reported);
            ended = 1;
        }
    }
    MPI_Wait(&report, MPI_STATUS_IGNORE);
}

TEST(p2p_requests, error_of_one_request_is_in_its_status)
{
    int in[2] = {0}, out[2] = {5, 6};
    MPI_Request requests[2];
    MPI_Status statuses[2];
    test_errors_return();
    MPI_Irecv(&in[0], 1, MPI_INT, PREVIOUS, 0, WORLD, &requests[0]);
    MPI_Irecv(&in[1], 1, MPI_INT, PREVIOUS, 1, WORLD, &requests[1]);
    MPI_Send(out, 1, MPI_INT, NEXT, 0, WORLD);
    MPI_Send(out, 2, MPI_INT, NEXT, 1, WORLD);
    CHECK_ERROR(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK_ERROR(statuses[0].MPI_ERROR, MPI_SUCCESS);
    CHECK_ERROR(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
    CHECK_EQ(in[0], 5);
}
