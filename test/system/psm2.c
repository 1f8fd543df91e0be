/* The suite psm2 runs on the real library alone; psm2_hfi on the library inside doubles/hfi.c. */
#include "config.h"
#include "test/harness/command.h"

#include <stdlib.h>
#include <unistd.h>

#define ON_PSM2 "mpirun --transports psm2"
#define ON_TWO_NODES "mpirun --host node1,node2"

/* Runs lines of bash in psm2-bed, stopping at the first that fails. */
static struct outcome in_bed(int seconds, const char *options, const char *script)
{
#ifndef HAVE_PSM2
    SKIP("built without psm2");
#endif
    NEED(geteuid() == 0, "root, for test-cluster");
    write_file("script", script);
    return run(seconds, "$TEST_SOURCE/test/psm2-bed %s bash -e script", options);
}

static struct outcome passes(int seconds, const char *options, const char *script)
{
    struct outcome outcome = in_bed(seconds, options, script);
    CHECK_EQ(outcome.status, 0);
    return outcome;
}

static struct outcome fails(const char *options, const char *script)
{
    struct outcome outcome = in_bed(30, options, script);
    CHECK(outcome.status != 0);
    CHECK_STR(outcome.out, "");
    return outcome;
}

static long long bytes_carried(const char *report, const char *path)
{
    long long total = 0;
    for (const char *line = report; (line = strstr(line, test_format(" %s ", path))); line++) {
        const char *end = strchr(line, '\n');
        total += strtoll(memrchr(line, ' ', (size_t)(end - line)), NULL, 10);
    }
    return total;
}

TEST(psm2, conformance)
{
    passes(120, "", ON_PSM2 " -n 3 $TEST_BIN/conformance --light");
}

FULL_TEST(psm2, conformance_at_each_size)
{
    for (int ranks = 2; ranks <= 4; ranks++)
        passes(900, "", test_format(ON_PSM2 " -n %d $TEST_BIN/conformance", ranks));
    passes(900, "", ON_PSM2 " -n 2 $TEST_BIN/conformance --threads");
}

static void need_benchmarks(void)
{
    NEED(run(900, "$TEST_SOURCE/test/peers intel mvapich").status == 0,
         "IMB and OSU, which test/peers installs with micromamba");
}

TEST(psm2, some_benchmarks)
{
    need_benchmarks();
    passes(120, "",
           "$TEST_SOURCE/test/run-benchmarks --short IMB-MPI1 osu_bibw -- " ON_PSM2 " -n 2");
}

FULL_TEST(psm2, every_benchmark_at_each_size)
{
    need_benchmarks();
    for (int ranks = 2; ranks <= 4; ranks++)
        passes(1800, "",
               test_format("$TEST_SOURCE/test/run-benchmarks -- " ON_PSM2 " -n %d", ranks));
}

TEST(psm2, carries_the_traffic_in_silence)
{
    struct outcome outcome = passes(30, "", ON_PSM2 " -n 4 fabric_check late");
    CHECK_STR(outcome.out, "late ok on 4 ranks\n");
    CHECK_STR(outcome.err, "");
    outcome = passes(30, "", ON_PSM2 " --report -n 2 fabric_check pairs 4000000");
    CHECK(bytes_carried(outcome.err, "psm2") > 8000000);
}

FULL_TEST(psm2, message_past_4_gib)
{
    CHECK_STR(passes(300, "", ON_PSM2 " -n 2 fabric_check huge").out, "huge ok on 2 ranks\n");
}

/* This address format takes the endpoint id from the key. */
TEST(psm2, key_of_zeros_aborts_the_library_unless_derived)
{
    struct outcome outcome = passes(30, "",
                                    "export PSM2_ADDR_FMT=1 MPI_LOCALRANKID=0; ulimit -c 0\n"
                                    "psm2_zero_key derived\n"
                                    "! psm2_zero_key raw");
    CHECK_EQ(count_of(outcome.out, "endpoint "), 1);
    CHECK_CONTAINS(outcome.err, "epid != 0");
}

