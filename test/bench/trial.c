#include "test/bench/trial.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { PROBE_LINES = 16, PROBE_TRIPS = 16, FEWEST_STEPS = 2, MOST_GROWTH = 16 };
enum { LONGEST_SECONDS = 40, KEPT_BYTES = 64 << 20 };

struct line {
    _Alignas(128) atomic_long value;
};

static struct board {
    struct line arrived[TRIAL_MOST_RANKS], next_steps, probe[PROBE_LINES];
} * board;

static struct {
    double wanted_ns, began, step_ns, line_before, line_after;
    long steps;
    int batches;
    void (*settle)(void);
} timing;

struct trial trial = {.size = TRIAL_RANKS};
static uint64_t seed;

void trial_require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "benchmark: rank %d: %s\n", trial.rank, what);
    _exit(1);
}

void trial_limit_life(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGALRM, SIG_DFL);
    alarm(LONGEST_SECONDS);
}

bool trial_variant_is(const char *name)
{
    return strcmp(trial.variant, name) == 0;
}

double trial_value(int rank, size_t index)
{
    uint64_t mixed = (index * TRIAL_MOST_RANKS + rank + (seed << 32)) * 0x9e3779b97f4a7c15U;
    uint64_t bits = 0x3ff0000000000000U | mixed >> 16 << 4; /* from 1 to 2; all sums are exact */
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

void trial_fill(void *memory, size_t bytes)
{
    double *values = memory;
    int rank = trial.rank;
    for (size_t i = 0; i * sizeof *values < bytes; i++)
        values[i] = trial_value(rank, i);
}

void trial_expect(const void *got, int rank, size_t offset, size_t bytes)
{
    const double *values = got;
    size_t first = offset / sizeof *values;
    size_t count = bytes / sizeof *values;
    bool right = true;
    for (size_t i = 0; i < count; i++)
        right &= values[i] == trial_value(rank, first + i);
    double last = trial_value(rank, first + count);
    right &= memcmp((const char *)&values[count], (char *)&last, bytes % sizeof last) == 0;
    trial_require(right, "wrong data");
}

void trial_expect_sum(const void *got, size_t offset, size_t bytes)
{
    const double *values = got;
    size_t first = offset / sizeof *values;
    bool right = true;
    for (size_t i = 0; i < bytes / sizeof *values; i++) {
        double sum = 0;
        for (int rank = 0; rank < trial.size; rank++)
            sum += trial_value(rank, first + i);
        right &= values[i] == sum;
    }
    trial_require(right, "wrong sum");
}

static double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void post(struct line *line, long value)
{
    atomic_store_explicit(&line->value, value, memory_order_release);
}

static void await(struct line *line, long value)
{
    while (atomic_load_explicit(&line->value, memory_order_acquire) < value) {
    }
}

void trial_meet_polling(void (*poll)(void))
{
    static long meetings;
    post(&board->arrived[trial.rank], ++meetings);
    for (int rank = 0; rank < trial.size; rank++) {
        while (atomic_load(&board->arrived[rank].value) < meetings) {
            if (poll)
                poll();
            if (trial.size > TRIAL_RANKS)
                sched_yield();
        }
    }
}

void trial_meet(void)
{
    trial_meet_polling(NULL);
}

/* How far apart the two cores are just now: the time that a cache line takes from one to the other.
 * A virtual machine's cores move, so only trials that agree in this can be compared. */
static double line_ns(void)
{
    static long trips;
    double sorted[PROBE_LINES];
    trial_meet();
    if (trial.size > TRIAL_RANKS)
        return 0;
    for (int line = 0; line < PROBE_LINES; line++) {
        double began = now_ns();
        for (int trip = 0; trip < PROBE_TRIPS; trip++) {
            trips++;
            if (trial.rank == 0)
                post(&board->probe[line], 2 * trips);
            await(&board->probe[line], 2 * trips + (trial.rank == 0));
            if (trial.rank == 1)
                post(&board->probe[line], 2 * trips + 1);
        }
        double took = (now_ns() - began) / (2 * PROBE_TRIPS);
        int place = line;
        for (; place > 0 && sorted[place - 1] > took; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = took;
    }
    return sorted[PROBE_LINES / 2];
}

/* Batches grow until one lasts long enough. That one counts; those before it warm up. */
static long steps_after(double took)
{
    if (timing.batches > 1 && took > 0.75 * timing.wanted_ns)
        return 0;
    double growth = timing.wanted_ns / took;
    long steps = (long)((double)timing.steps * (growth < MOST_GROWTH ? growth : MOST_GROWTH));
    return steps > FEWEST_STEPS ? steps : FEWEST_STEPS;
}

bool trial_next_batch(void)
{
    timing.settle();
    double took = now_ns() - timing.began;
    if (trial.rank == 0)
        post(&board->next_steps, timing.batches ? steps_after(took) : FEWEST_STEPS);
    trial_meet();
    long steps = atomic_load(&board->next_steps.value);
    timing.line_before = timing.line_after;
    timing.line_after = line_ns();
    if (steps == 0) {
        timing.step_ns = took / (double)timing.steps;
        return false;
    }
    timing.batches++;
    timing.steps = steps;
    trial.steps_left = steps - 1;
    timing.began = now_ns();
    return true;
}

static const struct kernel *find(const struct kernel *const *families, const char *name)
{
    for (; *families; families++)
        for (const struct kernel *kernel = *families; kernel->name; kernel++)
            if (strcmp(kernel->name, name) == 0)
                return kernel;
    trial_require(false, "no such kernel");
    return NULL;
}

static FILE *open_in(const char *folder, const char *name, const char *mode)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, mode);
    trial_require(file != NULL, "cannot open the driver's files");
    return file;
}

