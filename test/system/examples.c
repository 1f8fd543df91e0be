/* The examples, compiled and run as the README does it. */
#include "test/harness/command.h"

static struct outcome run_example(const char *name)
{
    return run(60, "mpicc -g -o example $TEST_SOURCE/examples/%s.c && mpirun -n 4 ./example", name);
}

TEST(examples, ring)
{
    struct outcome result = run_example("ring");
    CHECK_EQ(result.status, 0);
    CHECK_STR(result.out, "The token passed 4 ranks, whose numbers add up to 6.\n");
}

TEST(examples, pi)
{
    struct outcome result = run_example("pi");
    CHECK_EQ(result.status, 0);
    CHECK_STR(result.out, "4 ranks find that pi is 3.1415926536.\n");
}

TEST(examples, deadlock)
{
    struct outcome result = run_example("deadlock");
    CHECK(result.status != 0);
    CHECK_CONTAINS(result.err, "deadlock");
    CHECK_CONTAINS(result.err, "MPI_Recv");
    CHECK_CONTAINS(result.err, "tag 7");
}
