/* The messages of a window, on its private communicator. An origin sends batches of records, and
 * the target answers each batch with one reply, which holds all that the records fetched. */
#ifndef WEFT_MPI_RMA_WIRE_H
#define WEFT_MPI_RMA_WIRE_H

#include "mpi/rma/origin.h"
#include "transports/engine/engine.h"

#include <endian.h>

enum {
    WEFT_BATCH_BYTES = 16384, /* also the most that a reply holds */
    WEFT_INLINE_BYTES = 3072  /* a longer put or get moves as a message of its own */
};

enum weft_window_tag {
    WEFT_TAG_BATCH,
    WEFT_TAG_POSTED,
    WEFT_TAG_COMPLETED,
    WEFT_TAG_FENCED,
    /* Each batch has its own three of these. */
    WEFT_TAG_REPLY,
    WEFT_TAG_PUT,
    WEFT_TAG_GOT
};

/* A batch's signature is its number above these. That of a reply is 1 if an access was refused. */
enum weft_batch_flags {
    WEFT_BATCH_HOLD = 3, /* the weft_hold to take first */
    WEFT_BATCH_UNLOCKS = 4,
    WEFT_BATCH_COMPLETES = 8,
    WEFT_BATCH_FLAGS = 15,
    WEFT_BATCH_NUMBER_SHIFT = 4
};

/* A record is of an access's kind, or of one of these. */
enum {
    WEFT_RECORD_LONG_PUT = 4, /* these two end their batch */
    WEFT_RECORD_LONG_GET,
    WEFT_RECORD_LAYOUT /* a piece of the serial form of the layout for the records that follow */
};

/* Little-endian, and followed by its payload, padded to 8 bytes. It works on `bytes` from `offset`
 * of the stream of a buffer of `total` bytes, which lies at `place` in the window. One that works
 * on its whole buffer ends before `total`, so that an access to a word fits in one cache line. */
struct weft_record {
    uint8_t kind, operation, element;
    uint8_t flags;
    uint32_t bytes;
    uint64_t place, total, offset;
};

enum { WEFT_RECORD_HAS_LAYOUT = 1, WEFT_RECORD_IS_PIECE = 2 };

static inline size_t weft_header_bytes(unsigned flags)
{
    return flags & WEFT_RECORD_IS_PIECE ? sizeof(struct weft_record)
                                        : offsetof(struct weft_record, total);
}

static inline size_t weft_record_bytes(const struct weft_record *record)
{
    size_t operands =
        record->operation == WEFT_OP_COMPARE_AND_SWAP ? 2 : record->operation != WEFT_OP_NO_OP;
    return weft_header_bytes(record->flags) + (operands * record->bytes + 7) / 8 * 8;
}

static inline struct weft_envelope weft_window_envelope(const struct weft_window *window,
                                                        int source, int tag)
{
    return (struct weft_envelope){window->comm->context, source, tag};
}

static inline int weft_tag_of_batch(uint32_t signature, enum weft_window_tag which)
{
    return (int)(which + 3 * (signature >> WEFT_BATCH_NUMBER_SHIFT));
}

/* Runs the task when the op is done, which may be now. */
static inline void weft_follow(struct weft_op *op, struct weft_task *task)
{
    if (op->done)
        task->run(task);
    else
        op->wakes = task;
}

/* These two send to a rank of the window, and never wait. The first may need `data` until
 * window->parcels is 0; the second copies what it cannot send at once. */
void weft_send_parcel(struct weft_window *window, int rank, struct weft_envelope envelope,
                      const struct weft_buffer *data);
void weft_send_note(struct weft_window *window, int rank, struct weft_envelope envelope,
                    uint32_t signature, const void *note, size_t bytes);

#endif
