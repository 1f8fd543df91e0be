#include "transports/shm/channel.h"

#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "transports/layout/layout.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MAX_SHORT_FRAME = WEFT_MAX_RECORD - WEFT_STAMP,
    LONG_FRAME_LEAD = WEFT_LINE - WEFT_FRAME_HEADER_BYTES, /* puts the payload on a line */

    /* Above its mark, a stamp holds the frame's length and the number of its box, from 1. */
    MARK_STEP = 4,
    LENGTH_SHIFT = 32,
    LENGTH_MASK = 0xffffff,
    BOX_SHIFT = 56,

    /* Every so many frames one takes the ring, so no stamp there gets old enough to look new. */
    RING_TURN = 4096,

    LEADING_BYTES = 1024 + WEFT_LINE,
    BATCH = 64, /* records from one peer before the others get a turn */

    /* Rings shrink as a node's ranks grow, so that a rank's rings together fit a budget. */
    MIN_RECORDS_RING = 8 << 10,
    MAX_LONG_RING = 512 << 10,
    MIN_LONG_RING = 32 << 10,
    RECORDS_BUDGET = 2 << 20,
    LONG_BUDGET = 8 << 20,
    PIECES_PER_RING = 8,
    CROWDED_EAGER_LIMIT = 64 << 10,
    BOXES = 64,
    BOXES_PER_PIECE = 4
};

/* A pair's memory holds both heads with their records, both long rings, and the boxes. */
static size_t records_bytes, long_bytes, piece_bytes;
static size_t head_span, long_span, box_span;

static size_t ring_bytes(size_t budget, size_t least, size_t most)
{
    while (most > least && most * (size_t)weft_job.local_size > budget)
        most /= 2;
    return most;
}

static size_t pair_bytes(void)
{
    return weft_round_up(2 * (head_span + long_span) + BOXES * box_span, (size_t)getpagesize());
}

size_t weft_channels_plan(void)
{
    records_bytes = ring_bytes(RECORDS_BUDGET, MIN_RECORDS_RING, WEFT_MAX_RECORDS_RING);
    long_bytes = ring_bytes(LONG_BUDGET, MIN_LONG_RING, MAX_LONG_RING);
    piece_bytes = long_bytes / PIECES_PER_RING;
    box_span = WEFT_SHM_APART + piece_bytes / BOXES_PER_PIECE;
    head_span = weft_round_up(sizeof(struct weft_direction) + records_bytes + WEFT_MAX_RECORD,
                              (size_t)getpagesize());
    long_span = weft_round_up(long_bytes + WEFT_SHM_APART + piece_bytes, (size_t)getpagesize());
    return pair_bytes();
}

static inline size_t span_of(size_t bytes)
{
    return (bytes + WEFT_SHM_APART - 1) & -(size_t)WEFT_SHM_APART;
}

/* A frame takes as many neighbouring boxes as it needs; these are their bits, from the lowest. */
static uint64_t boxes_for(size_t bytes)
{
    uint64_t boxes = 1;
    for (size_t room = box_span; room < LONG_FRAME_LEAD + bytes; room += box_span)
        boxes = boxes << 1 | 1;
    return boxes;
}

static inline _Atomic uint64_t *stamp_of(const struct weft_ring *records)
{
    return (_Atomic uint64_t *)(void *)weft_ring_record(records);
}

static char *frame_in_box(const struct weft_channel *channel, unsigned box)
{
    return channel->mapping + 2 * (head_span + long_span) + (box - 1) * box_span + LONG_FRAME_LEAD;
}

static inline const char *line_ahead(const struct weft_ring *ring, size_t bytes)
{
    return ring->lines + ((ring->position + bytes) & (ring->bytes - 1));
}

/* Writing */

/* The lowest that fit: a dialogue then settles on the same few, and the pieces of a message lie in
 * order, as the processor's prefetcher likes them. */
static void *reserve_boxes(struct weft_channel *channel, size_t bytes)
{
    uint64_t starts = channel->boxes_held;
    for (uint64_t more = boxes_for(bytes) >> 1; more; more >>= 1)
        starts &= starts >> 1;
    return starts ? frame_in_box(channel, 1 + (unsigned)__builtin_ctzll(starts)) : NULL;
}

