/* The four send modes in their three forms, and the calls that send and receive at once. */
#include "test/conformance/p2p.h"

#include <unistd.h>

typedef int blocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int request_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static void attach(int bytes)
{
    MPI_Buffer_attach(test_alloc(bytes), bytes);
}

static void detach(void)
{
    void *buffer;
    int bytes;
    MPI_Buffer_detach(&buffer, &bytes);
}

/* The receive is posted first, as the ready mode demands. */
static void check_mode(blocking_send *send, request_send *start_send, request_send *prepare_send)
{
    for (int bytes = 0; bytes >= 0; bytes = size_after(bytes)) {
        char *out = test_alloc(bytes), *in = test_alloc(bytes);
        MPI_Request receive, persistent, request;
        MPI_Status status;
        MPI_Recv_init(in, bytes, MPI_BYTE, PREVIOUS, 5, WORLD, &receive);
        prepare_send(out, bytes, MPI_BYTE, NEXT, 5, WORLD, &persistent);

        for (int round = 0; round < 4; round++) {
            attach(bytes + MPI_BSEND_OVERHEAD);
            test_fill(out, bytes, world_rank * 4 + round);
            MPI_Start(&receive);
            MPI_Barrier(WORLD);
            if (round == 0) {
                send(out, bytes, MPI_BYTE, NEXT, 5, WORLD);
            } else if (round == 1) {
                start_send(out, bytes, MPI_BYTE, NEXT, 5, WORLD, &request);
                MPI_Wait(&request, MPI_STATUS_IGNORE);
                CHECK(request == MPI_REQUEST_NULL);
            } else {
                MPI_Start(&persistent);
                MPI_Wait(&persistent, MPI_STATUS_IGNORE);
                CHECK(persistent != MPI_REQUEST_NULL);
            }
            memset(out, 0, bytes); /* a completed send has let go of its buffer */
            MPI_Wait(&receive, &status);
            CHECK_STATUS(status, PREVIOUS, 5, bytes);
            CHECK_FILLED(in, bytes, PREVIOUS * 4 + round);
            detach();
        }
        MPI_Request_free(&persistent);
        MPI_Request_free(&receive);
        CHECK(persistent == MPI_REQUEST_NULL && receive == MPI_REQUEST_NULL);
    }
}

TEST(p2p_modes, standard)
{
    check_mode(MPI_Send, MPI_Isend, MPI_Send_init);
}

TEST(p2p_modes, synchronous)
{
    check_mode(MPI_Ssend, MPI_Issend, MPI_Ssend_init);
}

TEST(p2p_modes, buffered)
{
    check_mode(MPI_Bsend, MPI_Ibsend, MPI_Bsend_init);
}

TEST(p2p_modes, ready)
{
    check_mode(MPI_Rsend, MPI_Irsend, MPI_Rsend_init);
}

