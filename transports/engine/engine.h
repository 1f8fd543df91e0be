/* The engine as the layers above see it: matched messages between the ranks of the job.
 * Ranks are the job's own. With threads, callers hold the engine's lock (lock.h). */
#ifndef WEFT_ENGINE_H
#define WEFT_ENGINE_H

#include "runtime/list.h"
#include "runtime/status.h"
#include "transports/layout/layout.h"

#include <stdbool.h>
#include <stdint.h>

enum { WEFT_ANY = -1 };

/* The engine keeps this context for itself. */
#define WEFT_CLOSING_CONTEXT UINT64_MAX

/* What a receive matches. `source` is the sender's rank in the context, not in the job. In a
 * receive, `source` and `tag` may be WEFT_ANY. */
struct weft_envelope {
    uint64_t context;
    int32_t source, tag;
};

/* Work that goes on inside any call that makes progress, never inside a start call or itself. */
struct weft_task {
    void (*run)(struct weft_task *task);
    struct weft_list queue;
    bool scheduled;
};

/* Runs the task once, in the next round of progress: it has work to do. */
void weft_task_schedule(struct weft_task *task);

/* The same for a task that only waits for another rank, so this one may yield or sleep first. */
void weft_task_poll(struct weft_task *task);

/* Takes a task off the schedule, so that its memory can go. */
void weft_task_cancel(struct weft_task *task);

struct weft_index_entry {
    struct weft_envelope key;
    struct weft_list same_key;
    struct weft_index_entry *next_key, **link; /* `link` points here if this is the oldest */
};

/* One send or receive. A start call sets every field, and the engine uses the memory until `done`.
 * The engine holds its own reference to the buffer's layout. */
struct weft_op {
    bool done;
    bool cancelled;
    uint8_t stage;
    uint32_t signature;            /* of a done receive: the sender's */
    struct weft_envelope envelope; /* of a done receive: the message's */
    size_t message_bytes;          /* of a done receive: above buffer.bytes if truncated */
    struct weft_buffer buffer;
    struct weft_task *wakes; /* may be set while not done: scheduled on completion */

    /* The rest is the engine's. */
    struct weft_list queue;
    int rank;
    union {
        struct {
            struct weft_index_entry entry;
            uint64_t order;
        } posted;
        struct {
            size_t offset;
            unsigned flags;
        } sending;
    };
};

/* Joins the job and opens the paths. */
weft_status weft_engine_open(void);

/* Makes progress until every rank has called it and all sends have left; then leaves the job. */
void weft_engine_close(void);

/* Sends a whole message if that needs no waiting; otherwise does nothing and returns false.
 * The signature is not matched, only handed to the receiver. */
bool weft_send_now(int rank, struct weft_envelope envelope, uint32_t signature,
                   const struct weft_buffer *data);

enum weft_send_flags {
    WEFT_SEND_SYNCHRONOUS = 1, /* done only once matched */
    WEFT_SEND_ATTENDED = 2     /* the caller makes progress until it is done */
};

void weft_send_start(struct weft_op *op, int rank, struct weft_envelope envelope,
                     uint32_t signature, const struct weft_buffer *data, unsigned flags);
void weft_recv_start(struct weft_op *op, struct weft_envelope envelope,
                     const struct weft_buffer *data);

/* Makes `op` done and cancelled if it is an unmatched receive, or a send of which nothing left. */
void weft_cancel(struct weft_op *op);

/* A message that arrived before its receive. */
struct weft_arrival {
    struct weft_envelope envelope;
    size_t bytes;
    uint32_t signature;
    int rank;
};

/* The arrival that this receive would take, or NULL. Makes no progress. */
struct weft_arrival *weft_probe(struct weft_envelope envelope);

/* If set, weft_engine_close shows it each message that was never received. */
extern void (*weft_on_leftover)(const struct weft_arrival *arrival);

/* Hides an arrival from all matching; it must then go to weft_recv_claimed. */
void weft_claim(struct weft_arrival *arrival);
void weft_recv_claimed(struct weft_op *op, struct weft_arrival *arrival,
                       const struct weft_buffer *data);

/* One round over paths and tasks. Never blocks; returns whether anything happened. */
bool weft_progress(void);

/* weft_progress for users' polling loops: gives way to other ranks when it keeps finding nothing.
 */
void weft_poll(void);

/* Makes progress until `ready`: spins, then yields, then sleeps. Other threads run meanwhile. */
void weft_wait_until(bool (*ready)(void *argument), void *argument);
void weft_wait(struct weft_op *op);

#endif