static long resident_bytes(void)
{
    char line[256] = "";
    FILE *file = open_in("/proc/self", "statm", "r");
    trial_require(fgets(line, sizeof line, file) != NULL, "cannot read statm");
    fclose(file);
    return strtol(line + strcspn(line, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
}

static void settle_in(const char *folder, int rank, int cpu)
{
    trial.rank = rank;
    trial.other = !rank;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    trial_require(trial.size > TRIAL_RANKS || sched_setaffinity(0, sizeof only, &only) == 0,
                  "cannot bind to a core");

    FILE *file = open_in(folder, "board", "r+");
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
    fclose(file);
    trial.out = aligned_alloc(4096, TRIAL_MOST_BYTES);
    trial.in = aligned_alloc(4096, TRIAL_MOST_BYTES);
    trial_require(board != MAP_FAILED && trial.out && trial.in, "out of memory");
}

/* An order is a line: kernel, variant, bytes, nanoseconds. */
static void obey(char *order, const struct kernel *const *families)
{
    const struct kernel *kernel = find(families, strsep(&order, " "));
    trial.variant = strsep(&order, " ");
    trial_require(order != NULL, "short order");
    trial.bytes = strtoul(order, &order, 10);
    trial.operations = 1;
    trial.steps_left = 0;
    timing.wanted_ns = strtod(order, NULL);
    timing.batches = 0;
    seed++;
    kernel->run();
    /* A dozen sleeping jobs must not each keep half a gigabyte. */
    if (trial.bytes > KEPT_BYTES) {
        madvise(trial.out + KEPT_BYTES, TRIAL_MOST_BYTES - KEPT_BYTES, MADV_DONTNEED);
        madvise(trial.in + KEPT_BYTES, TRIAL_MOST_BYTES - KEPT_BYTES, MADV_DONTNEED);
    }
    timing.settle();
    trial_meet();
}

void trial_serve(const char *folder, int rank, int cpu, const char *library,
                 const struct kernel *const *families, void (*settle)(void))
{
    long resident = resident_bytes();
    trial_limit_life();
    settle_in(folder, rank, cpu);
    timing.settle = settle;
    char name[32];
    snprintf(name, sizeof name, "orders%d", rank);
    FILE *orders = open_in(folder, name, "r");
    FILE *answers = open_in(folder, "answers", "w");
    setlinebuf(answers);
    trial_meet();
    if (rank == 0)
        fprintf(answers, "%ld %.*s\n", resident, (int)strcspn(library, "\n"), library);

    char order[256];
    for (alarm(0); fgets(order, sizeof order, orders); alarm(0)) {
        trial_limit_life();
        obey(order, families);
        if (rank == 0)
            fprintf(answers, "%g %g %g\n", timing.step_ns / (double)trial.operations,
                    timing.line_before, timing.line_after);
    }
    trial_limit_life();
    fclose(orders);
    fclose(answers);
}
