/* mpirun on one host. */
#include "test/system/launch.h"

#include <stdlib.h>

/* Without ASan's own handler, which would count as the program's. */
#define PLAIN_CRASH "ulimit -c 0; ASAN_OPTIONS=handle_segv=0 UBSAN_OPTIONS=handle_segv=0 "

TEST(mpirun, starts_ranks_and_programs)
{
    CHECK_STR(run_ok(20, "launched | cut -d' ' -f1").out, "0/1\n");
    CHECK_STR(run_ok(20, "mpiexec -np 2 launched : -n 1 launched | sort | cut -d' ' -f1,3").out,
              "0/3 0\n1/3 0\n2/3 1\n");
    CHECK_STR(run_ok(20, "mpirun -n 2 sh -c 'launched && launched' | grep -c /2").out, "4\n");
    CHECK_STR(run_ok(20, "mpirun -n 2 launched child | cut -d' ' -f1").out, "0/1\n0/1\n");
    CHECK_STR(run_ok(20, "mpirun -n 2 sh -c 'exec 3<&0 4<&0 5<&0 6<&0 7<&0 8<&0 9<&0; launched' "
                         "<&- | wc -l")
                  .out,
              "2\n");
    CHECK_STR(run_ok(20, "cp $(which launched) here; mpirun -n 1 -wdir / here | wc -l").out, "1\n");
}

TEST(mpirun, passes_arguments_variables_and_directory)
{
    CHECK_STR(run_ok(20, "mpirun -n 1 printf '<%%s>' 'a b' '' '$x' \"it's\" -n").out,
              "<a b><><$x><it's><-n>");
    CHECK_STR(run_ok(20, "mkdir sub; C=3 mpirun -l -x A='1 =' -genv B 2 -x C -env D 4 -n 1 "
                         "sh -c 'echo $A$B$C$D' : -genv E=5 -wdir sub -n 1 "
                         "sh -c 'echo $A$D$E ${PWD##*/}' | sort")
                  .out,
              "[0] 1 =234\n[1] 1 =5 sub\n");
}

TEST(mpirun, accepts_other_launchers_flags)
{
    CHECK_STR(run_ok(20, "mpirun --allow-run-as-root --oversubscribe --mca btl self,vader "
                         "--map-by ppr:2:node:PE=1 -bind-to=none -genvall -launcher fork echo x")
                  .out,
              "x\nx\n");
    CHECK_CONTAINS(run_ok(20, "mpirun --help").out, "--bind-to");
}

TEST(mpirun, explains_bad_command_lines)
{
    static const struct {
        const char *arguments, *message;
        int status;
    } cases[] = {
        {"", "no program to run", 2},
        {"-n 2 true :", "no program to run", 2},
        {"-n", "-n lacks a value", 2},
        {"-n 0 true", "-n: '0' is not a number from 1", 2},
        {"-n 2x true", "'2x' is not a number", 2},
        {"-n 1000000 true : -n 1000000 true", "at most 1048576 ranks", 2},
        {"--hostfle h true", "Did you mean --hostfile?", 2},
        {"--zzzzzz true", "'mpirun --help' lists them", 2},
        {"--bind-to cpu true", "'cpu' is not share, none", 2},
        {"-f missing true", "cannot read the host file missing: No such file", 2},
        {"-f /dev/zero true", "File too large", 2},
        {"-H '-oProxyCommand' true", "is not a host name", 2},
        {"-n 3 missing", "cannot run missing as rank", 127},
        {"-n 3 /etc/passwd", "Permission denied", 126},
        {"-n 3 -wdir /missing true", "cannot enter /missing", 1},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct outcome result = run(20, "mpirun %s", cases[i].arguments);
        CHECK_EQ(result.status, cases[i].status);
        CHECK_CONTAINS(result.err, cases[i].message);
        CHECK_EQ(count_of(result.err, "mpirun: "), 1);
    }
    CHECK_CONTAINS(run(20, "ulimit -n 40; mpirun -n 20 launched").err, "Raise 'ulimit -n'");
}

