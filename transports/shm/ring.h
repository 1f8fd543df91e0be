/* One end's view of a ring of cache lines with one writer and one reader. A record is never split:
 * one that passes the end spills into spare room behind the ring, and the next starts the new lap.
 */
#ifndef WEFT_SHM_RING_H
#define WEFT_SHM_RING_H

#include "runtime/status.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WEFT_LINE = 64 };

struct weft_ring {
    char *lines;
    size_t bytes;      /* a power of two, at least four times the longest record */
    uint64_t position; /* only grows */
    uint64_t limit;    /* writer: room is known to last to here; reader: next report is due here */
    _Atomic uint64_t *consumed;
};

static inline size_t weft_ring_offset(const struct weft_ring *ring)
{
    return ring->position & (ring->bytes - 1);
}

static inline char *weft_ring_record(const struct weft_ring *ring)
{
    return ring->lines + weft_ring_offset(ring);
}

/* Looks at the reader's line only when what it last saw there is used up. */
static inline bool weft_ring_has_room(struct weft_ring *ring, size_t span)
{
    if (weft_likely(ring->position + span <= ring->limit))
        return true;
    ring->limit = atomic_load_explicit(ring->consumed, memory_order_acquire) + ring->bytes;
    return ring->position + span <= ring->limit;
}

static inline void weft_ring_advance(struct weft_ring *ring, size_t span)
{
    size_t to_end = ring->bytes - weft_ring_offset(ring);
    ring->position += span < to_end ? span : to_end;
}

/* The reader's advance. Returns whether it gave room back to the writer. */
static inline bool weft_ring_consume(struct weft_ring *ring, size_t span)
{
    weft_ring_advance(ring, span);
    if (weft_likely(ring->position < ring->limit))
        return false;
    ring->limit = ring->position + ring->bytes / 8;
    atomic_store_explicit(ring->consumed, ring->position, memory_order_release);
    return true;
}

#endif
