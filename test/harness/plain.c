/* Reports in googletest's form, on processors for which there is only a C cross-compiler. */
#include "test/harness/runner.h"

#include <stdio.h>

bool test_report_all(const struct test_case *tests, size_t count, bool silent)
{
    static const char *const labels[] = {
        [TEST_PASSED] = "      OK", [TEST_FAILED] = " FAILED ", [TEST_SKIPPED] = " SKIPPED"};
    size_t totals[3] = {0};

    for (const struct test_case *test = tests; test < tests + count; test++) {
        if (!silent)
            printf("[ RUN      ] %s.%s\n", test->suite, test->name);
        const struct test_result *result = test_execute(test);
        totals[result->verdict]++;
        if (result->verdict == TEST_FAILED)
            printf("%s:%d: %s\n", result->file, result->line, result->text);
        if (!silent)
            printf("[ %s ] %s.%s\n", labels[result->verdict], test->suite, test->name);
    }
    if (!silent)
        printf("[  PASSED  ] %zu tests.\n", totals[TEST_PASSED]);
    return totals[TEST_FAILED] == 0;
}
