/* The frames between two ranks of a node. Each begins with a stamp, which the reader polls, so a
 * short frame and the news of it are one cache line.
 *
 * Each direction has a ring of records, and a ring for long frames whose records are stamps alone.
 * The pair also shares two notes (a few lines each) and a row of boxes. Whoever reads one keeps
 * it for its own next frame: that memory is then in its cache already, so a dialogue moves each
 * line between the cores once where a ring moves it twice. A one-way stream uses the rings. */
#ifndef WEFT_SHM_CHANNEL_H
#define WEFT_SHM_CHANNEL_H

#include "transports/engine/node.h"
#include "transports/engine/path.h"
#include "transports/shm/ring.h"
#include "transports/shm/segment.h"

enum {
    WEFT_STAMP = sizeof(uint64_t),
    WEFT_MAX_RECORD = 1024 + WEFT_SHM_APART,
    WEFT_MAX_RECORDS_RING = 64 << 10,
    WEFT_NOTES = 2,
    WEFT_NOTE_BYTES = 5 * WEFT_LINE
};

/* The shared head of one direction. */
struct weft_direction {
    _Alignas(WEFT_SHM_APART) _Atomic uint64_t records_consumed;
    _Alignas(WEFT_SHM_APART) _Atomic uint64_t long_consumed;
    _Alignas(WEFT_SHM_APART) atomic_bool watched; /* if not, the writer must knock */
    /* At first the writer's. */
    _Alignas(WEFT_SHM_APART) _Atomic uint64_t note[WEFT_NOTE_BYTES / WEFT_STAMP];
    struct {
        _Alignas(WEFT_SHM_APART) _Atomic uint64_t word;
    } counters[WEFT_NODE_COUNTERS];
};

struct weft_channel_end {
    /* The low half of the next frame's stamp: its number, its direction, and a bit that is set. */
    uint32_t mark;
    struct weft_ring records, long_frames;
    struct weft_direction *shared;
};

struct weft_channel {
    struct weft_link link;
    struct weft_channel_end in, out;

    /* Those that this end holds come first, the newest last. */
    _Atomic uint64_t *notes[WEFT_NOTES];
    unsigned notes_held;
    unsigned note_bytes; /* of the last note that left; its answer is likely as long */
    uint64_t boxes_held; /* a bit each */

    unsigned run;   /* records that came with no wait between them */
    bool sent_last; /* a frame has left since a frame came */
    int local_rank;
    char *mapping;

    /* shm.c's */
    bool polled;
    uint32_t swept_mark;

    /* Which places in the outgoing ring of records hold payload, which could pass for a stamp. */
    bool holds_payload[(WEFT_MAX_RECORDS_RING + WEFT_MAX_RECORD) / WEFT_SHM_APART];
};

/* Sizes the channels for this node's ranks, and gives the bytes that a pair takes. */
size_t weft_channels_plan(void);

struct weft_channel *weft_channel_open(int local_rank);
void weft_channel_close(struct weft_channel *channel);

bool weft_channel_has_room(struct weft_channel *channel, size_t bytes);

/* Delivers the next frame if it has come, and more while receives are waiting. */
bool weft_channel_deliver(struct weft_channel *channel);

#endif
