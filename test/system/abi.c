/* Weft's two binary interfaces beside MPICH's, and the list of what the libraries export. */
#include "test/harness/command.h"

static const struct interface {
    const char *header, *library, *flag;
} interfaces[] = {{"include", "mpi", ""}, {"include/mpi-abi", "mpi_abi", "-DMPI_ABI"}};

static const char *mpich(void)
{
    struct outcome found = run(900, "printf %%s \"$(\"$TEST_SOURCE\"/test/peers mpich)\"");
    NEED(*found.out != '\0', "MPICH (test/peers mpich)");
    return found.out;
}

/* Prints each constant that the list names, and the size of each type. */
static const char printer[] =
    "#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\n"
    "#define SHOW(x) printf(\"%s %ld\\n\", #x, (long)(x));\n"
    "int main(void) {\n#include \"list\"\n"
    "SHOW(offsetof(MPI_Status, MPI_SOURCE)) SHOW(offsetof(MPI_Status, MPI_TAG))\n"
    "SHOW(offsetof(MPI_Status, MPI_ERROR)) SHOW(sizeof(MPI_Status)) }\n";

TEST(abi, constants_and_sizes_equal_mpichs)
{
    const char *peer = mpich();
    write_file("print.c", printer);
    for (int i = 0; i < 2; i++) {
        /* MPICH's interface has functions and variables behind some constants. */
        run_ok(60,
               "header=\"$TEST_PREFIX\"/%s/mpi.h\n"
               "cc -dM -E \"$header\" | grep -v %s |\n"
               "    sed -nE 's/^#define (MPI_\\w+) .+/SHOW(\\1)/p' |\n"
               "    grep -vE 'MPI_(VERSION|SUBVERSION|ABI)\\)' > list\n"
               "sed -nE 's/^typedef .*[ *](MPI_\\w+);/SHOW(sizeof(\\1))/p' \"$header\" |\n"
               "    grep -v -e _fn -e Fint -e _function >> list\n"
               "cc -I\"${header%%/*}\" print.c -o ours && cc -I%s/include %s print.c -o theirs &&\n"
               "    diff <(./ours) <(./theirs) && (($(./ours | wc -l) > 300))",
               interfaces[i].header, i == 0 ? "-e DUP_FN" : "-e '^$'", peer, interfaces[i].flag);
    }
}

/* The compiler refuses a second declaration that differs from the first. */
TEST(abi, prototypes_equal_mpichs)
{
    const char *peer = mpich();
    for (int i = 0; i < 2; i++)
        run_ok(60,
               "{ echo '#include <mpi.h>'\n"
               "  grep -E '^\\w+ MPI_\\w+\\(' \"$TEST_PREFIX\"/%s/mpi.h |\n"
               "      grep -vE '^typedef|_c2f|_f2c|MPI_(Address|Type_(hindexed|struct))\\('\n"
               "} > again.c\n"
               "(($(wc -l < again.c) > 400)) && cc -w -fsyntax-only -I%s/include %s again.c",
               interfaces[i].header, peer, interfaces[i].flag);
}

static const char ring[] =
    "#include <mpi.h>\n#include <stdio.h>\n"
    "int main(void) {\n"
    "    int rank, sum, count; double heard; MPI_Status status; MPI_Comm comm;\n"
    "    char version[MPI_MAX_LIBRARY_VERSION_STRING];\n"
    "    MPI_Init(NULL, NULL);\n"
    "    MPI_Comm_dup(MPI_COMM_WORLD, &comm);\n"
    "    MPI_Comm_rank(comm, &rank);\n"
    "    MPI_Sendrecv(&(double){rank + 0.5}, 1, MPI_DOUBLE, 1 - rank, 7, &heard, 1, MPI_DOUBLE,\n"
    "                 MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);\n"
    "    MPI_Get_count(&status, MPI_BYTE, &count);\n"
    "    MPI_Allreduce(&status.MPI_TAG, &sum, 1, MPI_INT, MPI_SUM, comm);\n"
    "    if (rank == 0) printf(\"%g %d %d \", heard, count, sum);\n"
    "    MPI_Get_library_version(version, &count);\n"
    "    if (rank == 0) printf(\"%.4s\\n\", version);\n"
    "    return MPI_Finalize();\n"
    "}\n";

