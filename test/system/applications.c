/* The examples that check their own answers, and the benchmark that times them. */
#include "test/harness/command.h"

TEST(applications, get_their_known_answers)
{
    const char *names[] = {"stencil", "conjugate_gradient", "transpose", "sample_sort",
                           "task_farm"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        struct outcome result = run(
            120,
            "mpicc -o example $TEST_SOURCE/examples/%s.c -lm && ./example && mpirun -n 3 ./example",
            names[i]);
        CHECK_EQ(result.status, 0);
        CHECK_EQ(count_of(result.out, " is right.\n"), 2);
    }
}

/* Each kernel checks its data, so this also tests Weft. No time is judged. */
FULL_TEST(applications, the_benchmark_runs_every_row)
{
    NEED(run(900, "$TEST_SOURCE/test/peers mpich").status == 0, "MPICH, from conda-forge");
    const char *modes[] = {"node", "crowded", "growth"};
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        struct outcome result = run(900,
                                    "$TEST_SOURCE/test/bench/run --weft $TEST_PREFIX --peers none "
                                    "--rounds 1 --launches 1 --mode %s",
                                    modes[i]);
        CHECK_EQ(result.status, 0);
        CHECK_CONTAINS(result.out, i == 0 ? "one-sided: " : modes[i]);
    }
}
