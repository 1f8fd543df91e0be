/* The compiler wrappers, weft-info, and programs that were built for another MPI. */
#include "test/harness/command.h"

#define PROGRAM "$TEST_SOURCE/test/programs/launched.c"

/* A sanitized library needs its runtime to be first in the program. */
#define SANITIZER "$(ldd $TEST_PREFIX/lib/libmpi.so | awk '/san\\.so/ { print $3 }')"

TEST(wrappers, work_from_a_moved_prefix)
{
    write_file("x.cc", "#include <mpi.h>\n#include <iostream>\n"
                       "int main() { MPI_Init(0, 0); std::cout << \"c++\\n\"; MPI_Finalize(); }\n");
    struct outcome result =
        run_ok(120, "cp -a $TEST_PREFIX 'new place'; B=\"$PWD/new place/bin\"; S=" SANITIZER "\n"
                    "\"$B/mpicc\" -Werror -c " PROGRAM " && \"$B/mpicc\" $S launched.o -o c && "
                    "\"$B/mpicxx\" $S x.cc -o cxx && "
                    "eval $(\"$B/mpicc\" -show -mpi-abi $S " PROGRAM " -o abi) && "
                    "\"$B/mpirun\" -n 2 ./c && \"$B/mpirun\" -n 2 ./abi && ./cxx && ldd c abi");
    CHECK_EQ(count_of(result.out, "/2 "), 4);
    CHECK_CONTAINS(result.out, "c++\n");
    CHECK_CONTAINS(result.out, "new place/lib/libmpi.so.12");
    CHECK_CONTAINS(result.out, "new place/lib/libmpi_abi.so.1");
}

TEST(wrappers, answer_build_systems)
{
    const char *prefix = run_ok(20, "realpath $TEST_PREFIX | tr -d '\\n'").out;
    CHECK_STR(run_ok(20, "mpicc --showme:compile").out, test_format("-I%s/include\n", prefix));
    CHECK_STR(run_ok(20, "mpicxx -showme:link").out,
              test_format("-L%s/lib -Wl,-rpath,%s/lib -lmpi\n", prefix, prefix));
    CHECK_STR(run_ok(20, "WEFT_CC='my cc' mpicc -show -c 'a b.c'").out,
              test_format("my cc -I%s/include -c \"a b.c\"\n", prefix));
    run_ok(20, "mpicc --showme:version | grep -E '[0-9]+\\.[0-9]+\\.[0-9]+' && mpicc -v");
    CHECK(run(20, "mpicc --showme:nonsense").status != 0);
    CHECK(run(20, "mpicc -nonsense").status != 0);
}

TEST(wrappers, mpirun_overrides_the_rpath_of_other_mpis)
{
    static const char *const sonames[] = {"libmpi.so.12", "libmpi.so.0", "libmpich.so.12",
                                          "libmpicxx.so.12"};
    write_file(
        "other.c",
        "#include <stdlib.h>\nint MPI_Init() { exit(77); }\nint MPI_Finalize() { return 0; }\n");
    write_file("main.c", "int MPI_Init(), MPI_Finalize();\n"
                         "int main() { return MPI_Init(0L, 0L) + MPI_Finalize(); }\n");
    for (size_t i = 0; i < sizeof sonames / sizeof *sonames; i++) {
        run_ok(60,
               "L=%s; cc -shared -fPIC other.c -Wl,-soname,$L -o $L && "
               "cc " SANITIZER " main.c ./$L -Wl,--disable-new-dtags,-rpath,$PWD",
               sonames[i]);
        CHECK_EQ(run(20, "./a.out").status, 77);
        CHECK_STR(run_ok(20, "mpirun -n 2 ./a.out").err, "");
    }
    run_ok(20, "LD_LIBRARY_PATH=$PWD mpirun -n 2 launched");
    CHECK_STR(run_ok(20, "LD_LIBRARY_PATH=$PWD mpirun -n 2 load-library libmpich.so.12").out,
              "sum 2\nsum 2\n");
}

TEST(wrappers, libraries_may_have_much_thread_local_data)
{
    write_file("big.c", "__thread char data[BYTES] __attribute__((tls_model(\"initial-exec\")));\n"
                        "char *address(void) { return data; }\n");
    run_ok(60, "cc -shared -fPIC -DBYTES=100000 big.c -o libbig.so && "
               "mpicc " SANITIZER " " PROGRAM
               " -Wl,--no-as-needed $PWD/libbig.so && mpirun -n 1 ./a.out : -n 1 env ./a.out");
    run_ok(60,
           "cc -shared -fPIC -DBYTES=3500 big.c -o libbig.so && mpirun -n 1 sh -c 'exec ./a.out'");
}

TEST(wrappers, weft_info_describes_the_host_once)
{
    CHECK_EQ(count_of(run_ok(20, "mpirun -n 3 weft-info").out, ", cores "), 1);
    CHECK_STR(run_ok(20, "WEFT_SSH='a\"\\' weft-info --json | python3 -c 'import json, sys; "
                         "print(json.load(sys.stdin)[\"settings\"][\"WEFT_SSH\"])'")
                  .out,
              "a\"\\\n");
    CHECK_EQ(run(20, "weft-info --nonsense").status, 2);
}

TEST(wrappers, the_manual_lists_every_setting)
{
    run_ok(20, "env -i $(which weft-info) --settings | "
               "diff - <(sed -n '/^```text$/,/^```$/{/```/!p}' $TEST_SOURCE/docs/settings.md)");
}
