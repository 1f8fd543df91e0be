/* The commands that the README and the manual give. */
#include "test/harness/command.h"

TEST(docs, commands_work)
{
    if (run(20, "ldd $TEST_PREFIX/lib/libmpi.so | grep 'san\\.so'").status == 0)
        SKIP("a sanitized library runs under neither gdb nor valgrind");
    CHECK_LACKS(run_ok(120, "$TEST_SOURCE/test/doc-commands").out, " 0 run");
}

TEST(docs, wrong_commands_are_noticed)
{
    write_file("page.md", "    mpirun -n 1 true && mpirun -n 1 false\n\n"
                          "```sh\nmpirun -H a --fast x\ntest/run --fast\ntest/run test/none.c\n"
                          "WEFT_FAST=1\nno-such-program\n```\n");
    struct outcome result = run(20, "$TEST_SOURCE/test/doc-commands page.md");
    CHECK_EQ(result.status, 1);
    CHECK_EQ(count_of(result.out, "FAILED: "), 6);
    CHECK_CONTAINS(result.out, "7 commands, 1 run");
}
