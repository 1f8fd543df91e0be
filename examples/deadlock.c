/* A program with a mistake: each rank sends with one tag and waits for another. Under mpirun the
 * job ends within seconds, with a report of who waits for whom. */
#include <mpi.h>

enum { HALO_TAG = 7, RESULT_TAG = 8 };

int main(int argc, char **argv)
{
    int rank, size, value;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;

    MPI_Isend(&rank, 1, MPI_INT, next, HALO_TAG, MPI_COMM_WORLD, &request);
    MPI_Recv(&value, 1, MPI_INT, previous, RESULT_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Finalize();
    return 0;
}
