/* For tests of one-sided calls, which run on every kind of window. */
#ifndef WEFT_TEST_CONFORMANCE_ONE_SIDED_H
#define WEFT_TEST_CONFORMANCE_ONE_SIDED_H

#include "test/harness/conformance.h"

struct window {
    MPI_Win win;
    int flavor;
    void *memory;
    size_t bytes;
    MPI_Aint *starts; /* by rank: the displacement of its first byte; the unit is one byte */
    int rank, size;
    int next, previous; /* in a ring */
    MPI_Comm comm;
};

/* Runs `body` on a zeroed window of each kind. The shared one spans a node, the others the job. */
void on_every_window(size_t bytes, void (*body)(const struct window *window));

#endif
