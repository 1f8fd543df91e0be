/* The two locks of one rank's part of a window. Ranks that have the part mapped take them
 * themselves, and its owner takes them for all others, so both kinds exclude each other. */
#ifndef WEFT_MPI_RMA_CONTROL_H
#define WEFT_MPI_RMA_CONTROL_H

#include "coll/kernels.h"
#include "runtime/status.h"
#include "transports/layout/layout.h"

#include <stdatomic.h>
#include <string.h>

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

void weft_control_release(struct weft_control *control, enum weft_hold hold);

/* In place of an operation: the operand is a new value followed by the expected one. */
#define WEFT_OP_COMPARE_AND_SWAP WEFT_OP_USER

/* Updates are made in pieces whose length is a multiple of this, which every element's divides. */
enum { WEFT_UPDATE_GRAIN = 480, WEFT_UPDATE_PIECE = 32 * WEFT_UPDATE_GRAIN };

/* An accumulate, or a piece of one. Operand and fetched values are packed streams. */
struct weft_update {
    enum weft_operation operation;
    enum weft_element element;
    size_t offset, bytes; /* in the target's stream */
    const void *operand;
    void *fetched; /* or NULL */
};

static inline size_t weft_operand_bytes(enum weft_operation operation, size_t bytes)
{
    return operation == WEFT_OP_NO_OP ? 0 : bytes << (operation == WEFT_OP_COMPARE_AND_SWAP);
}

/* A word is what one-sided programs move most, and a call would cost more than the move. */
static inline void weft_move(void *to, const void *from, size_t bytes)
{
    if (bytes == sizeof(uint64_t))
        memmove(to, from, sizeof(uint64_t));
    else
        memmove(to, from, bytes);
}

static inline bool weft_same_bytes(const void *a, const void *b, size_t bytes)
{
    return (bytes == sizeof(uint64_t) ? memcmp(a, b, sizeof(uint64_t)) : memcmp(a, b, bytes)) == 0;
}

/* The sums that counters make, without a kernel's call. */
static inline bool weft_add_word(void *word, const void *operand, enum weft_element element)
{
    union {
        uint64_t integer;
        double real;
    } sum, term;
    memcpy(&sum, word, sizeof sum);
    memcpy(&term, operand, sizeof term);
    if (element == WEFT_ELEMENT_DOUBLE)
        sum.real += term.real;
    else if (element == WEFT_ELEMENT_INT64 || element == WEFT_ELEMENT_UINT64)
        sum.integer += term.integer;
    else
        return false;
    memcpy(word, &sum, sizeof sum);
    return true;
}

/* Returns whether the values may have changed. */
static inline __attribute__((always_inline)) bool
weft_update_values(void *values, bool packed, const struct weft_update *update)
{
    const char *operand = update->operand;
    size_t bytes = update->bytes;
    if (update->fetched)
        weft_move(update->fetched, values, bytes);
    if (update->operation == WEFT_OP_NO_OP)
        return false;
    if (update->operation == WEFT_OP_COMPARE_AND_SWAP &&
        !weft_same_bytes(values, operand + bytes, bytes))
        return false;

    if (update->operation == WEFT_OP_SUM && bytes == sizeof(uint64_t) && !packed &&
        weft_add_word(values, operand, update->element))
        return true;

    if (update->operation >= WEFT_OP_REPLACE)
        weft_move(values, operand, bytes);
    else if (packed)
        weft_combine_streams(update->operation, update->element, values, values, operand, bytes);
    else
        weft_elements[update->element].kernels[update->operation](values, values, operand, bytes);
    return true;
}

void weft_control_await_update(struct weft_control *control);
void weft_update_through_layout(const struct weft_buffer *target, const struct weft_update *update);

/* Atomic against every other update under this control. A target with a layout takes at most
 * WEFT_UPDATE_PIECE bytes at a time. */
static inline __attribute__((always_inline)) void weft_update(struct weft_control *control,
                                                              const struct weft_buffer *target,
                                                              const struct weft_update *update)
{
    while (weft_unlikely(atomic_exchange_explicit(&control->updating, true, memory_order_acquire)))
        weft_control_await_update(control);
    if (weft_unlikely(target->layout))
        weft_update_through_layout(target, update);
    else
        weft_update_values((char *)target->base + update->offset, false, update);
    atomic_store_explicit(&control->updating, false, memory_order_release);
}

#endif