TEST(psm2, first_jobs_of_a_new_slurm)
{
    struct outcome outcome = passes(90, "--slurm",
                                    "export WEFT_TRANSPORTS=psm2 PSM2_ADDR_FMT=1\n"
                                    "srun -n 1 fabric_check pairs\n"
                                    "srun -n 1 --mpi=pmix fabric_check pairs\n"
                                    "srun -n 2 --mpi=pmix fabric_check pairs\n"
                                    "srun -n 2 --mpi=pmi2 fabric_check pairs\n"
                                    "ls /dev/shm");
    CHECK_STR(outcome.out, "pairs ok on 1 ranks\npairs ok on 1 ranks\n"
                           "pairs ok on 2 ranks\npairs ok on 2 ranks\n");
}

TEST(psm2, leaves_no_file_even_when_mpirun_is_killed)
{
    struct outcome outcome = passes(30, "",
                                    ON_PSM2 " -n 3 fabric_check forever & job=$!\n"
                                            "until [ -e running ]; do sleep 0.05; done\n"
                                            "kill -9 $job; ls /dev/shm");
    CHECK_STR(outcome.out, "");
}

TEST(psm2, is_not_loaded_where_there_is_no_adapter)
{
    NEED(geteuid() == 0, "root, for test-cluster");
    struct outcome outcome = run_ok(30, "$TEST_SOURCE/test/test-cluster " ON_TWO_NODES
                                        " env LD_DEBUG=files LD_DEBUG_OUTPUT=loaded"
                                        " fabric_check pairs 1000; cat loaded.*");
    CHECK_CONTAINS(outcome.out, "libmpi");
    CHECK_LACKS(outcome.out, "libpsm2");
    CHECK_LACKS(outcome.err, "psm2");
    outcome = run(30, "$TEST_SOURCE/test/test-cluster " ON_PSM2 " -n 2 fabric_check pairs");
    CHECK(outcome.status != 0);
    CHECK_EQ(count_of(outcome.err, "the psm2 path was asked for, but cannot work"), 1);
}

TEST(psm2_hfi, is_chosen_by_itself_and_uses_every_adapter)
{
    struct outcome outcome = passes(30, "--adapters 2 --nodes 2",
                                    ON_TWO_NODES " -n 4 -ppn 2 --report fabric_check pairs");
    CHECK(bytes_carried(outcome.err, "psm2") > 8 * 3000000LL);
    CHECK_EQ(bytes_carried(outcome.err, "tcp"), 0);
    CHECK_CONTAINS(outcome.err, "hfi1_0:1+hfi1_1:1");
    const char *log = run_ok(5, "cat hfi.log").out;
    CHECK_EQ(count_of(log, " devices=self,hfi unit=unset multirail=1 map=unset local="), 4);
    CHECK_EQ(count_of(log, "local=0/2"), 2);
    CHECK_EQ(count_of(log, "local=1/2"), 2);
}

TEST(psm2_hfi, each_job_has_one_key_of_its_own)
{
    passes(60, "--adapters 1 --nodes 2 --slurm",
           ON_TWO_NODES " fabric_check pairs 8\n"
                        "srun -N 2 --mpi=pmix fabric_check pairs 8\n"
                        "srun -N 2 --mpi=pmi2 fabric_check pairs 8");
    CHECK_STR(run_ok(5, "cut -d' ' -f1 hfi.log | sort | uniq -c | awk '{print $1}'").out,
              "2\n2\n2\n");
}

