/* Solves a tridiagonal system by conjugate gradients. Each rank has a block of the unknowns. */
#include <math.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>

enum { N = 256 /* unknowns of each rank */, MOST_STEPS = 1000 };

/* Vectors run from 1 to N. Places 0 and N + 1 hold the neighbours' values, or 0 at the ends. */
static void multiply(double *product, double *vector, int left, int right)
{
    MPI_Sendrecv(&vector[N], 1, MPI_DOUBLE, right, 0, &vector[0], 1, MPI_DOUBLE, left, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&vector[1], 1, MPI_DOUBLE, left, 1, &vector[N + 1], 1, MPI_DOUBLE, right, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 1; i <= N; i++)
        product[i] = 2.05 * vector[i] - vector[i - 1] - vector[i + 1];
}

static double dot(const double *a, const double *b)
{
    double sum = 0;
    for (int i = 1; i <= N; i++)
        sum += a[i] * b[i];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

bool conjugate_gradient(void)
{
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int right = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;

    double answer[N + 2] = {0}, x[N + 2] = {0}, direction[N + 2] = {0};
    double residual[N + 2], product[N + 2];
    for (int i = 1; i <= N; i++)
        answer[i] = (rank * N + i) % 7;
    multiply(residual, answer, left, right);

    double norm = dot(residual, residual), kept = 0;
    for (int step = 0; step < MOST_STEPS && norm > 1e-20; step++) {
        for (int i = 1; i <= N; i++)
            direction[i] = residual[i] + kept * direction[i];
        multiply(product, direction, left, right);
        double length = norm / dot(direction, product);
        for (int i = 1; i <= N; i++) {
            x[i] += length * direction[i];
            residual[i] -= length * product[i];
        }
        double next_norm = dot(residual, residual);
        kept = next_norm / norm;
        norm = next_norm;
    }

    /* A wrong halo would give a wrong system that is solved just as well, so check those too. */
    bool known = true;
    multiply(product, x, left, right);
    for (int i = 0; i <= N + 1; i++) {
        int place = rank * N + i;
        known &= fabs(x[i] - (place <= size * N ? place % 7 : 0)) < 1e-6;
    }
    MPI_Allreduce(MPI_IN_PLACE, &known, 1, MPI_C_BOOL, MPI_LAND, MPI_COMM_WORLD);
    return known;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bool right = conjugate_gradient();
    if (rank == 0)
        printf("The solution is %s.\n", right ? "right" : "WRONG");
    MPI_Finalize();
    return !right;
}
