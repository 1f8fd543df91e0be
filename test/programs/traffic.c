/* traffic SEED SECONDS [COMMAND]
 *
 * Every rank exchanges bursts of messages with the others for about that long, and checks that each
 * arrives once, whole and in order. Rank 0 starts COMMAND once all have talked, and the traffic
 * goes on until SECONDS after it has ended. */
#include <mpi.h>

#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BURST = 24, MOST_WORDS = 3 << 18 };

static int rank, size;
static uint64_t seed;

static uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

static uint32_t identity(long round, int sender, int index)
{
    return (uint32_t)scramble(scramble(seed + 1) + ((uint64_t)round << 24) +
                              ((uint64_t)sender << 8) + (uint64_t)index);
}

static int words_of(uint32_t id)
{
    static const uint32_t limits[] = {2, 8, 8, 64, 64, 1 << 10, 1 << 15, MOST_WORDS};
    return (int)(id / 8 % limits[id % 8]);
}

static void check(uint32_t id, const uint32_t *words, const MPI_Status *status)
{
    int count;
    MPI_Get_count(status, MPI_UINT32_T, &count);
    int right = 0;
    while (right < count && words[right] == id + (uint32_t)right * 2654435761U)
        right++;
    if (count == words_of(id) && right == count)
        return;
    printf("WRONG DATA at rank %d: %d words for %d, of which the first %d are right\n", rank, count,
           words_of(id), right);
    MPI_Abort(MPI_COMM_WORLD, 99);
}

static void exchange(long round)
{
    int step = size > 1 ? 1 + (int)(round % (size - 1)) : 0;
    int to = (rank + step) % size;
    int from = (rank + size - step) % size;
    uint32_t *in[BURST];
    uint32_t *out[BURST];
    MPI_Request requests[2 * BURST];
    MPI_Status statuses[2 * BURST];
    for (int i = 0; i < BURST; i++) {
        uint32_t id = identity(round, rank, i);
        int words = words_of(id);
        out[i] = malloc(sizeof id * ((size_t)words + 1));
        for (int word = 0; word < words; word++)
            out[i][word] = id + (uint32_t)word * 2654435761U;
    }
    for (int i = 0; i < BURST; i++) {
        int words = words_of(identity(round, rank, i));
        MPI_Isend(out[i], words, MPI_UINT32_T, to, 0, MPI_COMM_WORLD, &requests[BURST + i]);
    }
    for (int i = 0; i < BURST; i++) {
        int room = words_of(identity(round, from, i)) + 1;
        in[i] = malloc(sizeof(uint32_t) * (size_t)room);
        MPI_Irecv(in[i], room, MPI_UINT32_T, from, 0, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(2 * BURST, requests, statuses);
    for (int i = 0; i < BURST; i++) {
        check(identity(round, from, i), in[i], &statuses[i]);
        free(in[i]);
        free(out[i]);
    }
}

static pid_t start(char *command)
{
    pid_t child = 0;
    if (posix_spawnp(&child, "bash", NULL, NULL, (char *[]){"bash", "-c", command, NULL}, environ))
        MPI_Abort(MPI_COMM_WORLD, 98);
    return child;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc < 3)
        MPI_Abort(MPI_COMM_WORLD, 98);
    seed = strtoull(argv[1], NULL, 0);

    pid_t child = 0;
    int child_status = 0;
    double since = MPI_Wtime();
    int going = 1;
    for (long round = 0; going; round++) {
        exchange(round);
        if (rank == 0 && round == size && argc > 3)
            child = start(argv[3]);
        if (child != 0) {
            since = MPI_Wtime();
            child = waitpid(child, &child_status, WNOHANG) == 0 ? child : 0;
        }
        going = round <= size || child != 0 || MPI_Wtime() - since < strtod(argv[2], NULL);
        MPI_Bcast(&going, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        puts(child_status == 0 ? "all messages were right" : "the command failed");
    MPI_Finalize();
    return child_status != 0;
}
