/* Whole suites on each way of running a job: the conformance tests, and the prebuilt IMB and OSU.
 */
#include "test/harness/command.h"

#include <unistd.h>

#define BENCHMARKS "$TEST_SOURCE/test/run-benchmarks"
#define BLOCKING "IMB-MPI1 IMB-P2P 'osu_[!in]*' osu_init"
#define SAMPLE "IMB-MPI1 osu_hello osu_mbw_mr osu_allreduce osu_alltoallv osu_bw_fan_in"

static void need_benchmarks(void)
{
    NEED(run(900, "$TEST_SOURCE/test/peers intel mvapich").status == 0,
         "IMB and OSU, which test/peers installs with micromamba");
}

static const char *cluster(int nodes, bool slurm)
{
    NEED(geteuid() == 0, "root, for network namespaces");
    return test_format("$TEST_SOURCE/test/test-cluster --nodes %d %s", nodes,
                       slurm ? "--slurm" : "");
}

static const char *by_mpirun(int nodes, int each)
{
    return test_format("mpirun -H 'node[1-%d]' -ppn %d -n %d", nodes, each, nodes * each);
}

static const char *by_srun(int nodes, const char *bootstrap)
{
    return test_format("srun -N%d --ntasks-per-node=2 --mpi=%s", nodes, bootstrap);
}

static void conform(const char *place, const char *launcher, const char *program)
{
    CHECK_CONTAINS(run_ok(900, "%s %s $TEST_BIN/%s", place, launcher, program).out, "[  PASSED  ]");
}

static void benchmark(const char *place, const char *launcher, const char *selection)
{
    need_benchmarks();
    run_ok(1800, "%s " BENCHMARKS " %s -- %s", place, selection, launcher);
}

TEST(benchmarks, every_program_on_two_ranks)
{
    benchmark("", "mpirun -n 2", "");
}

TEST(benchmarks, on_three_and_four_ranks)
{
    benchmark("", "mpirun -n 3", "--short");
    benchmark("", "mpirun -n 4", "--short " BLOCKING);
}

FULL_TEST(benchmarks, every_program_at_every_size)
{
    for (int ranks = 2; ranks <= 4; ranks++)
        benchmark("", test_format("mpirun -n %d", ranks), "--full");
}

TEST(benchmarks, threads_that_never_finalize_print_their_whole_table)
{
    need_benchmarks();
    struct outcome result = run(120, "mpirun -n 2 $($TEST_SOURCE/test/peers mvapich)/libexec/*/mpi/"
                                     "pt2pt/osu_latency_mt -i 10 -x 2");
    CHECK_EQ(result.status, 1);
    CHECK_CONTAINS(result.out, "\n4194304 ");
    CHECK_CONTAINS(result.err, "MPI_Finalize");
}

TEST(benchmarks, a_run_on_another_library_is_noticed)
{
    need_benchmarks();
    struct outcome result = run(120, "TEST_PREFIX=$PWD " BENCHMARKS " osu_hello -- mpirun -n 2");
    CHECK_EQ(result.status, 1);
    CHECK_CONTAINS(result.out, "did not run on the library in");
}

TEST(suites, on_tcp_alone)
{
    conform("", "mpirun -n 2 --transports tcp", "conformance-abi --light");
    conform("", "mpirun -n 3 --transports tcp", "conformance --light --threads");
}

TEST(suites, on_two_nodes_by_mpirun)
{
    conform(cluster(2, false), by_mpirun(2, 2), "conformance --light");
    benchmark(cluster(2, false), by_mpirun(2, 1), "--short 'IMB-*' osu_bibw osu_acc_latency");
}

TEST(suites, on_three_nodes_by_srun)
{
    conform(cluster(3, true), by_srun(3, "pmix"), "conformance --light");
    benchmark(cluster(3, true), by_srun(3, "pmix"), "--short " SAMPLE);
}

static void run_everything(const char *place, const char *launcher)
{
    conform(place, launcher, "conformance");
    benchmark(place, launcher, "");
}

FULL_TEST(suites, all_on_tcp_alone)
{
    run_everything("", "mpirun -n 2 --transports tcp");
    run_everything("", "mpirun -n 3 --transports tcp");
    conform(cluster(2, false), test_format("%s --transports tcp", by_mpirun(2, 2)), "conformance");
}

FULL_TEST(suites, all_between_two_single_ranks)
{
    run_everything(cluster(2, false), by_mpirun(2, 1));
}

FULL_TEST(suites, all_on_two_to_four_nodes_by_mpirun)
{
    for (int nodes = 2; nodes <= 4; nodes++)
        run_everything(cluster(nodes, false), by_mpirun(nodes, 2));
}

FULL_TEST(suites, all_on_two_to_four_nodes_by_srun)
{
    for (int nodes = 2; nodes <= 4; nodes++)
        run_everything(cluster(nodes, true), by_srun(nodes, nodes == 3 ? "pmi2" : "pmix"));
}

TEST(suites, on_aarch64)
{
    NEED(run(10, "command -v qemu-aarch64 aarch64-linux-gnu-gcc").status == 0,
         "qemu-user and gcc-aarch64-linux-gnu");
    run_ok(1800, "$TEST_SOURCE/test/build aarch64 conformance");
    for (int ranks = 2; ranks <= 3; ranks++)
        CHECK_CONTAINS(run_ok(1800,
                              "mpirun -n %d qemu-aarch64 -U LD_AUDIT -L /usr/aarch64-linux-gnu "
                              "$TEST_SOURCE/build/aarch64/tests/conformance %s",
                              ranks, ranks == 3 ? "--light --threads" : "")
                           .out,
                       "[  PASSED  ]");
}
