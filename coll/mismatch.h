/* Members that disagree about a collective end the job, with both sides named. */
#ifndef WEFT_COLL_MISMATCH_H
#define WEFT_COLL_MISMATCH_H

#include "coll/call.h"
#include "runtime/clock.h"

/* Where each field of a signature starts. Roots are kept modulo their field, and sizes hashed. */
enum {
    WEFT_SIGNATURE_FORM = 5,
    WEFT_SIGNATURE_OPERATION = 7,
    WEFT_SIGNATURE_ROOT = 11,
    WEFT_SIGNATURE_SIZE = 21,
    WEFT_SIGNED_ROOTS = 1 << (WEFT_SIGNATURE_SIZE - WEFT_SIGNATURE_ROOT)
};

static inline uint32_t weft_size_hash(size_t bytes)
{
    return (uint32_t)(bytes * 0x9e3779b97f4a7c15U >> (32 + WEFT_SIGNATURE_SIZE));
}

/* The two sides of a team name the root differently, and may use different sizes. */
static inline uint32_t weft_signature_of(const struct weft_collective *what, bool two_sides)
{
    uint32_t signature = what->kind | (uint32_t)what->form << WEFT_SIGNATURE_FORM;
    if (what->reduction)
        signature |= (what->reduction->operation + 1U) << WEFT_SIGNATURE_OPERATION;
    if (two_sides)
        return signature;
    return signature | (uint32_t)what->root % WEFT_SIGNED_ROOTS << WEFT_SIGNATURE_ROOT |
           weft_size_hash(what->bytes) << WEFT_SIGNATURE_SIZE;
}

/* What one rank is known to have called. */
struct weft_account {
    int rank;
    int32_t number;
    uint32_t signature;
    size_t bytes; /* SIZE_MAX if unknown */
};

__attribute__((cold)) _Noreturn void weft_mismatch(struct weft_account one,
                                                   struct weft_account other);
__attribute__((cold)) _Noreturn void weft_mismatch_in_message(const struct weft_call *call,
                                                              const struct weft_op *received);

/* Members in different calls may wait for messages that never come, while others lie unread. So a
 * blocking call looks around now and then while it waits. */
static inline bool weft_time_to_suspect(struct weft_call *call)
{
    enum { INTERVAL_NS = 1000000 };
    if (++call->polls % 16)
        return false;
    uint64_t now = weft_now_ns();
    if (call->polls > 16 && now - call->suspected_ns < INTERVAL_NS)
        return false;
    call->suspected_ns = now;
    return call->polls > 16;
}

void weft_look_for_mismatch(const struct weft_call *call);

/* From now on, a collective's message that is still unread when the job ends is a mismatch. */
void weft_watch_for_leftovers(void);

#endif
