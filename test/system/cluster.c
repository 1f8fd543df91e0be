/* Launching across hosts, on real sshd and Slurm. */
#include "test/system/launch.h"

#include <stdio.h>

#define ON_NODES(count, script) run_on_cluster(90, "--nodes " #count, script)
#define ON_SLURM(script) run_on_cluster(120, "--nodes 2 --slurm", script)
#define NO_AGENT_LEFT "! ps -eo stat=,comm= | grep -E '^[^Z]* (mpirun|weft-janitor|launched|ssh)$'"

TEST(cluster, ssh_carries_everything_intact)
{
    struct outcome result = ON_NODES(
        3, "echo 'Authorized use only' >/run/cluster/home/.bashrc; "
           "sed -i 's/.*/echo &; echo noise >\\&2; printf more; PATH=\\/bin/' "
           "/run/cluster/home/.bashrc\n"
           "printf '\\xef\\xbb\\xbfnode2:2 # two\\r\\n\\r\\nroot@NODE3\\r\\nnode1\\r\\n' >hosts\n"
           "mpirun -f hosts launched | sort\n"
           "mkdir \"it's here\"; cd \"it's here\"; cp -a $TEST_PREFIX/{bin,lib} .\n"
           "V='a \"b\" $c' DISPLAY=:1 HOSTNAME=node1 bin/mpirun -H node2 "
           "sh -c 'printf \"<%s>\" \"$@\" \"$V\" \"$DISPLAY$HOSTNAME\" \"${PWD##*/}\"' sh "
           "'x y' '' '`id`;' && " NO_AGENT_LEFT);
    CHECK_STR(result.out, "0/4 node2 0\n1/4 node2 0\n2/4 node3 0\n3/4 node1 0\n"
                          "<x y><><`id`;><a \"b\" $c><><it's here>");
    CHECK_STR(result.err, "");
    CHECK_EQ(result.status, 0);
}

TEST(cluster, streams_cross_hosts)
{
    struct outcome result = ON_NODES(
        3, "head -c 10485760 /dev/urandom >in\n"
           "mpirun -H node2,node3 sh -c 'sleep 0.1; cat' <in | cmp - in && echo same\n"
           "mpirun -H node1,node2:2,node3 sh -c 'seq -f \"$PMI_RANK %g end\" 50000' | "
           "awk '$2 != ++seen[$1] || NF != 3 { exit 1 } END { print NR }'\n"
           ": >out; { await grep -q Name: out; echo Ada; } | mpirun -H node2 launched prompt >out\n"
           "cat out");
    CHECK_STR(result.out, "same\n200000\nName: hello Ada\n");
}

TEST(cluster, signals_cross_hosts)
{
    struct outcome result = ON_NODES(
        2, "set -m; start mpirun -H node1,node2 launched signals; kill -INT -$job; finish\n"
           "start mpirun -H node1,node2 launched signals; kill -USR1 $job; finish\n"
           "start mpirun -H node1,node2:2 launched sleep; kill -TERM $job; finish; none_left "
           "&& " NO_AGENT_LEFT " && echo clean\n"
           "start mpirun -H node1,node2:2 sh -c 'launched sleep; :'; kill -KILL $job; finish\n"
           "await none_left; await eval \"" NO_AGENT_LEFT " >/dev/null\"");
    CHECK_STR(result.out, "1 0 0 0\n1 0 0 0\nstatus 130\n0 0 1 0\n0 0 1 0\nstatus 0\n"
                          "status 143\nclean\nstatus 137\n");
}

static void check_failure(const char *script, int status, const char *host, const char *cause)
{
    struct outcome result =
        run_on_cluster(90, "--nodes 3",
                       test_format("%s\nstatus=$?; await eval \"%s >/dev/null\"; exit $status",
                                   script, NO_AGENT_LEFT));
    CHECK_EQ(result.status, status);
    CHECK_EQ(count_of(test_format("\n%s", result.err), "\nmpirun: ") +
                 count_of(result.err, "weft: "),
             1);
    CHECK_CONTAINS(result.err, host);
    CHECK_CONTAINS(result.err, cause);
}

TEST(cluster, hosts_that_cannot_start_are_named)
{
    check_failure("mpirun -H node1,node2,nowhere launched", 1, "on host nowhere", "resolve");
    check_failure("mpirun -H node2,stranger@node3 launched", 1, "host stranger@node3", "denied");
    check_failure("mkdir /dev/shm/bin; cp $(which mpirun) /dev/shm/bin; "
                  "/dev/shm/bin/mpirun -H node1,node2 launched",
                  1, "/dev/shm/bin/mpirun on host node2", "No such file");
    check_failure("cp $(which launched) /dev/shm; mpirun -H node1,node2 /dev/shm/launched", 127,
                  "rank 1 on node2", "No such file");
    check_failure("mpirun --ssh 'missing -v' -H node2 launched", 1, "host node2",
                  "cannot run missing");
}