TEST(mpirun, checks_settings)
{
    struct outcome result = run_ok(20, "WEFT_TRANSPORT=tcp mpirun -n 3 launched");
    CHECK_EQ(count_of(result.err, "WEFT_TRANSPORT is not a setting. Did you mean WEFT_TRANSPORTS?"),
             1);
    result = run(20, "mpirun -n 3 -x WEFT_REPORT=maybe launched");
    CHECK(result.status != 0);
    CHECK_EQ(count_of(result.err, "WEFT_REPORT is 'maybe'"), 1);
}

static const char *places(const char *options)
{
    return run_ok(20,
                  "HWLOC_SYNTHETIC='package:2 numa:2 core:2 pu:2' mpirun --dry-run %s true | "
                  "sed 's/.*, //; s/cpus //; s/: true//' | paste -sd' '",
                  options)
        .out;
}

TEST(mpirun, splits_cpus_along_boundaries)
{
    CHECK_STR(places("-n 1"), "unbound\n");
    CHECK_STR(places("-n 2"), "0-7 8-15\n");
    CHECK_STR(places("-n 3"), "0-3 4-7 8-15\n");
    CHECK_STR(places("-n 4"), "0-3 4-7 8-11 12-15\n");
    CHECK_STR(places(""), "0-1 2-3 4-5 6-7 8-9 10-11 12-13 14-15\n");
    CHECK_EQ(count_of(places("-n 9"), "unbound"), 9);
    CHECK_STR(places("-n 2 --bind-to none"), "unbound unbound\n");
    CHECK_STR(places("-n 2 --bind-to core"), "0-1 8-9\n");
    CHECK_STR(places("-n 2 --bind-to numa"), "0-3 8-11\n");
    CHECK_STR(places("-n 4 --bind-to socket"), "0-7 0-7 8-15 8-15\n");
    CHECK_STR(places("-n 3 --map-by core"), "0-1 2-3 4-5\n");
    CHECK_STR(places("-n 4 --map-by socket"), "0-3 8-11 4-7 12-15\n");
    CHECK_STR(places("-n 16 --bind-to hwthread"), "0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15\n");
}

TEST(mpirun, binds_as_it_says_and_the_library_keeps_that)
{
    const char *said = run_ok(20, "mpirun --dry-run -n 2 true | grep -o 'cpus [^:]*' || :").out;
    if (*said == '\0')
        SKIP("needs two cores");
    CHECK_STR(run_ok(20, "mpirun -n 2 launched sleep & until [ -e ready ]; do sleep 0.01; done; "
                         "for p in $(cat pid.*); do sed -n 's/^Cpus_allowed_list:./cpus /p' "
                         "/proc/$p/status; done; kill $!; wait")
                  .out,
              said);
}

static const char *hosts_of_ranks(const char *command)
{
    return run_ok(20, "%s --dry-run true | sed 's/.* on //; s/[:,].*//' | paste -sd' '", command)
        .out;
}

TEST(mpirun, places_ranks_on_hosts)
{
    write_file("hosts", "w.1.example slots=2\r\nw.2.example:2\r\n");
    write_file("pbs", "a\na\nb\n");
    CHECK_STR(hosts_of_ranks("mpirun -f hosts"),
              "w.1.example w.1.example w.2.example w.2.example\n");
    CHECK_STR(hosts_of_ranks("mpirun -H a:2,b -n 5"), "a a b a a\n");
    CHECK_STR(hosts_of_ranks("mpirun -H a:3,b:1,c:2 --map-by node"), "a b c a c a\n");
    CHECK_STR(hosts_of_ranks("mpirun -hosts a,b -ppn 2"), "a a b b\n");
    CHECK_STR(hosts_of_ranks("mpirun -H a -n 1 true : -H b,c"), "a b c\n");
    CHECK_STR(hosts_of_ranks("PBS_NODEFILE=pbs mpirun"), "a a b\n");
    CHECK_STR(hosts_of_ranks("LSB_MCPU_HOSTS='a 1 b 2 ' mpirun"), "a b b\n");
    CHECK_STR(hosts_of_ranks("SLURM_JOB_NODELIST='n[08-09,11],m' "
                             "SLURM_TASKS_PER_NODE='2,1(x3)' mpirun"),
              "n08 n08 n09 n11 m\n");
}

