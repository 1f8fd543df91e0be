/* Checks of text and of patterned data. */
#include "test/harness/test.h"

#include <endian.h>

void test_check_text(const char *file, int line, const char *what, const char *actual,
                     const char *expected)
{
    if (actual == NULL || strcmp(actual, expected) != 0)
        test_fail(file, line, "%s is \"%.3000s\", not \"%s\"", what,
                  actual != NULL ? actual : "(null)", expected);
}

void test_check_part(const char *file, int line, const char *what, const char *text,
                     const char *part, bool wanted)
{
    if (text == NULL || (strstr(text, part) != NULL) != wanted)
        test_fail(file, line, "%s %s \"%s\": \"%.1000s\"", what, wanted ? "lacks" : "contains",
                  part, text != NULL ? text : "(null)");
}

/* SplitMix64. */
uint64_t test_random_from(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

static inline uint64_t word_at(uint64_t first, size_t offset)
{
    return htole64(first + offset / 8 * 0x9e3779b97f4a7c15);
}

static inline unsigned char byte_at(uint64_t first, size_t offset)
{
    return (unsigned char)(le64toh(word_at(first, offset)) >> offset % 8 * 8);
}

void test_fill(void *buffer, size_t bytes, uint64_t seed)
{
    unsigned char *data = buffer;
    uint64_t first = test_random_from(&seed);
    size_t at = 0;
    for (; at + 8 <= bytes; at += 8) {
        uint64_t word = word_at(first, at);
        memcpy(data + at, &word, 8);
    }
    for (; at < bytes; at++)
        data[at] = byte_at(first, at);
}

void test_check_filled(const char *file, int line, const void *buffer, size_t bytes, uint64_t seed)
{
    const unsigned char *data = buffer;
    uint64_t first = test_random_from(&seed);
    size_t at = 0;
    for (; at + 8 <= bytes; at += 8) {
        uint64_t word;
        memcpy(&word, data + at, 8);
        if (word != word_at(first, at))
            break;
    }
    for (; at < bytes; at++)
        if (data[at] != byte_at(first, at))
            test_fail(file, line, "byte %zu of %zu is 0x%02x, not 0x%02x", at, bytes, data[at],
                      byte_at(first, at));
}
