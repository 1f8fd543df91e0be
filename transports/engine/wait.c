/* Waiting: spin for some microseconds, then yield, then sleep. */
#include "runtime/clock.h"
#include "runtime/memory.h"
#include "transports/engine/engine.h"
#include "transports/engine/lock.h"
#include "transports/engine/node.h"
#include "transports/engine/paths.h"
#include "transports/engine/progress.h"
#include "transports/engine/stall.h"

#include <sched.h>

enum {
    SPINS = 64, /* before the first look at the clock */
    SPIN_NS = 10000,
    /* Waking costs some tens of microseconds, which after this long no one notices. */
    YIELD_NS = 5000000,
    CROWDED_YIELD_NS = 1000000,
    YIELDS_PER_WATCH = 8,
    /* Senders do not fence, so one may miss that this rank has just gone to sleep. The first nap
     * is short for that reason; later ones find nothing that a doorbell would not. */
    FIRST_NAP_US = 500,
    LONGEST_NAP_US = 256000
};

/* How long nothing has happened. */
struct idleness {
    unsigned rounds;
    uint64_t since_ns;
    long nap_us;
};

/* Above 0 while yields have lately let something else run here: another job, or other threads. */
static unsigned competition;

/* A process that never yields keeps the CPU for a whole time slice, whereas a sleeper that is woken
 * gets it back at once. So after two such yields close together, this rank sleeps for a while. */
static uint64_t hogged_ns, shun_yields_until_ns;

static bool spinning_pays(void)
{
    return !weft_node.crowded && competition == 0 && !(weft_threaded && weft_lock_is_wanted());
}

static void learn_from_yield(uint64_t before, uint64_t after)
{
    enum {
        SWITCH_NS = 1500,
        MEMORY = 16,
        SLICE_NS = 700000,
        CLOSE_NS = 20000000,
        SHUN_NS = 200000000
    };
    if (after - before > SLICE_NS) {
        if (before - hogged_ns < CLOSE_NS)
            shun_yields_until_ns = after + SHUN_NS;
        hogged_ns = after;
        competition = 0;
    } else if (after - before > SWITCH_NS) {
        competition = MEMORY;
    } else if (competition > 0) {
        competition--;
    }
}

static void yield(void)
{
    unsigned depth = weft_lock_drop();
    uint64_t before = weft_node.crowded ? 0 : weft_now_ns();
    sched_yield();
    uint64_t after = weft_node.crowded ? 0 : weft_now_ns();
    weft_lock_retake(depth);
    learn_from_yield(before, after);
}

static bool is_done(void *op)
{
    return ((struct weft_op *)op)->done;
}

static void nap(struct idleness *idle, bool (*ready)(void *), void *argument)
{
    int limit_us = weft_paths_arm();
    if (weft_progress() || ready(argument)) {
        idle->rounds = 0;
        return;
    }
    long nap_us = limit_us >= 0 && limit_us < idle->nap_us ? limit_us : idle->nap_us;
    if (idle->nap_us < LONGEST_NAP_US)
        idle->nap_us *= 2;
    weft_stall_idle(idle->since_ns, ready == is_done ? argument : NULL);
    weft_lock_sleep(nap_us);
    if (weft_watches_poll())
        idle->nap_us = FIRST_NAP_US;
}

/* Called after `rounds` fruitless rounds in a row. */
__attribute__((noinline)) static void rest(struct idleness *idle, bool (*ready)(void *),
                                           void *argument)
{
    bool spins = spinning_pays();
    if (idle->rounds == 1) {
        idle->since_ns = 0;
        if (weft_threaded)
            weft_lock_notify();
    }
    if (idle->rounds < SPINS) {
        if (spins)
            weft_relax();
        else
            yield();
        return;
    }
    uint64_t now = weft_now_ns();
    if (idle->since_ns == 0) {
        idle->since_ns = now;
        idle->nap_us = FIRST_NAP_US;
    }
    uint64_t waited = now - idle->since_ns;
    if (spins && waited < SPIN_NS)
        weft_relax();
    else if (now < shun_yields_until_ns ||
             waited > (weft_node.crowded ? CROWDED_YIELD_NS : YIELD_NS))
        nap(idle, ready, argument);
    else if (idle->rounds % YIELDS_PER_WATCH != 0 || !weft_watches_poll())
        yield();
}

static inline void wait_until(bool (*ready)(void *), void *argument)
{
    struct idleness idle;
    idle.rounds = 0;
    while (!ready(argument)) {
        if (weft_progress()) {
            idle.rounds = 0;
            /* The work may never end unless another thread gets in. */
            if (weft_unlikely(weft_threaded) && weft_lock_is_wanted() && !ready(argument))
                yield();
        } else if (!ready(argument)) {
            idle.rounds++;
            rest(&idle, ready, argument);
        }
    }
}

void weft_wait_until(bool (*ready)(void *argument), void *argument)
{
    wait_until(ready, argument);
}

void weft_wait(struct weft_op *op)
{
    wait_until(is_done, op);
}

void weft_poll(void)
{
    /* A program that polls seldom must still get its long messages through. */
    enum { MOST_ROUNDS = 256, POLLS_PER_YIELD = 1024 };
    static unsigned fruitless;
    int round = 0;
    while (round < MOST_ROUNDS && weft_progress())
        round++;
    fruitless = round > 0 ? 0 : fruitless + 1;
    if (fruitless > 0 && (!spinning_pays() || fruitless % POLLS_PER_YIELD == 0))
        yield();
}
