/* The last rank disagrees with the others about a collective.
 * usage: mismatch HOW CALLS_BEFORE */
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { MANY = 100000 };

static int in[MANY], out[MANY];

static void disagree(const char *how, bool odd, int last)
{
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request;
    if (strcmp(how, "operation") == 0) {
        MPI_Allreduce(in, out, 1, MPI_INT, odd ? MPI_MAX : MPI_SUM, world);
    } else if (strcmp(how, "size") == 0) {
        MPI_Bcast(in, odd ? 3 : 2, MPI_INT, 0, world);
    } else if (strcmp(how, "algorithm") == 0) {
        MPI_Allreduce(in, out, odd ? MANY : 1, MPI_INT, MPI_SUM, world);
    } else if (strcmp(how, "root") == 0) {
        MPI_Bcast(in, 1, MPI_INT, odd ? last : 0, world);
    } else if (strcmp(how, "block") == 0) {
        static const int counts[] = {1, 1, 1, 1}, displacements[] = {0, 1, 2, 3};
        MPI_Gatherv(in, odd ? 2 : 1, MPI_INT, out, counts, displacements, MPI_INT, 0, world);
    } else if (!odd) {
        MPI_Barrier(world);
    } else if (strcmp(how, "call") == 0) {
        MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, world);
    } else {
        MPI_Ibarrier(world, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    }
}

int main(int argc, char **argv)
{
    int rank, size;
    if (argc != 3)
        return 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (long i = strtol(argv[2], NULL, 10); i > 0; i--)
        MPI_Barrier(MPI_COMM_WORLD);
    disagree(argv[1], rank == size - 1, size - 1);
    MPI_Finalize();
    return 0;
}
