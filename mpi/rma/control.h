/* The two locks of one rank's part of a window. Ranks that have the part mapped take them
 * themselves, and its owner takes them for all others, so both kinds exclude each other. */
#ifndef WEFT_MPI_RMA_CONTROL_H
#define WEFT_MPI_RMA_CONTROL_H

#include "coll/kernels.h"
#include "transports/engine/node.h"
#include "transports/layout/layout.h"

#include <string.h>

#define WEFT_INLINE static inline __attribute__((always_inline))
#define WEFT_NOT_INLINE static __attribute__((noinline))

struct weft_control {
    _Alignas(128) atomic_int holders; /* of MPI_Win_lock's lock: -1 if exclusive */
    _Alignas(128) atomic_bool updating;
};

enum weft_hold { WEFT_HOLD_NONE, WEFT_HOLD_SHARED, WEFT_HOLD_EXCLUSIVE };

static inline bool weft_control_try(struct weft_control *control, enum weft_hold hold)
{
    int seen = atomic_load_explicit(&control->holders, memory_order_relaxed);
    while (hold == WEFT_HOLD_SHARED ? seen >= 0 : seen == 0)
        if (atomic_compare_exchange_weak(&control->holders, &seen,
                                         hold == WEFT_HOLD_SHARED ? seen + 1 : -1))
            return true;
    return false;
}

void weft_wake_node(void);

static inline void weft_control_release(struct weft_control *control, enum weft_hold hold)
{
    if (hold == WEFT_HOLD_EXCLUSIVE)
        atomic_store_explicit(&control->holders, 0, memory_order_release);
    else
        atomic_fetch_sub(&control->holders, 1);
    if (weft_unlikely(weft_node_has_sleepers()))
        weft_wake_node();
}

#define WEFT_OP_COMPARE_AND_SWAP ((enum weft_operation)(WEFT_OP_USER + 1))

/* Long updates are made in pieces of this length, which every element's divides. */
enum { WEFT_UPDATE_PIECE = 32 * 480 };

/* An accumulate, or a piece of one. The values given and fetched are packed streams. */
struct weft_update {
    enum weft_operation operation;
    enum weft_element element;
    size_t offset, bytes; /* in the target's stream */
    const void *operand;  /* in a compare-and-swap, followed by the expected value */
    void *fetched;        /* or NULL */
};

/* A word is what one-sided programs move most, and a call would cost more than the move. */
static inline void weft_move(void *to, const void *from, size_t bytes)
{
    if (bytes == sizeof(uint64_t))
        memmove(to, from, sizeof(uint64_t));
    else
        memmove(to, from, bytes);
}

static inline void weft_pack_inline(const struct weft_buffer *from, size_t offset, void *to,
                                    size_t bytes)
{
    if (weft_unlikely(from->layout))
        weft_pack(from, offset, to, bytes);
    else
        weft_move(to, (const char *)from->base + offset, bytes);
}

static inline void weft_unpack_inline(const struct weft_buffer *to, size_t offset, const void *from,
                                      size_t bytes)
{
    if (weft_unlikely(to->layout))
        weft_unpack(to, offset, from, bytes);
    else
        weft_move((char *)to->base + offset, from, bytes);
}

/* The updates of 4 or 8 `bytes` that counters and locks are made of, without a call. False, with
 * nothing done, for any other, or if the control is busy. Only a compare-and-swap has `compared`.
 */
WEFT_INLINE bool weft_update_word(struct weft_control *control, void *word, size_t bytes,
                                  struct weft_update update, const void *compared)
{
    enum weft_element element = update.element;
    bool adds = update.operation == WEFT_OP_SUM;
    bool is_number = bytes == sizeof(uint32_t)
                         ? element == WEFT_ELEMENT_INT32 || element == WEFT_ELEMENT_UINT32
                         : element == WEFT_ELEMENT_INT64 || element == WEFT_ELEMENT_UINT64 ||
                               element == WEFT_ELEMENT_DOUBLE;
    if (update.bytes != bytes ||
        weft_unlikely(adds ? !is_number : update.operation < WEFT_OP_REPLACE) ||
        weft_unlikely(atomic_exchange(&control->updating, true)))
        return false;
    union {
        uint32_t narrow;
        uint64_t wide;
        double real;
    } old, new;
    memcpy(&old, word, bytes);
    if (update.operation != WEFT_OP_NO_OP && (!compared || memcmp(&old, compared, bytes) == 0)) {
        memcpy(&new, update.operand, bytes);
        if (adds && bytes == sizeof(uint32_t))
            new.narrow += old.narrow;
        else if (adds && element == WEFT_ELEMENT_DOUBLE)
            new.real += old.real;
        else if (adds)
            new.wide += old.wide;
        memcpy(word, &new, bytes);
    }
    atomic_store_explicit(&control->updating, false, memory_order_release);
    if (update.fetched)
        memcpy(update.fetched, &old, bytes);
    return true;
}

/* Atomic against every other update under this control. A target with a layout takes at most
 * WEFT_UPDATE_PIECE bytes at a time. */
void weft_update(struct weft_control *control, const struct weft_buffer *target,
                 const struct weft_update *update);

#endif
