/* The benchmark's MPI kernels, by family. */
#ifndef WEFT_BENCH_KERNELS_H
#define WEFT_BENCH_KERNELS_H

#include "test/bench/trial.h"

#include <mpi.h>

extern const struct kernel message_kernels[], collective_kernels[], one_sided_kernels[],
    datatype_kernels[], application_kernels[];

/* One round trip between the two ranks, at this offset into the buffers. */
void bounce(int count, MPI_Datatype type, size_t offset, int tag);

#endif
