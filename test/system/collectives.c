/* Collectives as whole jobs see them. */
#include "test/harness/command.h"

/* Both before and after a communicator has taken to shared memory. */
static void check_mismatch(const char *how, const char *one, const char *other)
{
    for (int ranks = 2; ranks <= 3; ranks++) {
        for (int before = 0; before <= 20; before += 20) {
            struct outcome job = run(30, "mpirun -n %d mismatch %s %d", ranks, how, before);
            CHECK_EQ(job.status, 1);
            CHECK_CONTAINS(job.err, "mismatched collectives: rank ");
            CHECK_CONTAINS(job.err, test_format("rank %d ", ranks - 1));
            CHECK_CONTAINS(job.err, one);
            CHECK_CONTAINS(job.err, other);
        }
    }
}

TEST(mismatch, another_call)
{
    check_mismatch("call", "called MPI_Barrier", "called MPI_Allreduce");
}

TEST(mismatch, another_form)
{
    check_mismatch("form", "called MPI_Barrier", "called MPI_Ibarrier");
}

TEST(mismatch, another_operation)
{
    check_mismatch("operation", "MPI_Allreduce with MPI_SUM", "MPI_Allreduce with MPI_MAX");
}

TEST(mismatch, another_size)
{
    check_mismatch("size", "MPI_Bcast with 8 bytes", "MPI_Bcast with 12 bytes");
    check_mismatch("block", "MPI_Gatherv with 4 bytes", "MPI_Gatherv with 8 bytes");
}

TEST(mismatch, a_size_that_takes_another_algorithm)
{
    check_mismatch("algorithm", "called MPI_Allreduce with", " bytes");
}

TEST(mismatch, two_roots)
{
    check_mismatch("root", "called MPI_Bcast with root", "same root");
}

TEST(simulation, of_large_jobs)
{
    run_ok(test_full ? 900 : 120, "$TEST_BIN/simulation %s", test_full ? "--full" : "");
}

/* From 16 ranks on, or 32 that take turns on CPUs, shared memory is used in several tiers. */
TEST(collectives, conform_on_large_nodes)
{
    static const char tests[] =
        "$TEST_BIN/conformance --light 'collectives.*_on_world' 'operations.sums*'";
    static const char roomy[] =
        "env LD_PRELOAD=$TEST_BIN/libmany_cpus.so ASAN_OPTIONS=verify_asan_link_order=0";
    run_ok(120, "mpirun -n 3 %s %s", roomy, tests);
    run_ok(120, "mpirun -n 19 %s %s", roomy, tests);
    run_ok(120, "mpirun -n 35 %s", tests);
}

/* One node has a single rank, and another's ranks are not consecutive. */
TEST(collectives, conform_on_uneven_nodes)
{
    NEED(run(60, "$TEST_SOURCE/test/test-cluster true").status == 0, "the test cluster");
    write_file("hosts", "node1:3\nnode2:1\nnode3:2\n");
    run_ok(120,
           "$TEST_SOURCE/test/test-cluster --nodes 3 bash -ec 'for by in core node; do "
           "mpirun -f hosts --map-by $by $TEST_BIN/conformance --light collectives operations; "
           "done'");
}
