/* Weft as an administrator installs it, and as other software finds it. */
#include "test/harness/command.h"

#include <unistd.h>

#define RING "$TEST_SOURCE/examples/ring.c"
#define PASSED "The token passed 2 ranks"

/* Moves on to a copy of the installation, and has the plain compiler link as the tests do. */
#define MOVED                                                                                      \
    "cp -a $TEST_PREFIX moved; PATH=$PWD/moved/bin:$PATH; cp " RING " .\n"                         \
    "export LDFLAGS=$(ldd moved/lib/libmpi.so | awk '/san\\.so/ { print $3 }')\n"

static void check_build(const char *script)
{
    const char *out = run_ok(120, "set -e; " MOVED "%s\nmpirun -n 2 ./ring; ldd ring", script).out;
    CHECK_CONTAINS(out, PASSED);
    CHECK_CONTAINS(out, "/moved/lib/");
}

TEST(install, cmake_finds_it)
{
    write_file("CMakeLists.txt", "cmake_minimum_required(VERSION 3.10)\nproject(ring C)\n"
                                 "find_package(MPI REQUIRED)\nadd_executable(ring ring.c)\n"
                                 "target_link_libraries(ring MPI::MPI_C)\n");
    check_build("cmake .; cmake --build .");
}

TEST(install, meson_finds_it)
{
    write_file("meson.build", "project('ring', 'c')\n"
                              "executable('ring', 'ring.c', dependencies: dependency('mpi'))\n");
    check_build("meson setup build; ninja -C build; cp build/ring .");
}

TEST(install, autoconf_finds_it)
{
    write_file("configure.ac",
               "AC_INIT([ring], [1])\nAC_PROG_CC\nAX_MPI([], [AC_MSG_ERROR([no MPI])])\n"
               "AC_CONFIG_FILES([build])\nAC_OUTPUT\n");
    write_file("build.in", "@MPICC@ @LDFLAGS@ ring.c @MPILIBS@ -o ring\n");
    check_build("cat /usr/share/aclocal/ax_mpi.m4 >aclocal.m4; autoconf; ./configure; sh build");
}

TEST(install, the_module_and_pkg_config_find_it)
{
    check_build("ln -s $PWD/moved/share/modulefiles/weft linked; PATH=/usr/bin:/bin\n"
                "eval \"$(modulecmd bash load $PWD/linked)\"\n"
                "pkg-config --exists mpi-cxx mpi-fort weft; man -w mpiexec | grep /moved/\n"
                "cc $LDFLAGS ring.c $(pkg-config --cflags --libs mpi-c) -o ring");
}

TEST(install, nothing_installed_holds_the_prefix)
{
    CHECK_STR(run(20, "cd $TEST_PREFIX; grep -rIl -F \"$(pwd -P)\" .; "
                      "readelf -d bin/* lib/libmpi{,_abi}.so 2>/dev/null | grep -F \"$(pwd -P)\"")
                  .out,
              "");
}

TEST(install, man_pages_and_completion_know_every_option)
{
    write_file(
        "script",
        ". $TEST_PREFIX/share/bash-completion/completions/mpirun\n"
        "for tool in mpirun mpicc weft-info; do\n"
        "  _weft $tool - $tool; echo $tool has $((${#COMPREPLY[@]} > 3))\n"
        "  MANWIDTH=200 man --warnings -l $TEST_PREFIX/share/man/man1/$tool.1 >page\n"
        "  for option in ${COMPREPLY[@]}; do grep -qw -- $option page || echo $option; done\n"
        "done; _weft mpirun so --bind-to; echo $COMPREPLY");
    struct outcome result = run_ok(60, "LC_ALL=C bash script");
    CHECK_STR(result.out, "mpirun has 1\nmpicc has 1\nweft-info has 1\nsocket\n");
    CHECK_STR(result.err, "");
}

TEST(install, ranks_run_under_gdb_and_valgrind)
{
    if (run(20, "ldd $TEST_PREFIX/lib/libmpi.so | grep 'san\\.so'").status == 0)
        SKIP("a sanitized library runs under neither");
    run_ok(60, "mpicc -g " RING " -o ring");
    CHECK_CONTAINS(run_ok(120, "mpirun -n 2 gdb -q -batch -return-child-result -ex run "
                               "-ex 'thread apply all backtrace' --args ./ring")
                       .out,
                   PASSED);
    struct outcome result = run_ok(120, "mpirun -n 2 valgrind -q --leak-check=full ./ring");
    CHECK_CONTAINS(result.out, PASSED);
    CHECK_STR(result.err, "");
}

