/* Jobs on one node, in cramped or guarded surroundings and at the edges of the standard. */
#include "test/harness/command.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#define RUN_QUIETLY(...) CHECK_STR(run_ok(__VA_ARGS__).err, "")

/* Runs a script with empty shared-memory and temporary folders of its own, in /dev/shm. */
static struct outcome run_with_shared_memory_of(const char *size, const char *script)
{
    NEED(geteuid() == 0, "root, to mount a file system");
    write_file("script", script);
    return run(120,
               "unshare --mount --ipc --pid --fork --kill-child --mount-proc bash -ec "
               "'mount -t tmpfs -o size=%s none /dev/shm; export TMPDIR=/dev/shm; . ./script'",
               size);
}

TEST(one_node, tiny_dev_shm)
{
    static const char *const sizes[] = {"64m", "1m", "4k"};
    for (int i = 0; i < 3; i++) {
        struct outcome result =
            run_with_shared_memory_of(sizes[i], "mpirun -n 16 workload all-to-all 300000");
        CHECK_EQ(result.status, 0);
        CHECK_STR(result.err, "");
    }
}

TEST(one_node, ending_in_mid_traffic_leaves_nothing)
{
    static const struct {
        const char *abort_code, *ending;
        int status;
    } cases[] = {{"0", "kill -INT $!", 130}, {"9", ":", 9}, {"0", "kill -KILL $(<busy)", 137}};
    for (int i = 0; i < 3; i++) {
        struct outcome result = run_with_shared_memory_of(
            "64m", test_format("rm -f busy; set -m; mpirun -n 3 workload endless %s &\n"
                               "until [ -s busy ]; do sleep 0.01; done\n"
                               "%s; wait $! || echo status $?\n"
                               "ls -A /dev/shm; tail -n +2 /proc/sysvipc/shm; ! pgrep workload",
                               cases[i].abort_code, cases[i].ending));
        CHECK_STR(result.out, test_format("status %d\n", cases[i].status));
    }
}

TEST(one_node, many_short_jobs_leave_nothing)
{
    struct outcome result = run_with_shared_memory_of(
        "64m",
        test_format("for i in $(seq %ld); do mpirun -n 2 workload all-to-all 64; done\n"
                    "ls -A /dev/shm; tail -n +2 /proc/sysvipc/shm; ! pgrep 'workload|mpirun'",
                    test_scale(10, 100, 1000)));
    CHECK_EQ(result.status, 0);
    CHECK_STR(result.out, "");
    CHECK_STR(result.err, "");
}

TEST(one_node, cross_memory_calls_denied_to_all_ranks)
{
    RUN_QUIETLY(60, "mpirun -n 2 deny-cross-memory both workload exchange 4194304");
    RUN_QUIETLY(120, "mpirun -n 3 deny-cross-memory both $TEST_BIN/conformance --light");
}

TEST(one_node, cross_memory_calls_denied_to_some_ranks)
{
    static const char *const calls[] = {"read", "write", "both"};
    for (int i = 0; i < 3; i++)
        RUN_QUIETLY(60,
                    "W='workload exchange 4194304'; "
                    "mpirun -n 1 deny-cross-memory %s $W : -n %d $W",
                    calls[i], i == 2 ? 2 : 1);
    RUN_QUIETLY(120, "C=\"$TEST_BIN/conformance --light\"; "
                     "mpirun -n 1 $C : -n 1 deny-cross-memory both $C : -n 1 $C");
}

/* The build may lie where only its owner can read, so another user gets a copy. */
TEST(one_node, unprivileged)
{
    RUN_QUIETLY(60,
                "cp -a $TEST_PREFIX/{bin,lib} $TEST_BIN/programs/workload . && chmod -R a+rX . && "
                "LD_LIBRARY_PATH=$PWD/lib %s bin/mpirun -n 3 ./workload exchange 4194304",
                geteuid() == 0 ? "setpriv --reuid 65534 --regid 65534 --clear-groups" : "");
}

TEST(one_node, long_tmpdir)
{
    RUN_QUIETLY(60,
                "export TMPDIR=$PWD/%0200d/%0200d; mkdir -p $TMPDIR; "
                "mpirun -n 2 workload exchange 100000",
                1, 2);
}

TEST(one_node, binds_only_to_allowed_cpus)
{
    cpu_set_t all, allowed;
    const char *list = "";
    CHECK(sched_getaffinity(0, sizeof all, &all) == 0);
    CPU_ZERO(&allowed);
    for (int cpu = CPU_SETSIZE - 1, seen = 0; cpu >= 0; cpu--) {
        if (CPU_ISSET(cpu, &all) && seen++ % 2 == 0) {
            CPU_SET(cpu, &allowed);
            list = test_format("%s,%d", list, cpu);
        }
    }
    for (int ranks = 1; ranks <= 3; ranks++) {
        const char *out =
            run_ok(60, "taskset -c %s mpirun -n %d workload allowed-cpus", list + 1, ranks).out;
        CHECK(count_of(out, "\n") >= ranks);
        for (char *end; *out != '\0'; out = end + 1)
            CHECK(CPU_ISSET(strtol(out, &end, 10), &allowed));
    }
}

TEST(one_node, last_of_a_million_sends_is_received_first)
{
    RUN_QUIETLY(300, "mpirun -n 2 $TEST_BIN/conformance --full '*.last_of_many_*'");
}

TEST(one_node, message_over_two_gibibytes)
{
    RUN_QUIETLY(120, "mpirun -n 2 workload send-once 129");
    RUN_QUIETLY(120, "mpirun -n 2 --transports tcp workload send-once 129");
}

FULL_TEST(one_node, broadcast_over_two_gibibytes)
{
    for (int ranks = 2; ranks <= 3; ranks++)
        RUN_QUIETLY(300, "mpirun -n %d workload broadcast %d", ranks, (1 << 29) + 1);
    RUN_QUIETLY(300, "mpirun -n 3 deny-cross-memory both workload broadcast %d", (1 << 29) + 1);
    RUN_QUIETLY(600, "mpirun -n 3 --transports tcp workload broadcast %d", (1 << 29) + 1);
}

TEST(one_node, unsigned_minimum_and_maximum)
{
    RUN_QUIETLY(60, "mpirun -n 3 workload unsigned-extremes");
}

TEST(one_node, broadcast_between_a_derived_type_and_its_elements)
{
    for (int ranks = 2; ranks <= 5; ranks += 3)
        RUN_QUIETLY(60, "mpirun -n %d workload broadcast-between-types 1000000", ranks);
}

TEST(one_node, library_opened_privately)
{
    CHECK_STR(run_ok(60, "mpirun -n 2 load-library $TEST_PREFIX/lib/libmpi.so.12").out,
              "sum 2\nsum 2\n");
}