static inline void *reserve_record(struct weft_ring *records, size_t bytes)
{
    /* The place after the record must be free too: commit may clear it. */
    if (!weft_ring_has_room(records, span_of(WEFT_STAMP + bytes) + WEFT_SHM_APART))
        return NULL;
    return weft_ring_record(records) + WEFT_STAMP;
}

static void *reserve_long(struct weft_ring *ring, size_t bytes)
{
    if (!weft_ring_has_room(ring, span_of(LONG_FRAME_LEAD + bytes)))
        return NULL;
    /* One call costs less than a fault for each page. */
    if (ring->position == 0 && long_bytes == MAX_LONG_RING)
        madvise(ring->lines, long_bytes, MADV_POPULATE_WRITE);
    /* The header is written last, and its line can travel meanwhile. */
    weft_prefetch_to_own(weft_ring_record(ring));
    return weft_ring_record(ring) + LONG_FRAME_LEAD;
}

/* A note pays only as the prompt answer to a frame. */
static inline bool may_use_note(const struct weft_channel *channel)
{
    return !channel->sent_last && channel->notes_held > 0 &&
           channel->out.mark % (RING_TURN * MARK_STEP) >= MARK_STEP;
}

static inline void *frame_in_note(const struct weft_channel *channel)
{
    return (void *)(channel->notes[channel->notes_held - 1] + 1);
}

__attribute__((noinline)) static void *reserve_several_lines(struct weft_channel *channel,
                                                             size_t bytes)
{
    struct weft_channel_end *out = &channel->out;
    if (WEFT_STAMP + bytes <= WEFT_NOTE_BYTES && may_use_note(channel))
        return frame_in_note(channel);
    bool is_short = bytes <= MAX_SHORT_FRAME;
    if (is_short && (channel->sent_last || !channel->boxes_held))
        return reserve_record(&out->records, bytes);
    if (!reserve_record(&out->records, 0))
        return NULL;
    void *frame = reserve_boxes(channel, bytes);
    if (!frame)
        return reserve_long(&out->long_frames, bytes);
    /* Boxes fill so fast that the stamp's line had better start on its way now. */
    weft_prefetch_to_own(weft_ring_record(&out->records));
    return frame;
}

static void *reserve(struct weft_link *link, size_t bytes)
{
    struct weft_channel *channel = weft_container_of(link, struct weft_channel, link);
    if (weft_unlikely(WEFT_STAMP + bytes > WEFT_LINE))
        return reserve_several_lines(channel, bytes);
    if (may_use_note(channel))
        return frame_in_note(channel);
    return reserve_record(&channel->out.records, bytes);
}

bool weft_channel_has_room(struct weft_channel *channel, size_t bytes)
{
    /* A message takes a few frames, each with a record and a header. */
    const size_t extra = 16 * (size_t)WEFT_SHM_APART;
    return weft_ring_has_room(&channel->out.records, extra) &&
           weft_ring_has_room(&channel->out.long_frames, bytes + extra);
}

__attribute__((noinline)) static void knock(struct weft_channel *channel)
{
    struct weft_shm_member *reader = &weft_shm_directory->members[channel->local_rank];
    atomic_store(&channel->out.shared->watched, true);
    atomic_fetch_or(&reader->knocks[weft_job.local_rank / 64 % WEFT_SHM_KNOCK_WORDS],
                    (uint64_t)1 << weft_job.local_rank % 64);
    atomic_store(&reader->knocked, 1);
    weft_bell_ring(channel->local_rank);
}

static inline void publish(struct weft_channel *channel, _Atomic uint64_t *stamp, size_t bytes,
                           uint64_t box)
{
    struct weft_channel_end *out = &channel->out;
    atomic_store_explicit(stamp, box << BOX_SHIFT | (uint64_t)bytes << LENGTH_SHIFT | out->mark,
                          memory_order_release);
    out->mark += MARK_STEP;
    channel->sent_last = true;
    atomic_signal_fence(memory_order_seq_cst);
    if (weft_unlikely(!atomic_load_explicit(&out->shared->watched, memory_order_relaxed)))
        knock(channel);
}