TEST(p2p_modes, synchronous_send_waits_for_its_receive)
{
    for (int bytes = 0; bytes >= 0; bytes = size_after(bytes)) {
        char *in = test_alloc(bytes);
        MPI_Request request;
        int done;
        MPI_Issend(filled(bytes, 1), bytes, MPI_BYTE, NEXT, 0, WORLD, &request);
        MPI_Probe(PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        CHECK(!done);
        MPI_Barrier(WORLD);
        MPI_Recv(in, bytes, MPI_BYTE, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_FILLED(in, bytes, 1);
    }
}

TEST(p2p_modes, buffered_sends_complete_with_no_receive)
{
    for (int bytes = 0; bytes >= 0; bytes = size_after(bytes)) {
        int room = 3 * (bytes + MPI_BSEND_OVERHEAD), returned_room;
        char *space = test_alloc(room), *data = test_alloc(bytes), *returned;
        MPI_Request request;
        MPI_Buffer_attach(space, room);
        for (int tag = 0; tag < 3; tag++) {
            test_fill(data, bytes, tag);
            if (tag == 0) {
                MPI_Bsend(data, bytes, MPI_BYTE, NEXT, tag, WORLD);
            } else {
                MPI_Ibsend(data, bytes, MPI_BYTE, NEXT, tag, WORLD, &request);
                MPI_Wait(&request, MPI_STATUS_IGNORE);
            }
        }
        MPI_Barrier(WORLD);
        for (int tag = 2; tag >= 0; tag--) {
            MPI_Recv(data, bytes, MPI_BYTE, PREVIOUS, tag, WORLD, MPI_STATUS_IGNORE);
            CHECK_FILLED(data, bytes, tag);
        }
        MPI_Buffer_detach(&returned, &returned_room);
        CHECK(returned == space);
        CHECK_EQ(returned_room, room);
    }
}

TEST(p2p_modes, buffer_space_is_used_again)
{
    char *data = test_alloc(MEDIUM);
    attach(2 * (MEDIUM + MPI_BSEND_OVERHEAD));
    for (int round = 0; round < test_scale(5, 40, 400); round++) {
        test_fill(data, MEDIUM, round);
        MPI_Bsend(data, MEDIUM, MPI_BYTE, NEXT, 0, WORLD);
        MPI_Recv(data, MEDIUM, MPI_BYTE, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_FILLED(data, MEDIUM, round);
        MPI_Barrier(WORLD);
    }
    detach();
}

TEST(p2p_modes, detaching_waits_for_buffered_sends)
{
    NEED_RANKS(2);
    char *data = filled(LARGE, world_rank);
    if (world_rank == 0) {
        int room = LARGE + MPI_BSEND_OVERHEAD;
        char *space = test_alloc(room);
        MPI_Buffer_attach(space, room);
        MPI_Bsend(data, LARGE, MPI_BYTE, 1, 0, WORLD);
        detach();
        memset(space, 0, room);
    } else if (world_rank == 1) {
        usleep(5000);
        MPI_Recv(data, LARGE, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_FILLED(data, LARGE, 0);
    }
}

TEST(p2p_modes, buffered_send_without_room_is_an_error)
{
    test_errors_return();
    char *data = test_alloc(LARGE);
    CHECK_ERROR(MPI_Bsend(data, LARGE, MPI_BYTE, NEXT, 0, WORLD), MPI_ERR_BUFFER);
    attach(SMALL);
    CHECK_ERROR(MPI_Bsend(data, LARGE, MPI_BYTE, NEXT, 0, WORLD), MPI_ERR_BUFFER);
    detach();
}

TEST(p2p_modes, sendrecv)
{
    for (int bytes = 0; bytes >= 0; bytes = size_after(bytes)) {
        char *in = test_alloc(bytes + 9);
        MPI_Status status;
        MPI_Sendrecv(filled(bytes, world_rank), bytes, MPI_BYTE, NEXT, world_rank, in, bytes + 9,
                     MPI_BYTE, PREVIOUS, MPI_ANY_TAG, WORLD, &status);
        CHECK_STATUS(status, PREVIOUS, PREVIOUS, bytes);
        CHECK_FILLED(in, bytes, PREVIOUS);
    }
}

TEST(p2p_modes, sendrecv_replace)
{
    for (int bytes = 0; bytes >= 0; bytes = size_after(bytes)) {
        char *data = filled(bytes, world_rank);
        MPI_Status status;
        MPI_Sendrecv_replace(data, bytes, MPI_BYTE, NEXT, 3, PREVIOUS, 3, WORLD, &status);
        CHECK_STATUS(status, PREVIOUS, 3, bytes);
        CHECK_FILLED(data, bytes, PREVIOUS);
    }
}

TEST(p2p_modes, self)
{
    for (int bytes = 0; bytes >= 0; bytes = size_after(bytes)) {
        char *in = test_alloc(2 * (size_t)bytes);
        MPI_Request requests[2];
        MPI_Status status;
        MPI_Isend(filled(bytes, 1), bytes, MPI_BYTE, world_rank, 0, WORLD, &requests[0]);
        MPI_Irecv(in, bytes, MPI_BYTE, 0, 0, MPI_COMM_SELF, &requests[1]);
        MPI_Ssend(filled(bytes, 2), bytes, MPI_BYTE, 0, 0, MPI_COMM_SELF);
        MPI_Recv(in + bytes, bytes, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, &status);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK_STATUS(status, world_rank, 0, bytes);
        CHECK_FILLED(in, bytes, 2);
        CHECK_FILLED(in + bytes, bytes, 1);
    }
}

TEST(p2p_modes, null_process)
{
    int value = 7, found;
    MPI_Request requests[4];
    MPI_Status statuses[10];
    MPI_Message message;
    memset(statuses, 0x11, sizeof statuses);

    MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Bsend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    MPI_Recv_init(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[1]);
    MPI_Ssend_init(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[2]);
    MPI_Issend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[3]);
    MPI_Startall(2, &requests[1]);
    MPI_Wait(&requests[0], &statuses[0]);
    MPI_Waitall(3, &requests[1], MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[1]);
    MPI_Request_free(&requests[2]);

    MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &statuses[1]);
    MPI_Probe(MPI_PROC_NULL, 0, WORLD, &statuses[2]);
    MPI_Iprobe(MPI_PROC_NULL, 0, WORLD, &found, &statuses[3]);
    CHECK(found);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_PROC_NULL, 0, WORLD,
                         &statuses[4]);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &statuses[5]);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&value, 1, MPI_INT, &message, &statuses[6]);
    CHECK(message == MPI_MESSAGE_NULL);

    for (int i = 0; i < 7; i++)
        CHECK_STATUS(statuses[i], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    CHECK_EQ(value, 7);
}

TEST(p2p_modes, shift_along_a_line_with_open_ends)
{
    int value = world_rank + 100;
    MPI_Sendrecv_replace(&value, 1, MPI_INT, NEXT == 0 ? MPI_PROC_NULL : NEXT, 0,
                         world_rank == 0 ? MPI_PROC_NULL : PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(value, (world_rank == 0 ? 0 : PREVIOUS) + 100);
}

TEST(p2p_modes, bad_arguments_are_errors)
{
    test_errors_return();
    int value = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, world_size, 0, WORLD), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
    CHECK_ERROR(MPI_Send(&value, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Recv(&value, 1, MPI_INT, world_size, 0, WORLD, &status), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Recv(&value, 1, MPI_INT, 0, -77, WORLD, &status), MPI_ERR_TAG);
    CHECK_ERROR(MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Isend(&value, 1, MPI_INT, -77, 0, WORLD, &request), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Probe(world_size, 0, WORLD, &status), MPI_ERR_RANK);
    request = MPI_REQUEST_NULL;
    CHECK_ERROR(MPI_Start(&request), MPI_ERR_REQUEST);
    CHECK_ERROR(MPI_Request_free(&request), MPI_ERR_REQUEST);
    CHECK_ERROR(MPI_Cancel(&request), MPI_ERR_REQUEST);
}