TEST(psm2_hfi, passes_over_ports_that_are_down_or_left_out)
{
    struct outcome outcome = passes(30, "--adapters 3 --nodes 2",
                                    "echo '1: DOWN' >/run/hfi1_0/ports/1/state\n" //
                                    ON_TWO_NODES " fabric_check pairs 8\n"        //
                                    ON_TWO_NODES " --rails ^hfi1_1 fabric_check pairs 8\n"
                                    "cat hfi.log; weft-info");
    CHECK_EQ(count_of(outcome.out, "unit=unset multirail=1 map=1:1,2:1"), 2);
    CHECK_EQ(count_of(outcome.out, "unit=2 multirail=unset"), 2);
    CHECK_CONTAINS(outcome.out, "the port is down");
    CHECK_STR(outcome.err, "");
}

TEST(psm2_hfi, a_node_without_an_adapter_is_reached_by_tcp)
{
    struct outcome outcome = passes(30, "--adapters 1 --nodes 3",
                                    "ssh node3 mount -t tmpfs none /run/hfi1_0\n"
                                    "mpirun --host node1,node2,node3 --report fabric_check pairs");
    CHECK(bytes_carried(outcome.err, "psm2") > 2 * 3000000LL);
    CHECK(bytes_carried(outcome.err, "tcp") > 4 * 3000000LL);
    CHECK_EQ(count_of(outcome.err, "hfi1_0:1: the port is down"), 1);
}

TEST(psm2_hfi, leaves_signals_and_binding_alone)
{
    passes(30, "--adapters 1",
           "HFI_BACKTRACE=1 " ON_PSM2 " --bind-to none -n 2 fabric_check untouched");
}

TEST(psm2_hfi, conformance_beside_shared_memory)
{
    passes(120, "--adapters 1 --nodes 2",
           ON_TWO_NODES " -n 3 -ppn 2 $TEST_BIN/conformance --light 'p2p*'");
}

TEST(psm2_hfi, says_when_contexts_are_used_up)
{
    struct outcome outcome = fails("--adapters 1", "echo 0 >/run/hfi1_0/nfreectxts\n" ON_PSM2
                                                   " -n 3 fabric_check pairs");
    CHECK_EQ(count_of(outcome.err, "all 16 hardware contexts of hfi1_0 are in use"), 1);
    CHECK_CONTAINS(outcome.err, "PSM2_RANKS_PER_CONTEXT");
}

TEST(psm2_hfi, says_when_the_port_is_not_active)
{
    struct outcome outcome =
        fails("--adapters 1",
              "echo '2: INIT' >/run/hfi1_0/ports/1/state\n" ON_PSM2 " -n 2 fabric_check pairs");
    CHECK_EQ(count_of(outcome.err, "check that the fabric manager runs"), 1);
}

/* Without cross-process reads, of which the library would complain when the first rank dies. */
TEST(psm2_hfi, says_when_the_fabric_fails)
{
    struct outcome outcome = fails("--adapters 1 --nodes 2",
                                   "WEFT_TEST_HFI=unreachable " ON_TWO_NODES " fabric_check pairs");
    CHECK_EQ(count_of(outcome.err, "cannot reach rank"), 1);
    outcome =
        fails("--adapters 1 --nodes 2",
              "PSM2_KASSIST_MODE=none WEFT_TEST_HFI=down " ON_TWO_NODES " fabric_check forever");
    CHECK_EQ(count_of(outcome.err, "Omni-Path has failed: Network down"), 1);
}

TEST(psm2_hfi, leaves_no_file_when_killed_during_start_up)
{
    struct outcome outcome =
        passes(30, "--adapters 1",
               "touch /dev/shm/psm2_shm.in_use; exec 3</dev/shm/psm2_shm.in_use\n"
               "WEFT_TEST_HFI=stuck " ON_PSM2 " -n 2 fabric_check pairs 3<&- & job=$!\n"
               "until [ $(ls /dev/shm | wc -l) = 3 ]; do sleep 0.05; done\n"
               "kill -9 $(pgrep -o -x fabric_check)\n"
               "! wait $job; ls /dev/shm");
    CHECK_STR(outcome.out, "psm2_shm.in_use\n");
}
