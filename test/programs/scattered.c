/* scattered [COMMAND]: two ranks swap large messages that are strided at one end or both, and check
 * them. Rank 0 runs COMMAND while one is on its way. */
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>

enum { WORDS = 1000003, ROUNDS = 9 };

int main(int argc, char **argv)
{
    static int out[2 * WORDS];
    static int in[2 * WORDS];
    int rank;
    MPI_Datatype strided;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Type_vector(WORDS, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);

    for (int round = 0; round < ROUNDS; round++) {
        long out_step = round % 3 == 0 ? 1 : 2;
        long in_step = round % 3 == 1 ? 1 : 2;
        for (int i = 0; i < WORDS; i++)
            out[i * out_step] = i + 7 * round + rank;
        MPI_Request requests[2];
        MPI_Irecv(in, in_step == 1 ? WORDS : 1, in_step == 1 ? MPI_INT : strided, 1 - rank, 0,
                  MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(out, out_step == 1 ? WORDS : 1, out_step == 1 ? MPI_INT : strided, 1 - rank, 0,
                  MPI_COMM_WORLD, &requests[1]);
        /* NOLINTNEXTLINE(cert-env33-c): running the test's command is the point */
        if (argc > 1 && rank == 0 && round == 5 && system(argv[1]) != 0)
            MPI_Abort(MPI_COMM_WORLD, 98);
        MPI_Waitall(2, requests, (MPI_Status[2]){0});
        for (int i = 0; i < WORDS; i++) {
            if (in[i * in_step] != i + 7 * round + 1 - rank) {
                printf("WRONG DATA in round %d, word %d\n", round, i);
                MPI_Abort(MPI_COMM_WORLD, 99);
            }
        }
    }
    MPI_Type_free(&strided);
    MPI_Finalize();
    return 0;
}
