/* For callgrind --collect-atstart=no, over the verbs double. Rank 0 bounces 8 bytes off rank 1, and
 * is counted from MPI_Send to the post, and from the receive's completion to the end of MPI_Recv.
 */
#include <mpi.h>

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>
#if __has_include(<valgrind/callgrind.h>)
#include <valgrind/callgrind.h>
#else
#define CALLGRIND_TOGGLE_COLLECT MPI_Abort(MPI_COMM_WORLD, 2)
#endif

enum { WARM_BLOCKS = 300, WARM_TRIPS = 100, TRIPS = 100 };

static _Thread_local enum { IDLE, SENDING, WAITING, RECEIVING } phase;

static void observe(bool posting)
{
    if (phase == (posting ? SENDING : WAITING)) {
        CALLGRIND_TOGGLE_COLLECT;
        phase++;
    }
}

static void counted_trip(uint64_t *word)
{
    phase = SENDING;
    CALLGRIND_TOGGLE_COLLECT;
    MPI_Send(word, 1, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(word, 1, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CALLGRIND_TOGGLE_COLLECT;
    if (phase != RECEIVING)
        MPI_Abort(MPI_COMM_WORLD, 3);
    phase = IDLE;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    void (**observer)(bool) =
        dlsym(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD), "verbs_double_observer");
    *observer = observe;
    /* So that the copies which failover keeps have their room. */
    static char block[4096];
    for (int i = 0; i < WARM_BLOCKS; i++)
        MPI_Sendrecv_replace(block, sizeof block, MPI_BYTE, !rank, 1, !rank, 1, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
    uint64_t word = 0;
    for (int trip = 0; trip < WARM_TRIPS + TRIPS; trip++)
        if (rank == 1) {
            MPI_Recv(&word, 1, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            word++;
            MPI_Send(&word, 1, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD);
        } else if (trip < WARM_TRIPS) {
            MPI_Send(&word, 1, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD);
            MPI_Recv(&word, 1, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            usleep(500);
        } else {
            counted_trip(&word);
        }
    if (rank == 0)
        printf("%d trips\n", (int)word - WARM_TRIPS);
    /* Rank 1 must not send anything else while the last trip is counted. */
    MPI_Bcast(&word, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
