#include "test/harness/test.h"
#include "transports/psm2/key.h"

static void check_key(struct weft_job_key job_key)
{
    struct weft_job_key key = weft_psm2_key(job_key);
    CHECK_MSG(key.bytes[0] != 0 || key.bytes[1] != 0, "the endpoint id would be zero");
    /* Jobs stay apart. */
    CHECK_EQ(key.bytes[0] >> 1, job_key.bytes[0] >> 1);
    CHECK(memcmp(key.bytes + 1, job_key.bytes + 1, sizeof key.bytes - 1) == 0);
}

TEST(psm2_key, never_starts_with_zeros)
{
    struct weft_job_key key;
    for (size_t zeros = 0; zeros <= sizeof key.bytes; zeros++) {
        test_fill(key.bytes, sizeof key.bytes, test_random());
        memset(key.bytes, 0, zeros);
        check_key(key);
    }
    for (unsigned start = 0; start <= UINT16_MAX; start++)
        check_key((struct weft_job_key){{(uint8_t)start, (uint8_t)(start >> 8)}});
}
