/* Collects, selects and executes tests. */
#include "test/harness/runner.h"

#include <fnmatch.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct deferred {
    void (*undo)(void *);
    void *argument;
    struct deferred *next;
};

bool test_full, test_light;
struct test_hooks test_hooks;

static struct test_case *tests;
static size_t test_count;
static uint64_t seed = 1, random_state;

static const struct test_case *current;
static struct test_result result;
static struct deferred *deferred;
static jmp_buf test_end;
static pthread_t main_thread;
static pid_t main_process;

static void *must_have(void *memory)
{
    if (memory == NULL) {
        perror("test harness");
        abort();
    }
    return memory;
}

void test_add(const char *suite, const char *name, const char *file, int line, bool full_only,
              void (*body)(void))
{
    tests = must_have(realloc(tests, (test_count + 1) * sizeof *tests));
    tests[test_count++] = (struct test_case){suite, name, file, line, full_only, body};
}

void test_defer(void (*undo)(void *), void *argument)
{
    struct deferred *step = must_have(malloc(sizeof *step));
    *step = (struct deferred){undo, argument, deferred};
    deferred = step;
}

void *test_alloc(size_t bytes)
{
    void *memory = must_have(calloc(1, bytes > 0 ? bytes : 1));
    test_defer(free, memory);
    return memory;
}

char *test_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    test_defer(free, must_have(length < 0 ? NULL : text));
    return text;
}

long test_scale(long light, long usual, long full)
{
    return test_light ? light : test_full ? full : usual;
}

uint64_t test_random(void)
{
    return test_random_from(&random_state);
}

uint64_t test_random_below(uint64_t limit)
{
    return test_random() % limit;
}

void test_fail(const char *file, int line, const char *format, ...)
{
    struct test_result failure = {.verdict = TEST_FAILED, .file = file, .line = line};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure.text, sizeof failure.text, format, arguments);
    va_end(arguments);

    if (test_hooks.failed != NULL)
        test_hooks.failed(current, &failure);
    if (getpid() != main_process || !pthread_equal(pthread_self(), main_thread)) {
        fprintf(stderr, "%s:%d: %s\n", file, line, failure.text);
        _exit(1);
    }
    result = failure;
    longjmp(test_end, 1);
}

void test_skip(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    result.verdict = TEST_SKIPPED;
    longjmp(test_end, 1);
}

void test_lacks(const char *file, int line, const char *what)
{
    const char *ci = getenv("CI");
    if (ci != NULL && ci[0] != '\0')
        test_fail(file, line, "needs %s", what);
    test_skip("needs %s", what);
}

const struct test_result *test_execute(const struct test_case *test)
{
    current = test;
    result.verdict = TEST_PASSED;
    random_state = seed;
    for (const char *c = test_format("%s.%s", test->suite, test->name); *c != '\0'; c++)
        random_state = test_random() ^ (unsigned char)*c;

    if (setjmp(test_end) == 0) {
        if (test_hooks.before != NULL)
            test_hooks.before();
        test->body();
    }
    /* A step that fails jumps back to above, and the remaining ones still run. */
    while (deferred != NULL) {
        struct deferred step = *deferred;
        free(deferred);
        deferred = step.next;
        step.undo(step.argument);
    }
    if (test_hooks.after != NULL)
        test_hooks.after();
    return &result;
}

/* A pattern is a glob for SUITE or SUITE.NAME; one that starts with '-' excludes. */
static bool is_selected(const struct test_case *test, int argc, char **argv)
{
    char name[256];
    snprintf(name, sizeof name, "%s.%s", test->suite, test->name);
    bool restricted = false, included = false;
    for (int i = 1; i < argc; i++) {
        if (strncmp(argv[i], "--", 2) == 0)
            continue;
        bool excludes = argv[i][0] == '-';
        const char *pattern = argv[i] + excludes;
        bool matches = fnmatch(pattern, name, 0) == 0 || fnmatch(pattern, test->suite, 0) == 0;
        if (excludes && matches)
            return false;
        restricted |= !excludes;
        included |= matches;
    }
    return (included || !restricted) && (test_full || !test->full_only);
}

/* Ranks of one job may come from different builds, so the order must not be the linker's. */
static int by_suite_and_place(const void *left, const void *right)
{
    const struct test_case *a = left, *b = right;
    int order = strcmp(a->suite, b->suite);
    if (order == 0)
        order = strcmp(a->file, b->file);
    if (order == 0)
        order = a->line - b->line;
    return order != 0 ? order : strcmp(a->name, b->name);
}

int test_main(int argc, char **argv, bool silent)
{
    bool list = false, may_be_empty = false;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--full") == 0) {
            test_full = true;
        } else if (strcmp(argv[i], "--light") == 0) {
            test_light = true;
        } else if (strcmp(argv[i], "--list") == 0) {
            list = true;
        } else if (strcmp(argv[i], "--may-be-empty") == 0) {
            may_be_empty = true;
        } else if (strncmp(argv[i], "--seed=", 7) == 0) {
            seed = strtoull(argv[i] + 7, NULL, 0);
        } else if (strncmp(argv[i], "--", 2) == 0) {
            fprintf(stderr, "usage: %s [--full] [--light] [--list] [--seed=N] [[-]PATTERN...]\n",
                    argv[0]);
            return 2;
        }
    }

    size_t selected = 0;
    for (size_t i = 0; i < test_count; i++)
        if (is_selected(&tests[i], argc, argv))
            tests[selected++] = tests[i];
    if (selected == 0) {
        if (!may_be_empty)
            fprintf(stderr, "%s: no test matches\n", argv[0]);
        return may_be_empty ? 0 : 2;
    }
    qsort(tests, selected, sizeof *tests, by_suite_and_place);

    if (list) {
        for (size_t i = 0; i < selected && !silent; i++)
            printf("%s.%s\n", tests[i].suite, tests[i].name);
        return 0;
    }
    main_thread = pthread_self();
    main_process = getpid();
    setvbuf(stdout, NULL, _IOLBF, 0);
    return test_report_all(tests, selected, silent) ? 0 : 1;
}
