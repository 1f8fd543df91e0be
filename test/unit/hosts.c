#include "tools/mpirun/hosts.h"
#include "test/harness/test.h"

#include <stdlib.h>

/* "name:slots ...", or the reason for refusing. */
static const char *read_bytes(const char *text, size_t bytes)
{
    struct hosts hosts = {0};
    const char *found = "";
    if (hosts_parse_file(&hosts, "f", text, bytes) != WEFT_OK)
        found = test_format("%s", weft_reason());
    else
        for (int i = 0; i < hosts.count; i++)
            found = test_format("%s%s%s:%d", found, i ? " " : "", hosts.items[i].name,
                                hosts.items[i].slots);
    hosts_free(&hosts);
    return found;
}

static const char *read_text(const char *text)
{
    return read_bytes(text, strlen(text));
}

TEST(hosts, read_as_people_write_them)
{
    CHECK_STR(read_text("a\nb:4\nc slots=4\na\n"), "a:2 b:4 c:4");
    CHECK_STR(read_text("\xef\xbb\xbf# all\r\n\r\n  A\tSLOTS = 2 # x\r\nb : 3\rc 5"),
              "a:2 b:3 c:5");
    CHECK_STR(read_text("a\xc2\xa0slots=2 max_slots=8\nb max-slots=3\nc: 2\nd :2"),
              "a:2 b:3 c:2 d:2");
    CHECK_STR(read_text("Ada@Node1:2\nw.1.example\nw.2.example"),
              "Ada@node1:2 w.1.example:1 w.2.example:1");
    CHECK_STR(read_text("n[09-10,7]:2\nr[1-2]x[1-2],z"),
              "n09:2 n10:2 n7:2 r1x1:1 r1x2:1 r2x1:1 r2x2:1 z:1");
    CHECK_STR(read_text("10.0.0.1:2\nfd00::1\n[fd00::2]:4\nfd00::3 slots=2"),
              "10.0.0.1:2 fd00::1:1 fd00::2:4 fd00::3:2");
    CHECK_STR(read_bytes("\xff\xfe"
                         "a\0:\0"
                         "2\0\r\0\n\0b\0",
                         14),
              "a:2 b:1");
    CHECK_STR(read_bytes("\xfe\xff\0a\0\n\0b", 8), "a:1 b:1");
}

TEST(hosts, bad_lines_are_named)
{
    static const char *const lines[] = {
        "a:0",   "a:x",    "a:",      "a slots=", "a slots=-1", "a b",         "a:2 slots=3",
        "-oX",   "a;id",   "$(id)",   "u@-x",     "n[2-1]",     "n[1-",        "n[]",
        "n[1,]", "n]",     "a:1:2",   "@a",       "a@",         "n[0-999999]", "a:99999999999",
        "a 2 3", "[::1]x", "slots=2", ":4"};
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        const char *answer = read_text(test_format("ok\r\n\n%s\n", lines[i]));
        CHECK_MSG(strstr(answer, "f, line 3: "), "'%s' reads as %s", lines[i], answer);
    }
    CHECK_STR(read_text("# nothing\n"), "f names no host");
    CHECK_CONTAINS(read_bytes("a\0b", 3), "line 1");
}

TEST(hosts, fuzzed_files_give_safe_names_or_an_error)
{
    static const char *const pieces[] = {"a", "B", "1",     "07",    "[", "]",        "-",
                                         ",", ":", "::",    "@",     " ", "\n",       "\r",
                                         "#", "=", "slots", "[1-3]", ".", "\xff\xfe", ";"};
    int accepted = 0;
    for (long round = 0; round < test_scale(1000, 50000, 2000000); round++) {
        char text[128];
        size_t bytes = 0;
        for (uint64_t count = test_random_below(12); count > 0; count--) {
            const char *piece = pieces[test_random_below(sizeof pieces / sizeof *pieces)];
            bytes = (size_t)(stpcpy(text + bytes, piece) - text);
            if (test_random_below(40) == 0)
                text[bytes - 1] = (char)test_random();
        }
        char *exact = memcpy(malloc(bytes + !bytes), text, bytes); /* so that ASan sees overruns */
        struct hosts hosts = {0};
        accepted += hosts_parse_file(&hosts, "f", exact, bytes) == WEFT_OK;
        free(exact);
        for (int i = 0; i < hosts.count; i++) {
            const char *name = hosts.items[i].name;
            CHECK(name[0] != '\0' && name[0] != '-' && hosts.items[i].slots > 0);
            CHECK(!strpbrk(name, " \t\r\n;$`'\"\\|&<>()[]*?#"));
        }
        hosts_free(&hosts);
    }
    CHECK(accepted > 0);
}
