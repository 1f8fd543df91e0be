/* What joins the tests, a main function, and a reporter (googletest.cc or plain.c). */
#ifndef WEFT_TEST_HARNESS_RUNNER_H
#define WEFT_TEST_HARNESS_RUNNER_H

#include "test/harness/test.h"

enum test_verdict { TEST_PASSED, TEST_FAILED, TEST_SKIPPED };

struct test_result {
    enum test_verdict verdict;
    const char *file;
    int line;
    char text[8192];
};

/* What a main function may add to every test. */
struct test_hooks {
    void (*before)(void);
    void (*after)(void);
    void (*failed)(const struct test_case *test, const struct test_result *result);
};
extern struct test_hooks test_hooks;

/* Runs the tests that the command line selects; returns the exit status. */
int test_main(int argc, char **argv, bool silent);

const struct test_result *test_execute(const struct test_case *test);

/* The reporter: executes each test in the order given, and returns whether none failed. */
bool test_report_all(const struct test_case *tests, size_t count, bool silent);

#endif
