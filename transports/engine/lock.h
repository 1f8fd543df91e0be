/* The one lock, taken only if the program asked for MPI_THREAD_MULTIPLE. It is recursive, for
 * users' callbacks, and is dropped whole while waiting. */
#ifndef WEFT_ENGINE_LOCK_H
#define WEFT_ENGINE_LOCK_H

#include "runtime/status.h"

#include <stdbool.h>

/* Set by weft_lock_enable, which comes before weft_engine_open, and then never changed. */
extern __attribute__((visibility("hidden"))) bool weft_threaded;

void weft_lock_enable(void);
void weft_lock_acquire(void);
void weft_lock_release(void);

/* For waiting; without threads these have no lock to drop. */
unsigned weft_lock_drop(void);
void weft_lock_retake(unsigned depth);
bool weft_lock_is_wanted(void);

/* weft_watches_sleep without the lock, also ended by another thread's call. */
void weft_lock_sleep(long microseconds);

/* Wakes the sleeping threads: this one has made progress, perhaps for them. */
void weft_lock_notify(void);

weft_status weft_lock_open(void);
void weft_lock_close(void);

static inline bool weft_lock_scope_begin(void)
{
    if (weft_likely(!weft_threaded))
        return false;
    weft_lock_acquire();
    return true;
}

static inline void weft_lock_scope_end(const bool *locked)
{
    if (weft_unlikely(*locked))
        weft_lock_release();
}

/* Holds the lock to the end of the enclosing block. */
#define WEFT_LOCK_SCOPE                                                                            \
    __attribute__((cleanup(weft_lock_scope_end), unused)) const bool weft_locked =                 \
        weft_lock_scope_begin()

#endif
