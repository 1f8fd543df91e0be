/* The PMI-1 client, against a launcher that answers oddly or badly. */
#include "runtime/bootstrap.h"
#include "runtime/job.h"
#include "runtime/name.h"
#include "runtime/pmi_wire.h"
#include "test/harness/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static const char replies[] = "rc=0 cmd=response_to_init pmi_version=1  extra\n"
                              "cmd=appnum appnum=-1\r\n"
                              "cmd=my_kvsname kvsname=1.0\n"
                              "cmd=barrier_out\n"
                              "cmd=get_result rc=0 msg=success value=.77656674\n"
                              "cmd=get_result rc=-1 msg=key_not_found value=unknown\n";

/* Returns how many steps went as `replies` has them. Each packet is one read for the client. */
static int converse(const char *text, size_t bytes)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    for (size_t at = 0, piece; at < bytes; at += piece) {
        piece = 1 + test_random_below(bytes - at);
        CHECK(write(ends[0], text + at, piece) == (ssize_t)piece);
    }
    shutdown(ends[0], SHUT_WR);
    char number[16];
    snprintf(number, sizeof number, "%d", ends[1]);
    setenv("PMI_FD", number, 1);
    setenv("PMI_RANK", "1", 1);
    setenv("PMI_SIZE", "2", 1);

    struct weft_job before = weft_job;
    const struct weft_bootstrap *pmi = &weft_bootstrap_pmi;
    void *value = NULL, *absent = NULL;
    size_t length = 0;
    int steps = pmi->join() == WEFT_OK && weft_job.application == 0;
    steps += pmi->fence() == WEFT_OK;
    steps += pmi->fetch(0, "a", &value, &length) == WEFT_OK && strcmp(value, "weft") == 0;
    steps += pmi->fetch(0, "b", &absent, &length) == WEFT_ABSENT;
    pmi->leave();
    free(value);
    free(absent);
    close(ends[0]);
    weft_job = before;
    unsetenv("PMI_RANK");
    unsetenv("PMI_SIZE");
    return steps;
}

TEST(pmi, takes_any_order_extra_words_and_split_lines)
{
    for (int round = 0; round < 100; round++)
        CHECK_EQ(converse(replies, sizeof replies - 1), 4);
}

TEST(pmi, fails_when_the_launcher_stops_short)
{
    for (size_t bytes = 0; bytes < sizeof replies - 1; bytes++)
        CHECK(converse(replies, bytes) < 4);
}

TEST(pmi, fuzzed_replies_do_no_harm)
{
    int spoilt = 0;
    for (long round = 0; round < test_scale(100, 5000, 200000); round++) {
        char text[sizeof replies];
        memcpy(text, replies, sizeof text);
        for (uint64_t count = 1 + test_random_below(4); count > 0; count--)
            text[test_random_below(sizeof text)] =
                test_random_below(2) ? (char)test_random() : " =\n+."[test_random_below(6)];
        spoilt += converse(text, sizeof text) < 4;
    }
    CHECK(spoilt > 0);
}

TEST(pmi, any_text_survives_a_line)
{
    for (int round = 0; round < 200; round++) {
        char text[4001] = {0}, line[WEFT_PMI_LINE_BYTES];
        for (size_t i = 0, bytes = test_random_below(sizeof text); i < bytes; i++)
            text[i] = (char)(1 + test_random_below(255));
        line[weft_pmi_compose(line, "x", -round, text) - 1] = '\0';
        struct weft_pmi_line parsed;
        weft_pmi_parse(line, &parsed);
        char *decoded = weft_pmi_decode_text(&parsed);
        test_defer(free, decoded);
        CHECK_STR(decoded, text);
        CHECK_EQ(weft_pmi_number(&parsed, "number", 1), -round);
    }
}

TEST(names, hold_job_and_rank_in_wire_order)
{
    struct weft_name name = weft_name_make(0xfffefdfc, 0x01020304);
    CHECK_EQ(weft_name_job(name), 0xfffefdfc);
    CHECK_EQ(weft_name_rank(name), 0x01020304);
    CHECK(sizeof name == 8 && memcmp(&name, "\x04\x03\x02\x01\xfc\xfd\xfe\xff", 8) == 0);
}

TEST(names, are_no_pointers_to_the_compiler)
{
    write_file("use.c",
               "#include \"runtime/name.h\"\n"
               "unsigned rank_of(struct weft_name *name) { return weft_name_rank(IT); }\n");
    run_ok(60, "cc -w -fsyntax-only -I$TEST_SOURCE -DIT='*name' use.c");
    CHECK(run(60, "cc -w -fsyntax-only -I$TEST_SOURCE -DIT=name use.c").status != 0);
}
