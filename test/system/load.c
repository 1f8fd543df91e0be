/* What jobs cost the machine. Limits are on processor time and memory, not on the clock, so that
 * other work on the machine cannot fail a test. */
#include "test/harness/command.h"

#include <sched.h>
#include <stdlib.h>

/* The largest of the figures that the ranks printed under this label. */
static double figure(struct outcome result, const char *label)
{
    double largest = -1e30;
    CHECK_CONTAINS(result.out, label);
    for (const char *at = result.out; (at = strstr(at, label)) != NULL;) {
        double value = strtod(at += strlen(label), NULL);
        largest = value > largest ? value : largest;
    }
    return largest;
}

#define CHECK_UNDER(result, label, limit)                                                          \
    CHECK_MSG(figure(result, label) < (limit), "%s is not under %g", label, (double)(limit))

static const char *on_two_cpus(void)
{
    cpu_set_t set;
    int cpus[2], found = 0;
    CHECK(sched_getaffinity(0, sizeof set, &set) == 0);
    for (int cpu = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
        if (CPU_ISSET(cpu, &set))
            cpus[found++] = cpu;
    NEED(found == 2, "two processors");
    return test_format("taskset -c %d,%d", cpus[0], cpus[1]);
}

TEST(load, idle_rank_is_small)
{
    CHECK_UNDER(run_ok(60, "mpirun -n 2 workload idle"), "resident_kib", 10e6 / 1024);
}

TEST(load, blocked_rank_sleeps_and_wakes_at_once)
{
    static const char *const paths[] = {"shm", "tcp"};
    for (int i = 0; i < 2; i++) {
        struct outcome result =
            run_ok(60, "mpirun -n 2 --transports %s workload blocked 900", paths[i]);
        CHECK_UNDER(result, "core_share", 0.1);
        CHECK_UNDER(result, "wake_seconds", 0.02);
    }
}

/* Under a second of two cores. */
TEST(load, eight_ranks_on_two_cores)
{
    CHECK_UNDER(run_ok(300, "%s mpirun -n 8 workload allreduces 10000", on_two_cpus()),
                "cpu_seconds", 2);
}

TEST(load, five_ranks_on_two_cores)
{
    CHECK_UNDER(run_ok(300, "%s mpirun -n 5 workload barriers 10000", on_two_cpus()), "cpu_seconds",
                2);
}

/* Each job believes that it has the cores to itself. A rank that spun through its time slice
 * while its partner waited for a core would cost milliseconds a round. */
TEST(load, two_jobs_side_by_side)
{
    const char *job = test_format("%s mpirun -n 2 workload allreduces 50000", on_two_cpus());
    struct outcome result = run_ok(300, "%s & %s && wait $!", job, job);
    CHECK_EQ(count_of(result.out, "cpu_seconds"), 2);
    CHECK_UNDER(result, "cpu_seconds", 2);
}

TEST(load, flood_is_held_back_and_arrives_in_order)
{
    CHECK_UNDER(run_ok(300, "mpirun -n 4 workload flood 2000000"), "growth_kib", 200e6 / 1024);
}

FULL_TEST(load, flood_over_tcp)
{
    CHECK_UNDER(run_ok(600, "mpirun -n 4 --transports tcp workload flood 2000000"), "growth_kib",
                200e6 / 1024);
}

TEST(load, first_send_arrives_while_its_sender_computes)
{
    for (int bytes = 8; bytes <= 1 << 24; bytes *= 8)
        run_ok(60, "mpirun -n 2 workload overlap %d", bytes);
}

static void check_works_or_names(const char *option, const int *limits)
{
    for (; *limits >= 0; limits++) {
        struct outcome result =
            run(60, "ulimit %s %d; mpirun -n 4 workload exchange 400000", option, *limits);
        if (result.status != 0)
            CHECK_CONTAINS(result.err, test_format("ulimit %s", option));
    }
}

TEST(load, low_limits_work_or_are_named)
{
    check_works_or_names("-n", (int[]){6, 8, 10, 12, 16, 20, 24, 32, 64, -1});
    check_works_or_names("-v", (int[]){12000, 16000, 24000, 32000, 64000, 256000, -1});
    check_works_or_names("-l", (int[]){0, 64, -1});
}

TEST(load, children_do_no_harm)
{
    CHECK_STR(run_ok(60, "mpirun -n 2 workload children 4000000").err, "");
    CHECK_STR(run_ok(60, "mpirun -n 2 --transports tcp workload children 4000000").err, "");
}

TEST(load, long_random_run_does_not_grow)
{
    long rounds = test_scale(1000, 10000, 300000);
    CHECK_UNDER(run_ok(900, "mpirun -n 3 workload endure %ld", rounds), "growth_kib", 2048);
    CHECK_UNDER(run_ok(900, "mpirun -n 3 --transports tcp workload endure %ld", rounds / 5),
                "growth_kib", 2048);
}
