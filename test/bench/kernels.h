/* The benchmark's MPI kernels, by family. */
#ifndef WEFT_BENCH_KERNELS_H
#define WEFT_BENCH_KERNELS_H

#include "test/bench/trial.h"

#include <mpi.h>

extern const struct kernel message_kernels[], collective_kernels[], one_sided_kernels[];

#endif
