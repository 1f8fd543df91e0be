/* Counts primes. Rank 0 hands out ranges, whose cost varies, to whichever rank is free. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>

enum { LIMIT = 10000, PRIMES_BELOW_LIMIT = 1229, RANGE = 20, NO_MORE = -1 };

static int primes_from(int start)
{
    int found = 0;
    for (int number = start < 2 ? 2 : start; number < start + RANGE; number++) {
        int divisor = 2;
        while (divisor * divisor <= number && number % divisor != 0)
            divisor++;
        found += divisor * divisor > number;
    }
    return found;
}

/* A worker's answer also asks for its next range. */
static int hand_out(int workers)
{
    int total = 0, next = 0;
    while (workers > 0) {
        int found, start = next < LIMIT ? next : NO_MORE;
        MPI_Status status;
        MPI_Recv(&found, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
        MPI_Send(&start, 1, MPI_INT, status.MPI_SOURCE, 0, MPI_COMM_WORLD);
        total += found;
        next += RANGE;
        workers -= start == NO_MORE;
    }
    for (; next < LIMIT; next += RANGE) /* with no workers */
        total += primes_from(next);
    return total;
}

static void work(void)
{
    for (int found = 0, start;; found = primes_from(start)) {
        MPI_Sendrecv(&found, 1, MPI_INT, 0, 0, &start, 1, MPI_INT, 0, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        if (start == NO_MORE)
            return;
    }
}

bool task_farm(void)
{
    int rank, size, total = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0)
        total = hand_out(size - 1);
    else
        work();
    MPI_Bcast(&total, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return total == PRIMES_BELOW_LIMIT;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bool right = task_farm();
    if (rank == 0)
        printf("The count of primes is %s.\n", right ? "right" : "WRONG");
    MPI_Finalize();
    return !right;
}
