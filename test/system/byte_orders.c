/* Jobs of s390x ranks, under qemu-user, and this machine's. */
#include "test/harness/command.h"

#include <unistd.h>

#define BIG                                                                                        \
    "qemu-s390x -U LD_AUDIT -L /usr/s390x-linux-gnu $TEST_SOURCE/build/s390x/tests/programs/"

static struct outcome mixed(const char *job)
{
    NEED(geteuid() == 0, "root, for network namespaces");
    NEED(run(10, "command -v qemu-s390x s390x-linux-gnu-gcc").status == 0,
         "qemu-user and gcc-s390x-linux-gnu");
    run_ok(1800, "$TEST_SOURCE/test/build s390x programs");
    return run(120, "$TEST_SOURCE/test/test-cluster mpirun %s", job);
}

TEST(byte_orders, agree_on_one_host)
{
    CHECK_STR(mixed("-n 2 byte_orders : -n 2 " BIG "byte_orders").out,
              "2 of 4 ranks are big-endian, and all agree\n");
    CHECK_STR(mixed("-n 2 " BIG "byte_orders").out, "2 of 2 ranks are big-endian, and all agree\n");
}

FULL_TEST(byte_orders, agree_across_nodes)
{
    CHECK_STR(mixed("-H node1:2,node2:1 -n 1 " BIG "byte_orders : -n 2 byte_orders").out,
              "1 of 3 ranks are big-endian, and all agree\n");
    struct outcome outcome =
        mixed("-H node1,node2 --report -n 1 traffic 1 0 : -n 1 " BIG "traffic 1 0");
    CHECK_STR(outcome.out, "all messages were right\n");
    CHECK_EQ(count_of(outcome.err, " tcp "), 4);
}

FULL_TEST(byte_orders, long_double_is_refused_by_name)
{
    struct outcome outcome = mixed("-n 1 byte_orders wide : -n 1 " BIG "byte_orders wide");
    CHECK(outcome.status != 0);
    CHECK_CONTAINS(outcome.err, "MPI_LONG_DOUBLE");
}