/* Moves past a record of this length, and gives its stamp. */
static inline _Atomic uint64_t *close_record(struct weft_channel *channel, size_t bytes)
{
    struct weft_ring *records = &channel->out.records;
    _Atomic uint64_t *stamp = stamp_of(records);
    size_t span = span_of(bytes);
    weft_ring_advance(records, span);
    bool *next_holds_payload = &channel->holds_payload[weft_ring_offset(records) / WEFT_SHM_APART];
    if (weft_unlikely(*next_holds_payload)) {
        atomic_store_explicit(stamp_of(records), 0, memory_order_relaxed);
        *next_holds_payload = false;
    }
    /* In a burst, stores would wait for their lines one after another. */
    if (channel->sent_last)
        for (size_t at = 0; at < bytes; at += WEFT_LINE)
            weft_prefetch_to_own(line_ahead(records, (bytes <= WEFT_LINE ? 4 : 2) * span + at));

    return stamp;
}

__attribute__((noinline)) static void commit_several_lines(struct weft_channel *channel,
                                                           const void *frame, size_t bytes)
{
    struct weft_channel_end *out = &channel->out;
    size_t record = WEFT_STAMP;
    size_t place = weft_ring_offset(&out->records) / WEFT_SHM_APART;
    unsigned box = 0;
    if (frame == weft_ring_record(&out->records) + WEFT_STAMP) {
        record += bytes;
    } else if (frame == weft_ring_record(&out->long_frames) + LONG_FRAME_LEAD) {
        weft_ring_advance(&out->long_frames, span_of(LONG_FRAME_LEAD + bytes));
    } else {
        box = 1 + (uint32_t)((const char *)frame - frame_in_box(channel, 1)) / (uint32_t)box_span;
        channel->boxes_held &= ~(boxes_for(bytes) << (box - 1));
    }
    publish(channel, close_record(channel, record), bytes, box);
    for (size_t at = WEFT_SHM_APART; at < record; at += WEFT_SHM_APART)
        channel->holds_payload[++place] = true;
}

static void commit(struct weft_link *link, void *frame, size_t bytes)
{
    struct weft_channel *channel = weft_container_of(link, struct weft_channel, link);
    _Atomic uint64_t *stamp = (_Atomic uint64_t *)frame - 1;
    if (stamp == channel->notes[0] || stamp == channel->notes[1]) {
        channel->notes_held--;
        channel->note_bytes = WEFT_STAMP + (unsigned)bytes;
    } else if (weft_likely(WEFT_STAMP + bytes <= WEFT_LINE)) {
        close_record(channel, WEFT_LINE);
    } else {
        commit_several_lines(channel, frame, bytes);
        return;
    }
    publish(channel, stamp, bytes, 0);
}

static const struct weft_link_ops link_ops = {.reserve = reserve, .commit = commit};

/* Reading */

static inline void consume(struct weft_channel *channel, struct weft_ring *ring, size_t span)
{
    if (weft_ring_consume(ring, span) && weft_node_has_sleepers())
        weft_bell_ring(channel->local_rank);
}

__attribute__((noinline)) static void deliver_long(struct weft_channel *channel, size_t bytes,
                                                   unsigned box)
{
    struct weft_ring *ring = &channel->in.long_frames;
    const char *frame = box ? frame_in_box(channel, box) : weft_ring_record(ring) + LONG_FRAME_LEAD;
    /* The engine waits for the header before it asks for any payload. */
    for (size_t at = 0; at < bytes && at < LEADING_BYTES; at += WEFT_LINE)
        __builtin_prefetch(frame + at);
    __builtin_prefetch(line_ahead(&channel->in.records, WEFT_SHM_APART));
    weft_frame_arrived(&channel->link, frame, bytes);
    if (box)
        channel->boxes_held |= boxes_for(bytes) << (box - 1);
    else
        consume(channel, ring, span_of(LONG_FRAME_LEAD + bytes));
}

static inline void deliver_record(struct weft_channel *channel, uint64_t stamp)
{
    struct weft_ring *records = &channel->in.records;
    size_t bytes = stamp >> LENGTH_SHIFT & LENGTH_MASK;
    bool is_elsewhere = stamp >> LENGTH_SHIFT > MAX_SHORT_FRAME; /* long, or in a box */
    size_t record = WEFT_STAMP + (is_elsewhere ? 0 : bytes);
    channel->in.mark += MARK_STEP;
    /* A reader that lags behind a stream fetches ahead. */
    if (++channel->run > 2 && record <= WEFT_SHM_APART)
        for (size_t at = 0; at < record; at += WEFT_LINE)
            __builtin_prefetch(line_ahead(records, 2 * (size_t)WEFT_SHM_APART + at));
    if (weft_unlikely(is_elsewhere))
        deliver_long(channel, bytes, (unsigned)(stamp >> BOX_SHIFT));
    else
        weft_frame_arrived(&channel->link, weft_ring_record(records) + WEFT_STAMP, bytes);
    consume(channel, records, span_of(record));
    channel->sent_last = false;
}

