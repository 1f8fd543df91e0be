/* misuse NAME: rank 1 makes the named mistake, under the default error handler. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static void make_mistake(const char *name)
{
    int values[2] = {0};
    MPI_Request request;
    MPI_Datatype type;
    MPI_Comm comm;

    if (strcmp(name, "rank") == 0) {
        MPI_Send(values, 1, MPI_INT, 77, 0, MPI_COMM_WORLD);
    } else if (strcmp(name, "tag") == 0) {
        MPI_Isend(values, 1, MPI_INT, 0, -77, MPI_COMM_WORLD, &request);
    } else if (strcmp(name, "count") == 0) {
        MPI_Recv(values, -77, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (strcmp(name, "buffer") == 0) {
        MPI_Ssend(NULL, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    } else if (strcmp(name, "root") == 0) {
        MPI_Bcast(values, 1, MPI_INT, 77, MPI_COMM_WORLD);
    } else if (strcmp(name, "operation") == 0) {
        MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_FLOAT, MPI_BAND, MPI_COMM_WORLD);
    } else if (strcmp(name, "uncommitted") == 0) {
        MPI_Type_contiguous(2, MPI_INT, &type);
        MPI_Send(values, 1, type, 0, 0, MPI_COMM_WORLD);
    } else if (strcmp(name, "freed") == 0) {
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Comm stale = comm;
        MPI_Comm_free(&comm);
        MPI_Barrier(stale);
    } else if (strcmp(name, "request") == 0) {
        MPI_Irecv(values, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
        MPI_Request stale = request;
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Wait(&stale, MPI_STATUS_IGNORE);
    } else if (strcmp(name, "started") == 0) {
        MPI_Recv_init(values, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, &request);
        MPI_Start(&request);
        MPI_Start(&request);
    } else if (strcmp(name, "truncated") == 0) {
        MPI_Recv(values, 3, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (strcmp(name, "unattached") == 0) {
        MPI_Bsend(values, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    } else if (strcmp(name, "twice") == 0) {
        MPI_Init(NULL, NULL);
    }
}

int main(int argc, char **argv)
{
    int rank = 0;
    const char *name = argc > 1 ? argv[1] : "";
    if (strcmp(name, "early") == 0)
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    if (rank == 0)
        MPI_Send(&rank, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    if (rank == 1)
        make_mistake(name);
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Finalize();
    if (rank == 1 && strcmp(name, "late") == 0)
        MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    if (rank == 1)
        puts("the mistake went unnoticed");
    return 0;
}
