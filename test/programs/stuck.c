/* Jobs that can never go on, and jobs that only look so for some seconds: stuck MODE */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Longer than mpirun takes to find a deadlock. */
enum { SLOW_MS = 4500 };

static int rank, size, value;
static const char *mode;

static bool is(const char *name)
{
    return strcmp(mode, name) == 0;
}

static void receive(int source, int tag, MPI_Comm comm)
{
    MPI_Recv(&value, 1, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE); /* the receive */
    value++;
}

static void deadlock(void)
{
    int next = (rank + 1) % size;
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_set_name(copy, "solver");
    if (is("ring"))
        receive(next, 7, MPI_COMM_WORLD);
    if (is("sends"))
        MPI_Ssend(&value, 1, MPI_INT, next, 3, copy);
    if (is("tag") && rank == 1)
        MPI_Send(&value, 1, MPI_INT, 0, 8, MPI_COMM_WORLD);
    if (is("communicator") && rank == 1)
        MPI_Send(&value, 1, MPI_INT, 0, 7, copy);
    if ((is("tag") || is("communicator")) && rank == 0)
        receive(1, 7, MPI_COMM_WORLD);
    if (is("barrier") && rank == 0)
        receive(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD);
    if (is("barrier"))
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_free(&copy);
}

static void *answer_late(void *unused)
{
    usleep(SLOW_MS * 1000);
    MPI_Send(&rank, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    return unused;
}

/* Rank 1 waits for rank 0, which takes its time in one way or another. */
static void dawdle(void)
{
    pthread_t thread;
    if (rank == 1) {
        receive(0, 0, MPI_COMM_WORLD);
        MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        return;
    }
    if (is("thread"))
        pthread_create(&thread, NULL, answer_late, NULL);
    if (is("sleeps"))
        answer_late(NULL);
    if (is("polls")) {
        for (double start = MPI_Wtime(); MPI_Wtime() - start < SLOW_MS / 1000.0;) {
            for (int found, i = 0; i < 20; i++)
                MPI_Iprobe(1, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
            usleep(900);
        }
        MPI_Send(&rank, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    }
    receive(1, 0, MPI_COMM_WORLD);
    if (is("thread"))
        pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    int provided;
    mode = argc > 1 ? argv[1] : "";
    MPI_Init_thread(&argc, &argv, is("thread") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (is("thread") || is("sleeps") || is("polls")) {
        dawdle();
    } else if (is("turns")) { /* each is nearly always blocked, and no message is ever sent */
        for (int turn = 0; turn < SLOW_MS / 20; turn++) {
            if (turn % size == rank)
                usleep(20000);
            MPI_Barrier(MPI_COMM_WORLD);
        }
    } else if (is("long")) {
        static char message[110000];
        MPI_Bcast(message, sizeof message, MPI_CHAR, 0, MPI_COMM_WORLD);
    } else {
        deadlock();
    }
    MPI_Finalize();
    return 0;
}
