/* What the tests of launching share. */
#ifndef WEFT_TEST_SYSTEM_LAUNCH_H
#define WEFT_TEST_SYSTEM_LAUNCH_H

#include "test/harness/command.h"

#include <unistd.h>

/* await COMMAND repeats it until it succeeds. start COMMAND returns once `launched` is ready, and
 * finish prints its status. none_left fails while a process lives whose pid is in a file pid.* */
#define LAUNCH_FUNCTIONS                                                                           \
    "await() { until \"$@\"; do sleep 0.01; done; }\n"                                             \
    "start() { rm -f ready pid.*; \"$@\" & job=$!; await test -e ready; }\n"                       \
    "finish() { wait $job 2>/dev/null; echo \"status $?\"; }\n"                                    \
    "none_left() { ! ps -o stat= -p \"$(cat pid.* | paste -sd,)\" | grep -qv Z; }\n"

static inline struct outcome run_script(int seconds, const char *script)
{
    return run(seconds, LAUNCH_FUNCTIONS "%s", script);
}

static inline struct outcome run_on_cluster(int seconds, const char *options, const char *script)
{
    NEED(geteuid() == 0, "root, for test-cluster");
    write_file("script", test_format(LAUNCH_FUNCTIONS "%s", script));
    return run(seconds, "$TEST_SOURCE/test/test-cluster %s bash -o pipefail script", options);
}

#endif