TEST(abi, programs_of_the_standard_interface_run_on_either_library)
{
    const char *peer = mpich();
    write_file("ring.c", ring);
    CHECK_STR(run_ok(60,
                     "cc -DMPI_ABI -I%s/include ring.c -L%s/lib -Wl,-rpath,%s/lib -lmpi_abi &&"
                     " mpirun -n 2 ./a.out",
                     peer, peer, peer)
                  .out,
              "1.5 8 14 Weft\n");
    CHECK_STR(run_ok(120,
                     "cc -I\"$TEST_PREFIX\"/include/mpi-abi ring.c -L%s/lib -Wl,-rpath,%s/lib"
                     " -lmpi_abi && UCX_TLS=self,sm %s/bin/mpiexec -launcher fork -n 2 ./a.out",
                     peer, peer, peer)
                  .out,
              "1.5 8 14 MPIC\n");
}

/* Makes sorted lists of names: `declared` from mpi.h, `exported`, and the `refused` table. */
static void list_calls(const struct interface *interface)
{
    run_ok(
        30,
        "nm -D --defined-only \"$TEST_PREFIX\"/lib/lib%s.so | cut -d' ' -f2- > symbols\n"
        "sed -n 's/^W //p' symbols | sort > exported\n"
        "sed -nE 's/^\\w+ (MPI_\\w+)\\(.*/\\1/p' \"$TEST_PREFIX\"/%s/mpi.h | sort > declared\n"
        "sed -nE 's/^UNSUPPORTED\\((\\w+),.*/\\1/p' \"$TEST_SOURCE\"/mpi/unsupported.c > refused",
        interface->library, interface->header);
}

TEST(abi, the_libraries_export_what_the_header_declares_and_the_refused_calls)
{
    for (int i = 0; i < 2; i++) {
        list_calls(&interfaces[i]);
        run_ok(30, "sort declared refused | diff - exported");
        run_ok(30, "sed -n 's/^T P//p' symbols | sort | diff - exported");
        CHECK_STR(run(30, "grep -vE '^(W |T P)MPIX?_' symbols | cut -d' ' -f2 | LC_ALL=C sort").out,
                  i == 0 ? "MPIR_Dup_fn\nMPI_F_STATUSES_IGNORE\nMPI_F_STATUS_IGNORE\n"
                           "MPI_T_PVAR_ALL_HANDLES\nMPI_UNWEIGHTED\nMPI_WEIGHTS_EMPTY\n"
                         : "");
    }
}

/* `rows STATE` gives the patterns in the table's rows of that state, as regular expressions. */
static const char rows[] =
    "rows() { grep \"^|[^|]*| $1 |\" \"$TEST_SOURCE\"/docs/coverage.md | grep -o '`[^`]*`' |\n"
    "    tr -d '`' | while read -r pattern; do (set -f; eval \"printf '%s\\n' $pattern\"); done |\n"
    "    sed -E 's/\\*/.*/g; /^MPIX/!s/^/MPI_/; s/$/(_c)?/'; }\n";

TEST(abi, the_coverage_table_matches_the_symbols)
{
    list_calls(&interfaces[0]);
    run_ok(30, "%s for state in works fails absent; do rows $state > $state; done", rows);
    CHECK_STR(run(30, "grep -Exvf works declared; grep -Exvf fails refused").out, "");
    CHECK_STR(run(30, "grep -Exf works refused; grep -Exf absent exported").out, "");
    CHECK_STR(run(30, "while read -r p; do grep -Exq \"$p\" declared || echo \"$p\"; done < works;"
                      "while read -r p; do grep -Exq \"$p\" refused || echo \"$p\"; done < fails")
                  .out,
              "");
    /* Every call of MPI-5.0 is either exported or said to be absent. */
    CHECK_STR(run(30,
                  "sed -nE 's/^\\w+ (MPI_\\w+)\\(.*/\\1/p' %s/include/mpi_abi.h | sort -u |\n"
                  "    comm -23 - exported | grep -Exvf absent",
                  mpich())
                  .out,
              "");
}

TEST(abi, a_refused_call_fails_under_its_own_name)
{
    write_file("spawn.c", "#include <mpi.h>\nint MPI_Open_port(MPI_Info, char *);\n"
                          "int main(void) { MPI_Init(0, 0); MPI_Open_port(MPI_INFO_NULL, 0); }\n");
    run_ok(60, "mpicc spawn.c");
    struct outcome result = run(30, "mpirun -n 2 ./a.out");
    CHECK(result.status != 0);
    CHECK_CONTAINS(result.err, "Weft does not support MPI_Open_port");
}
