/* The harness itself: a check that cannot fail would make every other test worthless. */
#include "test/harness/command.h"

TEST(harness, captures_status_and_output)
{
    write_file("input", "one\n");
    struct outcome result = run(10, "cat input; echo %s >&2; exit %d", "two", 3);
    CHECK_EQ(result.status, 3);
    CHECK_STR(result.out, "one\n");
    CHECK_STR(result.err, "two\n");
    CHECK_EQ(run(10, "kill -9 $$").status, 137);
}

TEST(harness, reports_failures_and_missing_test_beds)
{
    write_file("sample.c", "#include \"test/harness/command.h\"\n"
                           "TEST(sample, passes) { CHECK_EQ(1, 1); }\n"
                           "TEST(sample, differs) { CHECK_EQ(1 + 1, 3); }\n"
                           "TEST(sample, exits) { run_ok(10, \"exit 4\"); }\n"
                           "TEST(sample, unfilled) { CHECK_FILLED(test_alloc(9), 9, 1); }\n"
                           "TEST(sample, lacks) { NEED(false, \"a fabric\"); }\n"
                           "FULL_TEST(sample, long) {}\n");
    run_ok(60, "H=$TEST_SOURCE/test/harness; cc -D_GNU_SOURCE -I$TEST_SOURCE -o sample sample.c "
               "-DTEST_{SOURCE,BUILD,PREFIX,BIN}='\".\"' $H/{runner,checks,command,plain}.c");

    struct outcome result = run(30, "CI= ./sample");
    CHECK_EQ(result.status, 1);
    CHECK_EQ(count_of(result.out, "[  FAILED  ]"), 3);
    CHECK_CONTAINS(result.out, "1 + 1 is 2, not 3");
    CHECK_CONTAINS(result.out, "[  SKIPPED ] sample.lacks");
    CHECK_LACKS(result.out, "sample.long");
    CHECK_EQ(run(10, "CI=true ./sample sample.lacks").status, 1);
    CHECK_CONTAINS(run_ok(10, "./sample --full '*.long'").out, "OK ] sample.long");
    CHECK_EQ(run(10, "./sample misspelt").status, 2);
}