TEST(mpirun, keeps_lines_whole_and_in_order)
{
    /* awk fills its buffer, so the pipe gets lines in pieces. */
    write_file("write.awk", "BEGIN { for (i = 0; i < 20000; i++) print ENVIRON[\"PMI_RANK\"], i, "
                            "\"some more words to fill the line\" }");
    write_file("check.awk", "$1 != \"[\" $2 \"]\" || $3 != seen[$2]++ || NF != 10 { exit 1 } "
                            "END { print NR }");
    CHECK_STR(run_ok(60, "mpirun -l -n 4 awk -f write.awk | awk -f check.awk").out, "80000\n");
    CHECK_STR(run_ok(20, "mpirun -n 3 sh -c 'printf a; sleep 0.2; echo b' 2>&1").out,
              "ab\nab\nab\n");
    CHECK_STR(run_ok(60, "mpirun -n 3 sh -c 'head -c 3000000 /dev/zero | tr \\\\0 $PMI_RANK; echo' "
                         "| tr -s 012 | sort")
                  .out,
              "0\n1\n2\n");
    CHECK_STR(run_ok(20, "mpirun -n 2 printf x").out, "x\nx");
    struct outcome apart = run_ok(20, "mpirun -n 1 sh -c 'echo out; echo err >&2'");
    CHECK_STR(apart.out, "out\n");
    CHECK_STR(apart.err, "err\n");
}

TEST(mpirun, shows_a_prompt)
{
    CHECK_STR(run_script(20, ": >out; { await grep -q Name: out; echo Ada; } | "
                             "mpirun -n 1 launched prompt >out; cat out")
                  .out,
              "Name: hello Ada\n");
}

TEST(mpirun, reads_a_terminal)
{
    CHECK_CONTAINS(
        run_script(20, ": >out; { await grep -q Name: out; echo Ada; await grep -q hello out; } | "
                       "script -qec 'mpirun -n 1 launched prompt' /dev/null >out; cat out")
            .out,
        "hello Ada");
}

TEST(mpirun, gives_input_to_rank_zero_alone)
{
    run_ok(60, "head -c 10485760 /dev/urandom >in; "
               "mpirun -n 3 sh -c 'sleep 0.1; cat >got.$PMI_RANK' <in && "
               "cmp in got.0 && [ ! -s got.1 ] && [ ! -s got.2 ] && "
               "cat in | mpirun -n 1 cat | cmp - in");
}

TEST(mpirun, copes_with_its_readers)
{
    CHECK_STR(run(20, "mpirun -n 2 yes | head -1; echo ${PIPESTATUS[0]}").out, "y\n141\n");
    struct outcome full = run(20, "mpirun -n 2 echo x >/dev/full");
    CHECK_EQ(full.status, 1);
    CHECK_CONTAINS(full.err, "No space left");
    /* A reader that never reads holds the ranks back, and does not keep signals from mpirun. */
    CHECK_STR(run_script(20,
                         "mkfifo slow; exec 3<>slow; mpirun -n 2 yes >slow & job=$!; sleep 0.3; "
                         "[ $(ps -o rss= -p $job) -lt 60000 ] && echo small; kill $job; finish")
                  .out,
              "small\nstatus 143\n");
}

TEST(mpirun, passes_each_signal_once)
{
    /* To the whole group, as a terminal does. */
    CHECK_STR(run_script(30, "set -m; for s in INT TERM USR1 USR2; do "
                             "start mpirun -n 2 launched signals; kill -$s -$job; finish; done")
                  .out,
              "1 0 0 0\n1 0 0 0\nstatus 130\n0 1 0 0\n0 1 0 0\nstatus 143\n"
              "0 0 1 0\n0 0 1 0\nstatus 0\n0 0 0 1\n0 0 0 1\nstatus 0\n");
}

