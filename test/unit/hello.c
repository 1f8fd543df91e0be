#include "transports/engine/hello.h"
#include "runtime/job.h"
#include "test/harness/test.h"
#include "transports/engine/path.h"

static void restore_job(void *saved)
{
    weft_job = *(struct weft_job *)saved;
}

static void join_job_of_four(void)
{
    struct weft_job *saved = test_alloc(sizeof *saved);
    *saved = weft_job;
    test_defer(restore_job, saved);
    weft_job = (struct weft_job){.size = 4, .number = (uint32_t)test_random()};
    test_fill(&weft_job.key, sizeof weft_job.key, test_random());
}

static struct weft_hello sealed(int from, int to, const struct weft_hello *answers)
{
    struct weft_hello hello;
    test_fill(hello.path_data, sizeof hello.path_data, test_random());
    weft_job.rank = from;
    weft_hello_seal(&hello, to, answers);
    weft_job.rank = to;
    return hello;
}

TEST(hello, hash_gives_the_published_values)
{
    uint8_t counting[16];
    for (size_t i = 0; i < sizeof counting; i++)
        counting[i] = (uint8_t)i;
    CHECK(weft_siphash(counting, counting, 0) == 0x726fdb47dd0e0e31U);
    CHECK(weft_siphash(counting, counting, 15) == 0xa129ca6149be45e5U);
}

TEST(hello, names_its_sender_to_its_addressee_alone)
{
    join_job_of_four();
    struct weft_hello hello = sealed(1, 2, NULL);
    CHECK_EQ(sizeof hello, 56);
    CHECK_EQ(weft_hello_sender(&hello, NULL), 1);
    CHECK(memmem(&hello, sizeof hello, &weft_job.key, 4) == NULL);
    weft_job.rank = 3;
    CHECK_EQ(weft_hello_sender(&hello, NULL), -1);
}

TEST(hello, needs_every_bit_of_the_key)
{
    join_job_of_four();
    struct weft_hello hello = sealed(1, 2, NULL);
    for (int bit = 0; bit < 128; bit++) {
        weft_job.key.bytes[bit / 8] ^= 1 << bit % 8;
        CHECK_EQ(weft_hello_sender(&hello, NULL), -1);
        weft_job.key.bytes[bit / 8] ^= 1 << bit % 8;
    }
}

TEST(hello, answer_fits_one_question)
{
    join_job_of_four();
    struct weft_hello question = sealed(0, 1, NULL);
    struct weft_hello again = question;
    weft_job.rank = 0;
    weft_hello_seal(&again, 1, NULL);
    struct weft_hello from_another = sealed(2, 0, &question);
    struct weft_hello answer = sealed(1, 0, &question);
    CHECK_EQ(weft_hello_sender(&answer, &question), 1);
    CHECK_EQ(weft_hello_sender(&answer, &again), -1);
    CHECK_EQ(weft_hello_sender(&answer, NULL), -1);
    CHECK_EQ(weft_hello_sender(&from_another, &question), -1);
}

TEST(hello, fuzzed_copies_are_refused)
{
    join_job_of_four();
    for (long round = 0; round < test_scale(1000, 100000, 10000000); round++) {
        struct weft_hello genuine = sealed(3, 0, NULL);
        struct weft_hello hello = genuine;
        for (uint64_t changes = 1 + test_random_below(3); changes > 0; changes--)
            ((uint8_t *)&hello)[test_random_below(sizeof hello)] ^= 1 << test_random_below(8);
        CHECK_EQ(weft_hello_sender(&hello, NULL),
                 memcmp(&hello, &genuine, sizeof hello) == 0 ? 3 : -1);
    }
}
