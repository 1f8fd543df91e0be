/* Runs commands as a user would, for unit and system tests.
 *
 * A command is a line of bash (with pipefail). It starts in a folder that belongs to its test,
 * with Weft's tools and test/programs on PATH, no input, and these variables:
 *   $TEST_SOURCE  the source tree            $TEST_BUILD  the build tree
 *   $TEST_PREFIX  where Weft is installed    $TEST_BIN    conformance, conformance-abi, programs/
 * When a check fails, the last command and its output are shown. */
#ifndef WEFT_TEST_HARNESS_COMMAND_H
#define WEFT_TEST_HARNESS_COMMAND_H

#include "test/harness/test.h"

struct outcome {
    int status;            /* as the shell gives it: 128 + N for signal N */
    const char *out, *err; /* freed when the test ends */
    double seconds;
};

/* run(SECONDS, FORMAT, ...) fails the test at the time limit; run_ok also on a non-zero status. */
#define run(...) command_run(__FILE__, __LINE__, false, __VA_ARGS__)
#define run_ok(...) command_run(__FILE__, __LINE__, true, __VA_ARGS__)

/* Writes a file in the test's folder. */
void write_file(const char *name, const char *text);

int count_of(const char *text, const char *part);

TEST_PRINTF(5)
struct outcome command_run(const char *file, int line, bool must_succeed, int seconds,
                           const char *format, ...);

#endif