TEST(mpirun, suspends_and_resumes_its_ranks)
{
    CHECK_STR(run_script(20, "state() { [[ $(ps -o stat= -p $(<pid.1)) == $1* ]]; }\n"
                             "start mpirun -n 2 launched sleep; kill -TSTP $job; await state T; "
                             "await grep -q stopped /proc/$job/status; "
                             "kill -CONT $job; await state S; kill $job; finish")
                  .out,
              "status 143\n");
}

TEST(mpirun, names_the_rank_that_ends_the_job)
{
    static const struct {
        const char *how, *message;
        int status;
    } cases[] = {
        {"exit 3", "exited with status 3 without calling MPI_Finalize", 3},
        {"abort 42", "MPI_Abort", 42},
        {"abort 256", "MPI_Abort", 1},
        {"raise 9", "killed by signal 9", 137},
        {"crash 0", "killed by signal 11", 139},
        {"overflow 0", "in recurse", 139},
        {"handled 0", "exited with status 41", 41},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct outcome result = run(20, PLAIN_CRASH "mpirun -n 3 launched end 1 %s", cases[i].how);
        CHECK_EQ(result.status, cases[i].status);
        CHECK_EQ(count_of(result.err, "rank 1 on "), 1);
        CHECK_CONTAINS(result.err, cases[i].message);
        CHECK_CONTAINS(result.out, "last words\n");
    }
}

TEST(mpirun, shows_where_a_rank_crashed)
{
    long line = atol(run_ok(20, "grep -n 'the crash' $TEST_SOURCE/test/programs/launched.c").out);
    const char *place = test_format("at launched.c:%ld, in write_to_nowhere\n", line);
    CHECK_EQ(count_of(run(20, PLAIN_CRASH "mpirun -n 3 launched end all crash 0").err, place), 1);
    CHECK_CONTAINS(run(20, PLAIN_CRASH "mpirun -n 2 sh -c 'launched end 1 crash 0; true'").err,
                   place);
    struct outcome alone = run(20, PLAIN_CRASH "launched end 0 crash 0");
    CHECK_EQ(alone.status, 139);
    CHECK_CONTAINS(alone.err, "crashed with signal 11");
}

TEST(mpirun, gives_the_status_of_ranks_that_exit_at_once)
{
    long runs = test_scale(10, 200, 200);
    struct outcome result =
        run(120, "for i in $(seq %ld); do mpirun -n 2 launched end all exit 3; echo \"=$?\"; done",
            runs);
    CHECK_EQ(count_of(result.out, "=3\n"), runs);
    CHECK_EQ(count_of(result.err, "mpirun: rank "), runs);
}

TEST(mpirun, gives_grace_when_a_rank_deserts)
{
    struct outcome result = run(20, "mpirun -n 2 launched end 1 exit 0");
    CHECK_EQ(result.status, 1);
    CHECK_CONTAINS(result.out, "still here");
    CHECK_CONTAINS(result.err, "status 0 without calling MPI_Finalize");
}

TEST(mpirun, does_not_wait_for_a_rank_that_never_came)
{
    struct outcome result = run(20, "mpirun -n 1 launched : -n 1 true");
    CHECK_EQ(result.status, 1);
    CHECK_CONTAINS(result.err, "without calling MPI_Init, where rank 0 waits");
}

TEST(mpirun, notices_a_death_under_a_script)
{
    struct outcome result = run(20, "mpirun -n 2 sh -c 'launched end 1 raise 9; sleep 100'");
    CHECK_EQ(result.status, 1);
    CHECK_CONTAINS(result.err, "ended without calling MPI_Finalize");
}