TEST(install, weft_is_silent_under_valgrind)
{
    static const char *const paths[] = {"shm", "tcp"};
    for (int i = 0; i < 2; i++)
        CHECK_STR(run_ok(900,
                         "mpirun -n 2 --transports %s valgrind -q --leak-check=full workload "
                         "exchange 1000000",
                         paths[i])
                      .err,
                  "");
}

TEST(install, a_profiler_sees_each_call_once_and_no_other)
{
    write_file(
        "profiler.c",
        "#include <mpi.h>\n#include <stdio.h>\n"
        "int MPI_Sendrecv(const void *a, int b, MPI_Datatype c, int d, int e, void *f, int g,\n"
        "    MPI_Datatype h, int i, int j, MPI_Comm k, MPI_Status *l)\n"
        "{ puts(\"Sendrecv\"); return PMPI_Sendrecv(a, b, c, d, e, f, g, h, i, j, k, l); }\n");
    const char *out =
        run_ok(60, MOVED "mpicc $LDFLAGS ring.c profiler.c -o ring && mpirun -n 2 ./ring").out;
    CHECK_EQ(count_of(out, "Sendrecv"), 1);
    CHECK_CONTAINS(out, PASSED);
    /* A library that called an MPI_ name would need a relocation for it. */
    CHECK_STR(run(20, "readelf -rW $TEST_PREFIX/lib/libmpi{,_abi}.so | grep ' MPI_[A-Z][a-z]'").out,
              "");
}

TEST(install, configure_insists_on_what_is_asked_for)
{
    write_file("psm2.h", "#error absent\n");
    struct outcome result = run(120, "$TEST_SOURCE/configure --with-psm2 CPPFLAGS=-I$PWD");
    CHECK(result.status != 0);
    CHECK_CONTAINS(result.err, "--with-psm2 needs psm2.h: install libpsm2-dev");
}

/* The rest build Weft anew, from what git holds, and then remove the sources. */
#define CLONE "set -e; git clone -q file://$TEST_SOURCE weft; cd weft; ./autogen.sh\n"

FULL_TEST(install, distcheck_and_the_tarball)
{
    const char *out =
        run_ok(1800,
               CLONE "export CFLAGS=-O0; ./configure; make -j2 distcheck\n"
                     "git ls-files | grep -v '^\\.git' | sort >../tracked; cd ..\n"
                     "tar xf weft/weft-*.tar.gz; rm -rf weft; cd weft-*\n"
                     "xargs ls <../tracked >/dev/null\n"
                     "./configure --prefix=$PWD/../prefix; make -j2 install; cd ..; rm -rf weft-*\n"
                     "prefix/bin/mpicc " RING " -o ring; prefix/bin/mpirun -n 2 ./ring")
            .out;
    CHECK_EQ(count_of(out, PASSED), 2);
}

FULL_TEST(install, the_debian_package)
{
    NEED(geteuid() == 0, "root, to install into an overlay");
    write_file(
        "script",
        "mount -t tmpfs none layers; for top in usr var etc; do mkdir layers/$top{,.work}\n"
        "  mount -t overlay -o lowerdir=/$top,upperdir=layers/$top,workdir=layers/$top.work none "
        "/$top; done\n"
        "dpkg -i weft_*.deb; PATH=/usr/bin:/bin\n"
        "mpicc.weft " RING " -o ring; mpirun.weft -n 2 ./ring\n"
        "eval \"$(modulecmd bash load /usr/share/modules/modulefiles/weft)\"; mpirun -n 2 ./ring\n"
        "! /sbin/ldconfig -p | grep /usr/lib/weft");
    const char *out =
        run_ok(1800,
               CLONE "DEB_BUILD_OPTIONS=noopt dpkg-buildpackage -b -uc -J2; cd ..; rm -rf weft\n"
                     "mkdir layers; unshare --mount bash -e script")
            .out;
    CHECK_EQ(count_of(out, PASSED), 2);
}

FULL_TEST(install, clang_and_no_fabric_library)
{
    const char *out =
        run_ok(1800, CLONE
               "mkdir build; cd build; ../configure --prefix=$PWD/prefix CC=clang CXX=clang++ "
               "CFLAGS='-O2 -Werror' --without-{pmix,verbs,rdmacm,udapl,psm2}; cd ..\n"
               "test/run conformance -n 3 --light\n"
               "mv build/prefix ..; cd ..; rm -rf weft\n"
               "prefix/bin/mpicc " RING " -o ring; prefix/bin/mpirun -n 2 ./ring")
            .out;
    CHECK_CONTAINS(out, "verbs: no (--without-verbs)");
    CHECK_CONTAINS(out, PASSED);
}