TEST(cluster, ranks_and_agents_that_die_are_named)
{
    check_failure("mpirun -H node1,node2,node3 launched end 2 exit 6", 6, "rank 2 on node3",
                  "status 6");
    check_failure("mpirun -H node1,node2,node3 launched end 1 abort 7", 7, "rank 1 on node2",
                  "MPI_Abort");
    check_failure("start mpirun -H node1,node2,node3 launched sleep; "
                  "kill -9 $(ps -o ppid= -p $(<pid.2)); wait $job",
                  1, "lost host node3", "agent died");
}

TEST(cluster, a_silent_host_is_given_up_and_gives_up)
{
    check_failure("WEFT_HOST_TIMEOUT=2 start mpirun -H node1,node2,node3 launched sleep; "
                  "ip -n switch link set node3-0 nomaster; wait $job",
                  1, "lost host node3", "silent for 2 seconds");
}

FULL_TEST(cluster, silence_is_bounded_by_default)
{
    check_failure("ip -n switch link set node3-0 nomaster; "
                  "ip neigh replace 10.1.0.3 lladdr 02:00:00:00:00:01 dev eth0; "
                  "mpirun -H node1,node2,node3 launched",
                  1, "on host node3", "silent for 30 seconds");
}

/* The hosts are names for this one, and the stand-in for ssh notes who called it. */
TEST(cluster, agents_start_agents)
{
    write_file("remote", "echo \"${CALLER-root} $1\" >>$LOG; CALLER=$1 exec sh -c \"$2\"");
    struct outcome result =
        run_ok(90, "export LOG=$PWD/log; echo in | mpirun --ssh \"sh $PWD/remote\" -H 'h[1-40]' "
                   "-n 40 -wdir . sh -c 'cat; echo $CALLER' | sort -u | wc -l; grep -vc ^root log; "
                   "mpirun --ssh \"sh $PWD/remote\" -H 'h[1-34]' launched | wc -l");
    CHECK_STR(result.out, "41\n8\n34\n");
    result = run(90, "LOG=log mpirun --ssh 'sh remote' -H 'h[1-34]' launched end 33 exit 9");
    CHECK_EQ(result.status, 9);
    CHECK_CONTAINS(result.err, "rank 33 on h34");
}

/* Each launcher must give all ranks one key, and each job another. */
static void check_job_facts(const char *out, int jobs)
{
    CHECK_EQ(count_of(out, "      4 "), jobs);
    CHECK_EQ(count_of(out, " 0@node1 0@node1 1@node2 1@node2\n"), jobs);
    char keys[8][33];
    for (int i = 0; i < jobs; i++, out = strchr(out, '\n') + 1) {
        CHECK(sscanf(out, " 4 %32[0-9a-f]", keys[i]) == 1 && strlen(keys[i]) == 32);
        CHECK(strncmp(keys[i], "00000000", 8) != 0);
        for (int other = 0; other < i; other++)
            CHECK(strncmp(keys[i], keys[other], 16) != 0 &&
                  strcmp(keys[i] + 16, keys[other] + 16) != 0);
    }
}

TEST(cluster, slurm_launches)
{
    write_file("job",
               "for how in 'srun --mpi=pmix' 'srun --mpi=pmi2' mpirun; do\n"
               "  $how job-facts | uniq -c; $how launched | sort | paste -sd, >>hello\n"
               "done; uniq hello >&2\n"
               "{ srun launched; echo status $?; srun -N1 -n1 -w node1 launched; } >plain 2>&1");
    struct outcome result = ON_SLURM("salloc -Q -N2 --ntasks-per-node=2 sh job");
    check_job_facts(result.out, 3);
    CHECK_STR(result.err, "0/4 node1 0,1/4 node1 0,2/4 node2 0,3/4 node2 0\n");
    const char *plain = run_ok(20, "cat plain").out;
    CHECK_CONTAINS(plain, "Add --mpi=pmix or --mpi=pmi2");
    CHECK_CONTAINS(plain, "status 1\n");
    CHECK_EQ(count_of(plain, "0/1 node"), 1);
}

TEST(cluster, agents_go_through_srun_in_an_allocation)
{
    struct outcome result =
        ON_SLURM("head -c 1000000 /dev/urandom >in; echo 'Port 1' >>/etc/ssh/ssh_config\n"
                 "salloc -Q -N2 mpirun -H node2 cat <in | cmp - in && echo same\n"
                 "sbatch -Q -N2 -n3 -o out --wrap 'mpirun launched end 2 exit 6; echo status $?'\n"
                 "await grep -qs ^status out; grep 'rank\\|status' out\n"
                 "start salloc -Q -N2 sh -c 'mpirun launched sleep & echo $! >root; sleep 100'\n"
                 "await test -s root; kill -9 $(<root); await none_left; await eval '[ -z "
                 "\"$(squeue -hs -o %i)\" ]'");
    CHECK_STR(result.out, "same\nmpirun: rank 2 on node2 exited with status 6 without calling "
                          "MPI_Finalize.\nstatus 6\n");
}

