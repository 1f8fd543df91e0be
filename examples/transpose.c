/* Transposes a matrix whose rows are split among the ranks, in one call: the datatypes cut it into
 * square blocks, and turn each on its way in. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 96 /* of each rank */, TURNS = 5 /* odd */ };

/* A block of a rank's rows, read along its rows or down its columns. The next lies beside it. */
static MPI_Datatype block_type(int order, bool by_columns)
{
    MPI_Datatype line, block, spaced;
    MPI_Aint row_bytes = order * (MPI_Aint)sizeof(double);
    MPI_Type_vector(ROWS, 1, by_columns ? order : 1, MPI_DOUBLE, &line);
    MPI_Type_create_hvector(ROWS, 1, by_columns ? (MPI_Aint)sizeof(double) : row_bytes, line,
                            &block);
    MPI_Type_create_resized(block, 0, ROWS * sizeof(double), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Type_free(&block);
    MPI_Type_free(&line);
    return spaced;
}

bool transpose(void)
{
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int order = ROWS * size;
    double(*copies)[ROWS][order] = malloc(2 * sizeof *copies);
    if (!copies)
        MPI_Abort(MPI_COMM_WORLD, 1);
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < order; column++)
            copies[0][row][column] = (double)(rank * ROWS + row) * order + column;

    MPI_Datatype straight = block_type(order, false), turned = block_type(order, true);
    for (int turn = 0; turn < TURNS; turn++)
        MPI_Alltoall(copies[turn % 2], 1, straight, copies[1 - turn % 2], 1, turned,
                     MPI_COMM_WORLD);
    MPI_Type_free(&straight);
    MPI_Type_free(&turned);

    bool known = true;
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < order; column++)
            known &= copies[1][row][column] == (double)column * order + rank * ROWS + row;
    free(copies);
    MPI_Allreduce(MPI_IN_PLACE, &known, 1, MPI_C_BOOL, MPI_LAND, MPI_COMM_WORLD);
    return known;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bool right = transpose();
    if (rank == 0)
        printf("The transpose is %s.\n", right ? "right" : "WRONG");
    MPI_Finalize();
    return !right;
}
