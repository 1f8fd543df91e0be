/* Heat spreads over a periodic grid whose columns are split among the ranks. Halos are strided.
 * The heat starts as a wave, which each step only scales, so the answer is known. */
#include <math.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>

enum { ROWS = 64, COLUMNS = 32 /* of each rank */, STEPS = 100 };

bool stencil(void)
{
    static double grids[2][ROWS][COLUMNS + 2];
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_Datatype column;
    MPI_Type_vector(ROWS, 1, COLUMNS + 2, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);

    double angle = 2 * M_PI / (COLUMNS * size), wave[COLUMNS + 1];
    for (int x = 1; x <= COLUMNS; x++) {
        wave[x] = sin(angle * (rank * COLUMNS + x));
        for (int y = 0; y < ROWS; y++)
            grids[0][y][x] = y % 2 ? wave[x] : -wave[x];
    }

    for (int step = 0; step < STEPS; step++) {
        double(*old)[COLUMNS + 2] = grids[step % 2], (*new)[COLUMNS + 2] = grids[1 - step % 2];
        MPI_Request requests[4];
        MPI_Status statuses[4];
        MPI_Irecv(&old[0][0], 1, column, left, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(&old[0][COLUMNS + 1], 1, column, right, 1, MPI_COMM_WORLD, &requests[1]);
        MPI_Isend(&old[0][COLUMNS], 1, column, right, 0, MPI_COMM_WORLD, &requests[2]);
        MPI_Isend(&old[0][1], 1, column, left, 1, MPI_COMM_WORLD, &requests[3]);
        MPI_Waitall(4, requests, statuses);
        for (int y = 0; y < ROWS; y++) {
            const double *above = old[(y + ROWS - 1) % ROWS], *below = old[(y + 1) % ROWS];
            for (int x = 1; x <= COLUMNS; x++)
                new[y][x] =
                    0.96 * old[y][x] + 0.01 * (old[y][x - 1] + old[y][x + 1] + above[x] + below[x]);
        }
    }
    MPI_Type_free(&column);

    double scale = pow(0.94 + 0.02 * cos(angle), STEPS);
    bool known = true;
    for (int y = 0; y < ROWS; y++)
        for (int x = 1; x <= COLUMNS; x++)
            known &= fabs(grids[STEPS % 2][y][x] / scale - (y % 2 ? wave[x] : -wave[x])) < 1e-9;
    MPI_Allreduce(MPI_IN_PLACE, &known, 1, MPI_C_BOOL, MPI_LAND, MPI_COMM_WORLD);
    return known;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bool right = stencil();
    if (rank == 0)
        printf("The heat after 100 steps is %s.\n", right ? "right" : "WRONG");
    MPI_Finalize();
    return !right;
}