TEST(cluster, a_death_ends_the_job_under_srun)
{
    struct outcome result =
        ON_SLURM("for mpi in pmix pmi2; do\n"
                 "  srun -N2 -n2 --mpi=$mpi launched end 1 raise 9 >/dev/null && echo survived &\n"
                 "  srun -N2 -n3 --mpi=$mpi launched end 1 exit 0 >/dev/null && echo survived &\n"
                 "  srun -N2 -n2 --mpi=$mpi launched end 1 abort 7 >/dev/null && echo survived &\n"
                 "done; wait");
    CHECK_STR(result.out, "");
    CHECK(count_of(result.err, "rank 1 on node2 has ended without calling MPI_Finalize") >= 2);
    CHECK(count_of(result.err, "rank 1 on node1 has ended without calling MPI_Finalize") == 2);
    CHECK_EQ(count_of(result.err, "in MPI_Abort"), 2);
}

TEST(cluster, a_death_before_init_ends_the_job_under_srun)
{
    write_file("rank", "[ $SLURM_PROCID = 1 ] || exec launched");
    struct outcome result =
        ON_SLURM("for mpi in pmix pmi2; do\n"
                 "  WEFT_HOST_TIMEOUT=1 srun -N2 -n2 --mpi=$mpi sh rank && echo survived &\n"
                 "done; wait");
    CHECK_STR(result.out, "");
    CHECK_EQ(count_of(result.err, "some rank has not come to MPI_Init in 2 seconds"), 2);
    CHECK(result.seconds < 25);
}

TEST(cluster, a_dry_run_shows_rails)
{
    struct outcome result =
        ON_NODES(2, "for rails in '' ^eth0 eth7; do mpirun --dry-run --bind-to none "
                    "-x WEFT_RAILS=$rails -H node1,node2 true; done | sort -u");
    CHECK_STR(result.out, "rank 0 on node1, no rails, unbound: true\n"
                          "rank 0 on node1, tcp rails eth0 eth1, unbound: true\n"
                          "rank 0 on node1, tcp rails eth1, unbound: true\n"
                          "rank 1 on node2: true\n");
}

TEST(cluster, other_mpis_launchers)
{
    struct outcome peers = run(600, "$TEST_SOURCE/test/peers mpich openmpi");
    NEED(peers.status == 0, "MPICH and Open MPI, from test/peers");
    struct outcome result = run_on_cluster(
        120, "--nodes 2",
        test_format("{ read mpich; read openmpi; } <<<'%s'\n"
                    "for how in \"$mpich/bin/mpiexec\" "
                    "\"$openmpi/bin/prterun --allow-run-as-root --bind-to none\"; do\n"
                    "  how+=' --host node1:2,node2:2 -n 4'\n"
                    "  $how $(which job-facts) | uniq -c\n"
                    "  $how $(which launched) | grep -c /4 >&2\n"
                    "  $how $(which launched) end 3 raise 9 &>/dev/null && echo survived\n"
                    "done",
                    peers.out));
    check_job_facts(result.out, 2);
    CHECK_LACKS(result.out, "survived");
    CHECK_STR(result.err, "4\n4\n");
}

/* Rank 0 of a tree talks to a few more peers in a larger job, and that is all that may grow. */
static void check_growth(int nodes)
{
    struct outcome result = run_on_cluster(
        600, test_format("--nodes %d", nodes),
        test_format("mpirun -H 'node[1-4]' -ppn 8 -n 26 launched footprint && "
                    "mpirun -H 'node[1-%d]' -ppn 8 launched footprint && " NO_AGENT_LEFT,
                    nodes));
    long descriptors[2], memory[2];
    CHECK_EQ(result.status, 0);
    CHECK_EQ(
        sscanf(result.out, "%ld %ld %ld %ld", descriptors, memory, descriptors + 1, memory + 1), 4);
    printf("26 ranks: %ld descriptors, %ld KiB; %d ranks: %ld, %ld KiB\n", descriptors[0],
           memory[0], 8 * nodes, descriptors[1], memory[1]);
    CHECK(descriptors[1] < descriptors[0] + 32);
    CHECK(memory[1] < memory[0] * 2);
}

TEST(cluster, sixty_four_ranks_on_eight_nodes)
{
    check_growth(8);
}

FULL_TEST(cluster, two_hundred_and_fifty_six_ranks_on_thirty_two_nodes)
{
    check_growth(32);
}
