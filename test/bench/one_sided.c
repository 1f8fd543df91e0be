/* One-sided kernels: rank 0 works on rank 1's window, which the variant makes allocated or created.
 * With passive targets, rank 1 waits inside MPI. */
#include "test/bench/kernels.h"

#include <stdint.h>
#include <string.h>

enum { TARGET = 1, BURST = 64, FLUSH_CHECKS = 5 };

static MPI_Win window;
static void *memory;

static void open_window(size_t bytes)
{
    memory = trial.in;
    if (trial_variant_is("created"))
        MPI_Win_create(memory, (MPI_Aint)bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    else
        MPI_Win_allocate((MPI_Aint)bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&memory,
                         &window);
}

static void close_window(void)
{
    MPI_Win_free(&window);
}

static void expect_put(size_t bytes)
{
    if (trial.rank == TARGET)
        trial_expect(memory, 0, 0, bytes);
}

static void put_all(void)
{
    MPI_Put(trial.out, (int)trial.bytes, MPI_BYTE, TARGET, 0, (int)trial.bytes, MPI_BYTE, window);
}

/* Repeats `access` and a flush inside one passive epoch; returns how often. */
static inline long repeat_flushed(void (*access)(long step))
{
    long steps = 0;
    MPI_Win_lock_all(0, window);
    MPI_Win_sync(window);
    for (; trial_step(); steps++) {
        if (trial.rank != TARGET) {
            access(steps);
            MPI_Win_flush(TARGET, window);
        }
    }
    MPI_Win_sync(window);
    MPI_Win_unlock_all(window);
    return steps;
}

static void put_once(long step)
{
    (void)step;
    put_all();
}

static void make_progress(void)
{
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

static double quiet_until;

static void make_progress_later(void)
{
    if (MPI_Wtime() > quiet_until)
        make_progress();
}

/* A flush that returns before the target has the data would be quick, but is no flush. */
static void expect_flush_to_deliver(void)
{
    MPI_Win_lock_all(0, window);
    for (int64_t word = 0; word < FLUSH_CHECKS; word++) {
        trial_meet_polling(make_progress);
        if (trial.rank != TARGET) {
            MPI_Put(&word, 1, MPI_INT64_T, TARGET, 0, 1, MPI_INT64_T, window);
            MPI_Win_flush(TARGET, window);
        }
        quiet_until = MPI_Wtime() + 100e-6;
        trial_meet_polling(make_progress_later);
        trial_require(trial.rank != TARGET || *(volatile int64_t *)memory == word,
                      "MPI_Win_flush returned before the target had the data");
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_unlock_all(window);
}

static void put(void)
{
    open_window(trial.bytes);
    trial_fill(trial.out, trial.bytes);
    repeat_flushed(put_once);
    expect_put(trial.bytes);
    if (trial.bytes == sizeof(int64_t))
        expect_flush_to_deliver();
    close_window();
}

static void put_burst(long step)
{
    (void)step;
    int count = (int)trial.bytes;
    for (MPI_Aint at = 0; at < (MPI_Aint)BURST * count; at += count)
        MPI_Put(trial.out + at, count, MPI_BYTE, TARGET, at, count, MPI_BYTE, window);
}

static void put_stream(void)
{
    open_window(BURST * trial.bytes);
    trial_fill(trial.out, BURST * trial.bytes);
    trial.operations = BURST;
    repeat_flushed(put_burst);
    expect_put(BURST * trial.bytes);
    close_window();
}

static void get_once(long step)
{
    (void)step;
    MPI_Get(trial.out, (int)trial.bytes, MPI_BYTE, TARGET, 0, (int)trial.bytes, MPI_BYTE, window);
}

static void get(void)
{
    open_window(trial.bytes);
    trial_fill(memory, trial.bytes);
    repeat_flushed(get_once);
    if (trial.rank != TARGET)
        trial_expect(trial.out, TARGET, 0, trial.bytes);
    close_window();
}

static void add_once(long step)
{
    (void)step;
    int count = (int)(trial.bytes / sizeof(double));
    MPI_Accumulate(trial.out, count, MPI_DOUBLE, TARGET, 0, count, MPI_DOUBLE, MPI_SUM, window);
}

static void accumulate(void)
{
    size_t count = trial.bytes / sizeof(double);
    open_window(trial.bytes);
    memset(memory, 0, trial.bytes);
    for (size_t i = 0; i < count; i++)
        ((double *)trial.out)[i] = (double)(i + 1);
    long steps = repeat_flushed(add_once);
    for (size_t i = 0; trial.rank == TARGET && i < count; i++)
        trial_require(((double *)memory)[i] == (double)(steps * (i + 1)), "wrong sum");
    close_window();
}

static int64_t operand, expected, fetched;

static void fetch_and_add_once(long step)
{
    (void)step;
    operand = 1;
    MPI_Fetch_and_op(&operand, &fetched, MPI_INT64_T, TARGET, 0, MPI_SUM, window);
}

static void swap_in_next(long step)
{
    expected = step;
    operand = step + 1;
    MPI_Compare_and_swap(&operand, &expected, &fetched, MPI_INT64_T, TARGET, 0, window);
}

static inline void count_up(void (*increment)(long step))
{
    open_window(sizeof fetched);
    memset(memory, 0, sizeof fetched);
    long steps = repeat_flushed(increment);
    trial_require((trial.rank == TARGET ? *(int64_t *)memory : fetched + 1) == steps,
                  "wrong count");
    close_window();
}

static void fetch_and_op(void)
{
    count_up(fetch_and_add_once);
}

static void compare_and_swap(void)
{
    count_up(swap_in_next);
}

static void lock_put(void)
{
    open_window(trial.bytes);
    trial_fill(trial.out, trial.bytes);
    while (trial_step()) {
        if (trial.rank != TARGET) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window);
            put_all();
            MPI_Win_unlock(TARGET, window);
        }
    }
    MPI_Win_lock(MPI_LOCK_SHARED, trial.rank, 0, window);
    expect_put(trial.bytes);
    MPI_Win_unlock(trial.rank, window);
    close_window();
}

static void fence_put(void)
{
    open_window(trial.bytes);
    trial_fill(trial.out, trial.bytes);
    MPI_Win_fence(0, window);
    while (trial_step()) {
        if (trial.rank != TARGET)
            put_all();
        MPI_Win_fence(0, window);
    }
    expect_put(trial.bytes);
    close_window();
}

static void post_start_put(void)
{
    MPI_Group everyone;
    MPI_Group partner;
    MPI_Comm_group(MPI_COMM_WORLD, &everyone);
    MPI_Group_incl(everyone, 1, &trial.other, &partner);
    open_window(trial.bytes);
    trial_fill(trial.out, trial.bytes);
    while (trial_step()) {
        if (trial.rank == TARGET) {
            MPI_Win_post(partner, 0, window);
            MPI_Win_wait(window);
        } else {
            MPI_Win_start(partner, 0, window);
            put_all();
            MPI_Win_complete(window);
        }
    }
    expect_put(trial.bytes);
    close_window();
    MPI_Group_free(&partner);
    MPI_Group_free(&everyone);
}

static void window_life(void)
{
    trial_fill(trial.out, trial.bytes);
    while (trial_step()) {
        open_window(trial.bytes);
        MPI_Win_fence(0, window);
        if (trial.rank != TARGET)
            put_all();
        MPI_Win_fence(0, window);
        expect_put(trial.bytes);
        close_window();
    }
}

const struct kernel one_sided_kernels[] = {
    {"put", put},
    {"put_stream", put_stream},
    {"get", get},
    {"accumulate", accumulate},
    {"fetch_and_op", fetch_and_op},
    {"compare_and_swap", compare_and_swap},
    {"lock_put", lock_put},
    {"fence_put", fence_put},
    {"post_start_put", post_start_put},
    {"window_life", window_life},
    {NULL, NULL},
};
