// Hands the C tests to googletest. Its GTEST_ variables (GTEST_REPEAT, GTEST_OUTPUT) all work.
#include <gtest/gtest.h>

extern "C" {
#undef TEST
#undef FAIL
#include "test/harness/runner.h"
}

namespace
{
class Case : public testing::Test
{
  public:
    explicit Case(const test_case *test) : test(test)
    {
    }

    void TestBody() override
    {
        const test_result *result = test_execute(test);
        if (result->verdict == TEST_FAILED)
            ADD_FAILURE_AT(result->file, result->line) << result->text;
        if (result->verdict == TEST_SKIPPED)
            GTEST_SKIP() << result->text;
    }

  private:
    const test_case *test;
};
} // namespace

bool test_report_all(const test_case *tests, size_t count, bool silent)
{
    testing::InitGoogleTest();
    for (const test_case *test = tests; test < tests + count; test++)
        testing::RegisterTest(test->suite, test->name, nullptr, nullptr, test->file, test->line,
                              [test] { return new Case(test); });
    if (silent) {
        testing::TestEventListeners &listeners = testing::UnitTest::GetInstance()->listeners();
        delete listeners.Release(listeners.default_result_printer());
    }
    return RUN_ALL_TESTS() == 0;
}
