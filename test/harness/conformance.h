/* For tests that every rank of a job runs together, at any number of ranks. */
#ifndef WEFT_TEST_HARNESS_CONFORMANCE_H
#define WEFT_TEST_HARNESS_CONFORMANCE_H

#include "test/harness/test.h"

#include <mpi.h>

extern int world_rank, world_size;

/* --threads: the job asked for MPI_THREAD_MULTIPLE. */
extern bool test_threads;

#define NEED_RANKS(count) (world_size >= (count) ? (void)0 : SKIP("needs %d ranks", count))
#define NEED_THREADS() (test_threads ? (void)0 : SKIP("needs --threads"))

/* Checks the class of what a call returned, under MPI_ERRORS_RETURN. */
#define CHECK_ERROR(call, class)                                                                   \
    test_check_equal(__FILE__, __LINE__, "the error class of " #call, test_error_class(call), class)
int test_error_class(int code);

/* Sets MPI_ERRORS_RETURN on MPI_COMM_WORLD and MPI_COMM_SELF until the test ends. */
void test_errors_return(void);

#endif
