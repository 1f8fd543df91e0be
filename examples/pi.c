/* Integrates 4 / (1 + x^2) from 0 to 1, with the intervals dealt out among the ranks. */
#include <mpi.h>
#include <stdio.h>

enum { INTERVALS = 10000000 };

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    double pi = 0;
    for (int i = rank; i < INTERVALS; i += size) {
        double x = (i + 0.5) / INTERVALS;
        pi += 4 / (1 + x * x) / INTERVALS;
    }
    MPI_Allreduce(MPI_IN_PLACE, &pi, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);

    if (rank == 0)
        printf("%d ranks find that pi is %.10f.\n", size, pi);
    MPI_Finalize();
    return 0;
}
