/* Rank 0 sends 4 MiB messages to rank 1, one at a time, and prints the median rate in MB/s. */
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BYTES = 4 << 20, WARM_UPS = 2, SAMPLES = 3 };

static int ascending(const void *one, const void *other)
{
    double a = *(const double *)one, b = *(const double *)other;
    return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
    static char message[BYTES];
    double seconds[WARM_UPS + SAMPLES];
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < WARM_UPS + SAMPLES; round++) {
        memset(message, rank == 0 ? round + 1 : 0, BYTES);
        MPI_Barrier(MPI_COMM_WORLD);
        double began = MPI_Wtime();
        if (rank == 0) {
            MPI_Send(message, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(message, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        }
        seconds[round] = MPI_Wtime() - began;
        if (message[0] != round + 1 || memcmp(message, message + 1, BYTES - 1) != 0)
            MPI_Abort(MPI_COMM_WORLD, 3);
    }
    qsort(seconds + WARM_UPS, SAMPLES, sizeof *seconds, ascending);
    if (rank == 0)
        printf("rate %.3f\n", BYTES / 1e6 / seconds[WARM_UPS + SAMPLES / 2]);
    MPI_Finalize();
    return 0;
}
