/* Sorts keys across the ranks: a sample of them decides which rank gets which range. */
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { KEYS = 1024 /* that each rank starts with */, SAMPLES = 16 };

static int ascending(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* Whether all ranks' keys are in order, and are as many and add up to as much as at the start. */
static bool is_sorted(const uint32_t *keys, int count, int64_t sum_before)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    uint32_t highest = count > 0 ? keys[count - 1] : 0, last = 0;
    MPI_Exscan(&highest, &last, 1, MPI_UINT32_T, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0)
        last = 0;
    int64_t gained = count - KEYS, added = -sum_before, misplaced = 0;
    for (int i = 0; i < count; last = keys[i++]) {
        added += keys[i];
        misplaced += keys[i] < last;
    }
    int64_t faults[] = {gained, added, misplaced};
    MPI_Allreduce(MPI_IN_PLACE, faults, 3, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    return faults[0] == 0 && faults[1] == 0 && faults[2] == 0;
}

bool sample_sort(void)
{
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    uint32_t keys[KEYS], samples[size * SAMPLES], key = (uint32_t)rank;
    int64_t sum = 0;
    for (int i = 0; i < KEYS; i++)
        sum += keys[i] = key = key * 1664525 + 1013904223;
    MPI_Allgather(keys, SAMPLES, MPI_UINT32_T, samples, SAMPLES, MPI_UINT32_T, MPI_COMM_WORLD);
    qsort(samples, (size_t)size * SAMPLES, sizeof key, ascending);
    qsort(keys, KEYS, sizeof key, ascending);

    int out_counts[size], out_starts[size], in_counts[size], in_starts[size], count = 0;
    for (int to = 0, next = 0; to < size; to++) {
        out_starts[to] = next;
        while (next < KEYS && (to == size - 1 || keys[next] < samples[(to + 1) * SAMPLES]))
            next++;
        out_counts[to] = next - out_starts[to];
    }
    MPI_Alltoall(out_counts, 1, MPI_INT, in_counts, 1, MPI_INT, MPI_COMM_WORLD);
    for (int from = 0; from < size; count += in_counts[from++])
        in_starts[from] = count;

    uint32_t own[count + 1];
    MPI_Alltoallv(keys, out_counts, out_starts, MPI_UINT32_T, own, in_counts, in_starts,
                  MPI_UINT32_T, MPI_COMM_WORLD);
    qsort(own, (size_t)count, sizeof key, ascending);
    return is_sorted(own, count, sum);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bool right = sample_sort();
    if (rank == 0)
        printf("The order of the keys is %s.\n", right ? "right" : "WRONG");
    MPI_Finalize();
    return !right;
}
