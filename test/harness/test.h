/* Tests in C, run by googletest. docs/testing.md shows how to write and run one. */
#ifndef WEFT_TEST_HARNESS_TEST_H
#define WEFT_TEST_HARNESS_TEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define TEST_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Both are followed by the test's body. A FULL_TEST runs only under --full. */
#define TEST(suite, name) TEST_DEFINE(suite, name, false)
#define FULL_TEST(suite, name) TEST_DEFINE(suite, name, true)

/* A failed check ends the test, from any depth of calls. In an MPI test it ends the job. */
#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK_MSG(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))
#define CHECK(condition) CHECK_MSG(condition, "not true: %s", #condition)
#define CHECK_EQ(actual, expected)                                                                 \
    test_check_equal(__FILE__, __LINE__, #actual, (long long)(actual), (long long)(expected))
#define CHECK_STR(actual, expected) test_check_text(__FILE__, __LINE__, #actual, actual, expected)
#define CHECK_CONTAINS(text, part) test_check_part(__FILE__, __LINE__, #text, text, part, true)
#define CHECK_LACKS(text, part) test_check_part(__FILE__, __LINE__, #text, text, part, false)

/* For a test that does not apply, such as one for three ranks in a job of two. */
#define SKIP(...) test_skip(__VA_ARGS__)

/* For a test bed: its absence is a skip by hand, and a failure where $CI is set. */
#define NEED(condition, what) ((condition) ? (void)0 : test_lacks(__FILE__, __LINE__, what))

extern bool test_full;  /* --full: long matrices are wanted */
extern bool test_light; /* --light: an emulated or crowded test bed, so do little */

/* Picks a count or a size for the mode of this run. */
long test_scale(long light, long usual, long full);

/* Seeded by --seed and the test's name: every run, and every rank, draws the same numbers. */
uint64_t test_random(void);
uint64_t test_random_below(uint64_t limit);

/* The same generator on the caller's own state, for a stream of one rank or thread. */
uint64_t test_random_from(uint64_t *state);

/* Bytes that depend on seed and position, in either byte order. */
void test_fill(void *buffer, size_t bytes, uint64_t seed);
#define CHECK_FILLED(buffer, bytes, seed) test_check_filled(__FILE__, __LINE__, buffer, bytes, seed)

/* Zeroed memory, and formatted text, that are freed when the test ends. Main thread only. */
void *test_alloc(size_t bytes);
TEST_PRINTF(1) char *test_format(const char *format, ...);

/* Calls undo(argument) when the test ends, however it ends; the last one deferred goes first. */
void test_defer(void (*undo)(void *), void *argument);

/* The rest serves the macros. */
struct test_case {
    const char *suite, *name, *file;
    int line;
    bool full_only;
    void (*body)(void);
};

#define TEST_DEFINE(suite, name, full_only)                                                        \
    static void test_##suite##_##name(void);                                                       \
    __attribute__((constructor)) static void add_##suite##_##name(void)                            \
    {                                                                                              \
        test_add(#suite, #name, __FILE__, __LINE__, full_only, test_##suite##_##name);             \
    }                                                                                              \
    static void test_##suite##_##name(void)

void test_add(const char *suite, const char *name, const char *file, int line, bool full_only,
              void (*body)(void));
__attribute__((noreturn))
TEST_PRINTF(3) void test_fail(const char *file, int line, const char *format, ...);
__attribute__((noreturn)) TEST_PRINTF(1) void test_skip(const char *format, ...);
__attribute__((noreturn)) void test_lacks(const char *file, int line, const char *what);
void test_check_text(const char *file, int line, const char *what, const char *actual,
                     const char *expected);
void test_check_part(const char *file, int line, const char *what, const char *text,
                     const char *part, bool wanted);
void test_check_filled(const char *file, int line, const void *buffer, size_t bytes, uint64_t seed);

static inline void test_check_equal(const char *file, int line, const char *what, long long actual,
                                    long long expected)
{
    if (actual != expected)
        test_fail(file, line, "%s is %lld, not %lld", what, actual, expected);
}

#endif
