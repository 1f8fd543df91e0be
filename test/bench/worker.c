/* The benchmark's MPI program.
 * usage, by the driver: worker single|multiple FOLDER CPU CPU
 * With no argument it only starts, meets and ends, which is what the launch row times. */
#include "test/bench/kernels.h"

#include <stdlib.h>
#include <string.h>

static void settle(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    bool serving = argc == 3 + TRIAL_RANKS;
    int wanted =
        serving && strcmp(argv[1], "multiple") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int provided;
    int rank;
    int size;
    trial_limit_life();
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    trial_require(provided >= wanted && size >= TRIAL_RANKS &&
                      (!serving || size <= TRIAL_MOST_RANKS),
                  "not the job that was asked for");
    settle();

    if (serving) {
        static char library[MPI_MAX_LIBRARY_VERSION_STRING];
        int length;
        MPI_Get_library_version(library, &length);
        const struct kernel *const families[] = {message_kernels,     collective_kernels,
                                                 one_sided_kernels,   datatype_kernels,
                                                 application_kernels, NULL};
        trial.size = size;
        trial_serve(argv[2], rank, (int)strtol(argv[3 + rank % TRIAL_RANKS], NULL, 10), library,
                    families, settle);
    }
    MPI_Finalize();
    return 0;
}