TEST(mpirun, lets_ranks_finish_after_finalize)
{
    struct outcome result = run(20, "mpirun -n 2 launched fail-late");
    CHECK_EQ(result.status, 5);
    CHECK_STR(result.out, "results\n");
}

TEST(mpirun, leaves_no_process)
{
    write_file("rank", "sleep 100 & echo $! >pid.child$PMI_RANK\n"
                       "setsid sleep 100 & echo $! >pid.daemon$PMI_RANK\n"
                       "trap '' TERM; launched sleep; :");
    CHECK_STR(run_script(30, "for s in INT KILL; do start mpirun -n 2 sh rank; kill -$s $job; "
                             "finish; await none_left; done")
                  .out,
              "status 130\nstatus 137\n");
    CHECK_EQ(run_script(30, "mpirun -n 2 sh -c 'setsid sleep 100 >&- 2>&- & "
                            "echo $! >pid.$PMI_RANK; sleep 0.05' && none_left")
                 .status,
             0);
}

TEST(mpirun, kills_ranks_that_ignore_it)
{
    struct outcome result = run_script(
        20, "mpirun -n 1 sh -c 'trap \"\" TERM; echo $$ >pid.0; sleep 100' : "
            "-n 1 sh -c 'until [ -s pid.0 ]; do sleep 0.01; done; exit 4'; echo $?; none_left");
    CHECK_STR(result.out, "4\n");
    CHECK_EQ(result.status, 0);
}

TEST(mpirun, removes_a_librarys_files_even_when_killed)
{
    CHECK_STR(run_script(30, "mkfifo in; exec 3<>in; for s in TERM KILL; do "
                             "mpirun -n 1 job-facts $PWD/segment <in & job=$!; "
                             "await test -e segment; kill -$s $job; finish; "
                             "await test ! -e segment; done")
                  .out,
              "status 143\nstatus 137\n");
}

TEST(mpirun, survives_garbage_from_a_rank)
{
    static const char *const words[] = {"cmd=get ",
                                        "cmd=put ",
                                        "cmd=init ",
                                        "cmd=barrier_in ",
                                        "cmd=finalize ",
                                        "key=",
                                        "value=",
                                        "number=",
                                        "text=",
                                        "cmd=weft_warn ",
                                        "-1 ",
                                        "99999999999 ",
                                        "0a31200a0a ",
                                        "cmd=weft_answer ",
                                        "cmd=weft_crash ",
                                        "=",
                                        "\ncmd=get ",
                                        "\ncmd=put ",
                                        "\ncmd=weft_warn ",
                                        "\ncmd=barrier_in "};
    for (long round = 0; round < test_scale(5, 30, 500); round++) {
        const char *text = "";
        for (int i = 0; i < 60; i++)
            text =
                test_format("%s%s", text, words[test_random_below(sizeof words / sizeof *words)]);
        write_file("garbage", test_format("%s\ncmd=nonsense\n", text));
        struct outcome result = run(20, "mpirun -n 2 bash -c 'cat garbage >&$PMI_FD; sleep 100'");
        CHECK_EQ(result.status, 1);
        CHECK_CONTAINS(result.err, "not a PMI-1 request");
    }
    CHECK_CONTAINS(run(20, "mpirun -n 1 bash -c 'cat /dev/zero >&$PMI_FD'").err, "too long a line");
}

/* A stopped tracer keeps its tracee's end from the parent, as a stuck driver would. */
FULL_TEST(mpirun, does_not_wait_for_ever_for_a_killed_rank)
{
    NEED(geteuid() == 0, "root, to trace a sibling");
    struct outcome result = run_script(
        90, "start mpirun -n 2 launched sleep; strace -qo /dev/null -p $(<pid.1) & tracer=$!\n"
            "await grep -q \"TracerPid:.$tracer\" /proc/$(<pid.1)/status; kill -STOP $tracer\n"
            "kill $job; finish; kill -KILL $tracer");
    CHECK_STR(result.out, "status 143\n");
    CHECK_EQ(count_of(result.err, "outlasts SIGKILL"), 1);
}
