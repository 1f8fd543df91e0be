/* test/chaos does the work, and can run any seed again. */
#include "test/harness/command.h"

#include <unistd.h>

static void run_seeds(const char *seeds, int count)
{
    NEED(geteuid() == 0, "root, for network namespaces");
    CHECK_EQ(count_of(run_ok(130 * count, "$TEST_SOURCE/test/chaos %s", seeds).out, ": ok\n"),
             count);
}

TEST(chaos, a_few_seeds)
{
    run_seeds("5 8 14", 3);
}

FULL_TEST(chaos, many_seeds)
{
    run_seeds("{1..50}", 50);
}
