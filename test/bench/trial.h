/* The part of the benchmark that needs no MPI: processes sleep until the driver names a kernel,
 * time it for a few milliseconds, and answer. */
#ifndef WEFT_BENCH_TRIAL_H
#define WEFT_BENCH_TRIAL_H

#include <stdbool.h>
#include <stddef.h>

enum { TRIAL_RANKS = 2, TRIAL_MOST_RANKS = 16, TRIAL_MOST_BYTES = 256 << 20 };

/* A kernel sets up, repeats its work `while (trial_step())`, and checks what it received. */
struct kernel {
    const char *name;
    void (*run)(void);
};

struct trial {
    int size; /* TRIAL_RANKS, unless it is set to more before serving: then no rank is bound */
    int rank, other;
    const char *variant;
    size_t bytes;
    char *out, *in;  /* TRIAL_MOST_BYTES each */
    long operations; /* in one step: 1 unless the kernel sets it */
    long steps_left; /* in this batch; equal on both ranks */
};

extern struct trial trial;

/* Serves the driver whose pipes are in `folder`, until it hangs up. `families` and each family end
 * with a null. `settle` ends every batch of steps, and returns once both ranks have called it. */
void trial_serve(const char *folder, int rank, int cpu, const char *library,
                 const struct kernel *const *families, void (*settle)(void));

/* Ends this process with its parent, or after a while: a rank whose partner has crashed would spin
 * for ever. trial_serve lifts the time limit whenever it sleeps. */
void trial_limit_life(void);

bool trial_next_batch(void);

static inline bool trial_step(void)
{
    return trial.steps_left-- > 0 || trial_next_batch();
}

bool trial_variant_is(const char *name);

/* Waits for the other rank, through shared memory. */
void trial_meet(void);
void trial_meet_polling(void (*poll)(void));

/* Each rank has a stream of doubles, which is new in every trial. */
double trial_value(int rank, size_t index);
void trial_fill(void *memory, size_t bytes);

/* These end the process unless `got` holds a rank's stream, or the sum of all, from `offset` on.
 */
void trial_expect(const void *got, int rank, size_t offset, size_t bytes);
void trial_expect_sum(const void *got, size_t offset, size_t bytes);
void trial_require(bool holds, const char *what);

#endif
