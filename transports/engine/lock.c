#include "transports/engine/lock.h"

#include "transports/engine/path.h"
#include "transports/engine/progress.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

bool weft_threaded;

/* A holder never blocks and waiters drop the lock when it is wanted, so it is held briefly. */
static atomic_bool taken;
static atomic_uint contenders;
static _Thread_local unsigned depth;

/* One thread sleeps on the descriptors, and the others on `calls`. Any thread that leaves a call
 * may have done what they wait for, so it wakes them all. */
static unsigned sleepers;
static bool one_watches;
static atomic_uint calls;
static struct weft_watch bell = {.fd = -1};

/* Many programs that ask for threads call MPI from the first alone. Until another calls, that one
 * takes the lock with plain stores, and it is the other that pays for the race. */
static _Thread_local bool is_favoured;
static atomic_bool favoured_holds, favour_ended;

static void contend(void)
{
    atomic_fetch_add_explicit(&contenders, 1, memory_order_relaxed);
    while (atomic_load_explicit(&taken, memory_order_relaxed) ||
           atomic_exchange_explicit(&taken, true, memory_order_acquire))
        sched_yield();
    if (!atomic_load_explicit(&favour_ended, memory_order_relaxed)) {
        atomic_store(&favour_ended, true);
        syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
        while (atomic_load_explicit(&favoured_holds, memory_order_acquire))
            sched_yield();
    }
    atomic_fetch_sub_explicit(&contenders, 1, memory_order_relaxed);
}

static inline void take(void)
{
    if (weft_likely(is_favoured)) {
        atomic_store_explicit(&favoured_holds, true, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
        if (weft_likely(!atomic_load_explicit(&favour_ended, memory_order_relaxed)))
            return;
        is_favoured = false;
        atomic_store_explicit(&favoured_holds, false, memory_order_release);
    }
    if (!atomic_load_explicit(&favour_ended, memory_order_relaxed) ||
        atomic_exchange_explicit(&taken, true, memory_order_acquire))
        contend();
}

static inline void give(void)
{
    atomic_store_explicit(is_favoured ? &favoured_holds : &taken, false, memory_order_release);
}

void weft_lock_enable(void)
{
    is_favoured = syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
    weft_threaded = true;
}

static void wake_sleepers(void)
{
    sleepers = 0;
    atomic_fetch_add_explicit(&calls, 1, memory_order_relaxed);
    syscall(SYS_futex, &calls, FUTEX_WAKE_PRIVATE, INT32_MAX);
    if (one_watches)
        eventfd_write(bell.fd, 1);
}

void weft_lock_acquire(void)
{
    if (depth++ == 0)
        take();
}

void weft_lock_release(void)
{
    if (--depth > 0)
        return;
    if (weft_unlikely(sleepers > 0))
        wake_sleepers();
    give();
}

unsigned weft_lock_drop(void)
{
    unsigned held = depth;
    depth = 0;
    if (held > 0)
        give();
    return held;
}

void weft_lock_retake(unsigned held)
{
    if (held > 0)
        take();
    depth = held;
}

bool weft_lock_is_wanted(void)
{
    return atomic_load_explicit(&contenders, memory_order_relaxed) > 0;
}

void weft_lock_notify(void)
{
    if (sleepers > 0)
        wake_sleepers();
}

void weft_lock_sleep(long microseconds)
{
    unsigned seen = atomic_load_explicit(&calls, memory_order_relaxed);
    bool watches = !one_watches;
    one_watches = true;
    sleepers++;
    unsigned held = weft_lock_drop();
    if (watches) {
        weft_watches_sleep(microseconds);
    } else {
        struct timespec limit = {microseconds / 1000000, microseconds % 1000000 * 1000};
        syscall(SYS_futex, &calls, FUTEX_WAIT_PRIVATE, seen, &limit);
    }
    weft_lock_retake(held);
    if (atomic_load_explicit(&calls, memory_order_relaxed) == seen)
        sleepers--;
    if (watches) {
        eventfd_t rings;
        one_watches = false;
        if (weft_threaded)
            eventfd_read(bell.fd, &rings);
    }
}

/* Only the sleeper may silence its bell. */
static void leave_ringing(struct weft_watch *watch)
{
    (void)watch;
}

weft_status weft_lock_open(void)
{
    if (!weft_threaded)
        return WEFT_OK;
    bell = (struct weft_watch){eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), leave_ringing};
    if (bell.fd < 0)
        return weft_fail(WEFT_FAILED, "cannot create an eventfd: %s.\nRaise 'ulimit -n'.",
                         strerror(errno));
    weft_watch(&bell, EPOLLIN);
    return WEFT_OK;
}

void weft_lock_close(void)
{
    if (bell.fd >= 0)
        close(bell.fd);
    bell.fd = -1;
}
