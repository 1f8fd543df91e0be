/* The lock-free protocols of shared memory, checked by spin in every interleaving. Each model also
 * has a BROKEN form, without the step that makes it right, in which spin must find the fault. */
#include "test/harness/command.h"

static const char *search(const char *model, const char *option)
{
    return run_ok(120,
                  "spin %s -a \"$TEST_SOURCE/test/models/%s.pml\" && "
                  "cc -w -DSAFETY -o pan pan.c && ./pan -w20",
                  option, model)
        .out;
}

static void check_model(const char *model)
{
    NEED(run(10, "spin -V").status == 0, "spin");
    const char *report = search(model, "");
    CHECK_CONTAINS(report, "errors: 0");
    CHECK_LACKS(report, "Search not completed");
    CHECK_LACKS(report, "max search depth too small");
    CHECK_CONTAINS(search(model, "-DBROKEN"), "errors: 1");
}

TEST(models, a_sleeper_misses_no_frame)
{
    check_model("wake");
}

TEST(models, frames_arrive_once_and_in_order)
{
    check_model("channel");
}

TEST(models, each_chunk_moves_once)
{
    check_model("claim");
}