__attribute__((noinline)) static bool deliver_note(struct weft_channel *channel,
                                                   _Atomic uint64_t *note, uint64_t stamp)
{
    channel->in.mark += MARK_STEP;
    channel->sent_last = false;
    weft_frame_arrived(&channel->link, (const void *)(note + 1), stamp >> LENGTH_SHIFT);
    /* The engine may have sent a note meanwhile. */
    if (channel->notes[channel->notes_held] != note) {
        channel->notes[1] = channel->notes[0];
        channel->notes[0] = note;
    }
    channel->notes_held++;
    return true;
}

__attribute__((noinline)) static bool deliver_records(struct weft_channel *channel, uint64_t stamp)
{
    struct weft_channel_end *in = &channel->in;
    for (int left = BATCH; left > 0 && (uint32_t)stamp == in->mark; left--) {
        deliver_record(channel, stamp);
        if (weft_list_is_empty(weft_recent_receives) || stamp >> LENGTH_SHIFT > MAX_SHORT_FRAME)
            break;
        stamp = atomic_load_explicit(stamp_of(&in->records), memory_order_acquire);
    }
    return true;
}

bool weft_channel_deliver(struct weft_channel *channel)
{
    struct weft_channel_end *in = &channel->in;
    uint64_t stamp = atomic_load_explicit(stamp_of(&in->records), memory_order_acquire);
    if ((uint32_t)stamp == in->mark)
        return deliver_records(channel, stamp);
    channel->run = 0;
    for (unsigned i = channel->notes_held; i < WEFT_NOTES; i++) {
        _Atomic uint64_t *note = channel->notes[i];
        weft_prefetch_to_own((const void *)note);
        for (size_t at = WEFT_LINE; i == channel->notes_held && at < channel->note_bytes;
             at += WEFT_LINE)
            weft_prefetch_to_own((const char *)note + at);
        stamp = atomic_load_explicit(note, memory_order_acquire);
        if ((uint32_t)stamp == in->mark)
            return deliver_note(channel, note, stamp);
    }
    return false;
}

/* Opening */

static struct weft_channel_end end_of(char *mapping, unsigned direction)
{
    struct weft_direction *shared = (void *)(mapping + direction * head_span);
    return (struct weft_channel_end){
        direction << 1 | 1,
        {(char *)(shared + 1), records_bytes, .consumed = &shared->records_consumed},
        {mapping + 2 * head_span + direction * long_span, long_bytes,
         .consumed = &shared->long_consumed},
        shared,
    };
}

struct weft_channel *weft_channel_open(int local_rank)
{
    void *mapping;
    if (weft_node_map(weft_segment_pair(local_rank), pair_bytes(), &mapping) != WEFT_OK)
        weft_die(1, "%s", weft_reason());

    unsigned direction = local_rank > weft_job.local_rank;
    struct weft_channel *channel = weft_alloc_zeroed(1, sizeof *channel);
    channel->mapping = mapping;
    channel->local_rank = local_rank;
    channel->out = end_of(mapping, direction);
    channel->in = end_of(mapping, !direction);
    channel->notes[0] = channel->out.shared->note;
    channel->notes[1] = channel->in.shared->note;
    channel->notes_held = 1;
    channel->boxes_held = (uint64_t)UINT32_MAX << BOXES / 2 * direction;

    channel->link.ops = &link_ops;
    channel->link.max_frame = WEFT_FRAME_HEADER_BYTES + piece_bytes;
    /* Where ranks take turns, eager data has left the cache before it is read. */
    channel->link.eager_limit =
        weft_min(long_bytes / 2, weft_node.crowded ? CROWDED_EAGER_LIMIT : SIZE_MAX);
    return channel;
}

void weft_channel_close(struct weft_channel *channel)
{
    munmap(channel->mapping, pair_bytes());
    free(channel);
}
