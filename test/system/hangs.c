/* Deadlocks are reported, and jobs that can go on are left alone. Each takes seconds of waiting and
 * no work, so the cases of a test run side by side. */
#include "test/system/launch.h"

#include <stdlib.h>

#define SIDE_BY_SIDE "try() { name=$1; shift; { \"$@\"; echo \"status $?\"; } &>$name & }\n"

static const char *file(const char *name)
{
    return run_ok(20, "cat %s", name).out;
}

static void check_deadlock(const char *name, const char *first, const char *second)
{
    const char *report = file(name);
    CHECK_CONTAINS(report, "mpirun: deadlock");
    CHECK_CONTAINS(report, "status 1\n");
    CHECK_CONTAINS(report, first);
    CHECK_CONTAINS(report, second);
}

TEST(hangs, deadlocks_are_explained)
{
    run_on_cluster(30, "--nodes 2",
                   SIDE_BY_SIDE "for mode in ring sends tag communicator barrier; do\n"
                                "  try $mode mpirun -n 4 stuck $mode; done\n"
                                "try alone mpirun -n 1 stuck ring\n"
                                "try tcp mpirun -n 2 --transports tcp stuck tag\n"
                                "try across mpirun -H node1:2,node2:2 stuck sends; wait");
    long line = atol(run_ok(20, "grep -n 'the receive' $TEST_SOURCE/test/programs/stuck.c").out);
    check_deadlock(
        "ring",
        "ranks 0-3 on node1: waiting in MPI_Recv, for a message from rank (own + 1) mod 4 "
        "with tag 7 on MPI_COMM_WORLD\n",
        test_format("at stuck.c:%ld, in receive\n", line));
    check_deadlock("sends", "in MPI_Ssend", "to send to rank (own + 1) mod 4 with tag 3 on solver");
    check_deadlock("tag",
                   "Rank 0 has an unreceived message from rank 1 with tag 8 on MPI_COMM_WORLD",
                   "ranks 1-3 on node1: waiting in MPI_Finalize");
    check_deadlock("communicator", "from rank 1 with tag 7 on MPI_COMM_WORLD",
                   "with tag 7 on solver");
    check_deadlock("barrier", "from any rank with any tag",
                   "ranks 1-3 on node1: waiting in MPI_Barrier");
    check_deadlock("alone", "rank 0 on node1", "from rank 0 with tag 7");
    check_deadlock("tcp", "from rank 1 with tag 7", "with tag 8");
    check_deadlock("across", "ranks 0-3 on node1 and other hosts", "in MPI_Ssend");
}

TEST(hangs, jobs_that_can_go_on_are_not_accused)
{
    struct outcome result = run_on_cluster(
        60, "--nodes 2",
        SIDE_BY_SIDE
        "for mode in sleeps polls thread turns; do try $mode mpirun -n 2 stuck $mode; done\n"
        /* All are blocked, and one is then stopped, as by a debugger. */
        "mpirun -n 2 sh -c 'echo $$ >pid.$PMI_RANK; exec stuck ring' &>stopped & job=$!\n"
        "await test -s pid.1; sleep 0.5; kill -STOP $(<pid.1)\n"
        /* All are blocked, with a message on its way over a slow link. */
        "for link in eth0 eth1; do tc qdisc add dev $link root tbf rate 200kbit burst 4k latency "
        "9s; done\n"
        "try slow mpirun -H node1,node2 --rails eth1 stuck long\n"
        "await eval '[ $(cat sleeps polls thread turns slow | grep -c ^status) = 5 ]'\n"
        "kill $job; wait; cat sleeps polls thread turns slow stopped");
    CHECK_STR(result.out, "status 0\nstatus 0\nstatus 0\nstatus 0\nstatus 0\n"
                          "mpirun: the job was ended by signal 15 (Terminated).\n");
}

TEST(hangs, timeout_and_sigquit_say_where_ranks_are)
{
    run_on_cluster(30, "--nodes 2",
                   SIDE_BY_SIDE "try timeout mpirun --timeout 2 -H node1,node2 stuck sleeps\n"
                                "start mpirun -n 3 launched sleep 2>quit; kill -QUIT $job\n"
                                "await grep -q ranks.0 quit; kill $job; finish >>quit; wait");
    const char *report = file("timeout");
    CHECK_CONTAINS(report, "rank 0 on node1: not in MPI");
    CHECK_CONTAINS(report, "rank 1 on node2: waiting in MPI_Recv, for a message from rank 0");
    CHECK_CONTAINS(report, "status 124");
    CHECK_CONTAINS(file("quit"), "ranks 0-2 on node1: not in MPI");
    CHECK_CONTAINS(file("quit"), "status 143");
}

FULL_TEST(hangs, deadlocks_are_found_on_fabrics)
{
    NEED(geteuid() == 0, "root, for test-cluster");
    run_ok(
        60, SIDE_BY_SIDE
        "job='-H node1,node2 stuck tag'\n"
        "try psm2 $TEST_SOURCE/test/psm2-bed --adapters 1 --nodes 2 mpirun --transports psm2 $job\n"
        "for path in verbs rdmacm; do\n"
        "  try $path $TEST_SOURCE/test/verbs-bed 2 '* mlx5_0 wire=1' mpirun --transports $path "
        "$job; wait\n"
        "done");
    check_deadlock("psm2", "from rank 1 with tag 7", "with tag 8");
    check_deadlock("verbs", "from rank 1 with tag 7", "with tag 8");
    check_deadlock("rdmacm", "from rank 1 with tag 7", "with tag 8");
}
