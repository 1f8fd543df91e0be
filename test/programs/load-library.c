/* load-library PATH: opens the MPI library privately, as Python does, and uses it. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#define CALL(name, ...) ((__typeof__(name) *)dlsym(library, #name))(__VA_ARGS__)

int main(int argc, char **argv)
{
    if (argc < 2 || dlsym(RTLD_DEFAULT, "MPI_Init") != NULL)
        return 2;
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    int sum = 1;
    CALL(MPI_Init, NULL, NULL);
    CALL(MPI_Allreduce, MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CALL(MPI_Finalize, );
    printf("sum %d\n", sum);
    return 0;
}
