/* Programs that others built for MPICH give their known answers on Weft. */
#include "test/harness/command.h"

#include <unistd.h>

#define APPLICATIONS "$TEST_SOURCE/test/applications/run"

static void run_all(const char *place, const char *launcher)
{
    NEED(run(10, "command -v apt-get && command -v micromamba").status == 0,
         "apt-get and micromamba");
    CHECK_EQ(count_of(run_ok(1800, "%s " APPLICATIONS " -- %s", place, launcher).out, " ok\n"), 10);
}

TEST(prebuilt, netpipe_and_scalapack)
{
    NEED(run(10, "command -v apt-get").status == 0, "apt-get, for Debian's programs");
    CHECK_STR(run_ok(300, APPLICATIONS " netpipe scalapack -- mpirun -n 2").out,
              "netpipe ok\nscalapack ok\n");
}

TEST(prebuilt, all_on_one_node)
{
    run_all("", "mpirun -n 2");
    run_all("", "mpirun -n 4");
}

FULL_TEST(prebuilt, all_on_two_nodes)
{
    NEED(geteuid() == 0, "root, for network namespaces");
    run_all("$TEST_SOURCE/test/test-cluster", "mpirun -H node1,node2 -n 2");
    run_all("$TEST_SOURCE/test/test-cluster", "mpirun -H node1:2,node2:2 -n 4");
}
