/* A collective under way, and what algorithms are written with.
 *
 * An algorithm is a function that returns true when it has finished. It reads as blocking code, and
 * in a blocking call it is: every await waits on the spot. Otherwise an await that is not ready
 * returns false, and the function is called again later, with the same arguments, to go on from
 * there. So what must outlive an await is kept in the step, or computed before WEFT_BEGIN.
 *
 *     WEFT_BEGIN(step);
 *     weft_send_to(step, crew, peer, data);
 *     WEFT_AWAIT_MESSAGES(step);
 *     WEFT_AWAIT(step, another_algorithm(step + 1, crew, data));
 *     WEFT_END(step);
 */
#ifndef WEFT_COLL_CALL_H
#define WEFT_COLL_CALL_H

#include "coll/collective.h"
#include "coll/crew.h"
#include "runtime/memory.h"

#include <string.h>

enum { WEFT_DEEPEST_STEP = 8, WEFT_USUAL_MESSAGES = 16 };

struct weft_step {
    struct weft_call *call;
    int resume_at;
    int index;     /* the algorithm's own, as are... */
    size_t offset; /* ...this, and... */
    char *data;    /* ...this */
    char *scratch; /* from weft_step_reserve until the end */
    _Alignas(16) char room[208];
};

struct weft_message {
    struct weft_op op;
    bool incoming;
};

struct weft_call {
    const struct weft_collective *what;
    struct weft_team *team;
    struct weft_envelope envelope;
    uint32_t signature;
    bool blocking;
    struct weft_board *board; /* of a pair, once this call has entered it */
    uint64_t polls, suspected_ns;
    int posted, settled, capacity;
    struct weft_message *messages;
    struct weft_task task, *done;
    struct weft_step steps[WEFT_DEEPEST_STEP + 1];
    struct weft_message usual_messages[WEFT_USUAL_MESSAGES];
};

/* Memory for passing use, aligned for any type. */
void *weft_scratch_take(size_t bytes);
void weft_scratch_return(void *memory);

static inline void weft_step_init(struct weft_step *step, struct weft_call *call)
{
    step->call = call;
    step->resume_at = 0;
    step->scratch = step->room;
}

/* At most once in an algorithm. */
static inline char *weft_step_reserve(struct weft_step *step, size_t bytes)
{
    if (bytes > sizeof step->room)
        step->scratch = weft_scratch_take(bytes);
    return step->scratch;
}

static inline bool weft_step_finish(struct weft_step *step)
{
    if (step->scratch != step->room)
        weft_scratch_return(step->scratch);
    return true;
}

#define WEFT_BEGIN(step)                                                                           \
    switch ((step)->resume_at) {                                                                   \
    default:

#define WEFT_RESUME_UNTIL(step, ready)                                                             \
    do {                                                                                           \
        (step)->resume_at = __LINE__;                                                              \
        __attribute__((fallthrough));                                                              \
    case __LINE__:                                                                                 \
        if (!(ready))                                                                              \
            return false;                                                                          \
    } while (0)

#define WEFT_AWAIT(step, algorithm)                                                                \
    do {                                                                                           \
        weft_step_init((step) + 1, (step)->call);                                                  \
        WEFT_RESUME_UNTIL(step, algorithm);                                                        \
    } while (0)

#define WEFT_AWAIT_MESSAGES(step)                                                                  \
    WEFT_RESUME_UNTIL(step, !(step)->call->posted || weft_call_settle((step)->call))

#define WEFT_END(step)                                                                             \
    }                                                                                              \
    return weft_step_finish(step)

/* Comes before posting more than WEFT_USUAL_MESSAGES between two awaits. */
void weft_expect_messages(struct weft_step *step, int count);

void weft_send_to(struct weft_step *step, const struct weft_crew *crew, int member,
                  struct weft_buffer data);
void weft_recv_from(struct weft_step *step, const struct weft_crew *crew, int member,
                    struct weft_buffer data);

/* Whether every message posted has been sent or received. */
bool weft_call_settle(struct weft_call *call);

/* The algorithm for the call's whole description. */
bool weft_call_advance(struct weft_call *call);

/* Copies a stream. No argument's address is taken, so that the plain case stays in registers. */
static inline void weft_assign(struct weft_buffer to, struct weft_buffer from)
{
    if (to.layout || from.layout) {
        if (to.base != from.base || to.layout != from.layout)
            weft_buffer_copy(&(struct weft_buffer){to.base, to.bytes, to.layout},
                             &(struct weft_buffer){from.base, from.bytes, from.layout}, from.bytes);
    } else if (to.base != from.base && from.bytes) {
        memcpy(to.base, from.base, from.bytes);
    }
}

#endif
