#include "transports/engine/across.h"

#include "runtime/clock.h"
#include "runtime/job.h"
#include "runtime/memory.h"
#include "transports/engine/node.h"
#include "transports/engine/paths.h"
#include "transports/engine/trial.h"

#include <stdlib.h>

enum way {
    STREAM, /* the sender streams frames, and the receiver reads only if they stop coming */
    SPLIT   /* the sender writes, and the receiver reads, straight across */
};

enum {
    MAX_SPLIT_CHUNK = 256 << 10,
    PATIENCE_NS = 30000,     /* after this a silent sender is taken to be computing */
    IDLE_PATIENCE_NS = 3000, /* before its first chunk, for a receiver with nothing else to do */
    SCATTERED_PATIENCE_NS = 3000000,
    SIZE_CLASSES = 32
};

/* Both ends are on one node, so this has the host's byte order. */
struct weft_share_body {
    struct weft_accept_body accept;
    uint64_t address; /* where to write; 0 to stream */
    uint32_t chunk, counter;
};

/* The receiver's record of one transfer. */
struct reading {
    struct weft_list queue;
    struct weft_transfer *transfer;
    struct weft_offer offer;
    struct weft_buffer source; /* of a scattered payload, once its layout has been fetched */
    _Atomic uint64_t *counter; /* NULL until shared */
    size_t chunk, unclaimed_end;
    enum way way;
    struct weft_trial *trial; /* NULL where there is no choice */
    uint64_t began_ns, heard_ns;
    size_t heard_bytes;
};

struct weft_across {
    struct weft_task task;
    struct weft_list readings;
    unsigned counters_used;
    uint64_t last_end_ns;
    struct weft_trial trials[SIZE_CLASSES];
};

struct helping {
    struct weft_stream stream;
    _Atomic uint64_t *counter;
    uint64_t address;
    size_t chunk, offset;
};

/* A counter holds the sender's id above the number of unclaimed chunks. By the id, a sender that
 * comes late sees that the counter has gone to another transfer. */
static bool claim(_Atomic uint64_t *counter, uint32_t sender_id)
{
    uint64_t seen = atomic_load_explicit(counter, memory_order_relaxed);
    while (seen >> 32 == sender_id && (uint32_t)seen > 0)
        if (atomic_compare_exchange_weak(counter, &seen, seen - 1))
            return true;
    return false;
}

static weft_status help_by_streaming(struct weft_stream *stream)
{
    struct helping *help = weft_container_of(stream, struct helping, stream);
    struct weft_transfer *transfer = stream->transfer;
    struct weft_link *link = transfer->peer->link;
    size_t bytes = weft_min(help->chunk, transfer->bytes - help->offset);

    /* Room comes before the claim: a claimed chunk must not wait for this rank's next call.
     * Shared memory does not mind a frame that is reserved and never committed. */
    struct weft_frame *frame = link->ops->reserve(link, sizeof *frame + bytes);
    if (!frame)
        return transfer->moved == transfer->bytes ? WEFT_ABSENT : WEFT_AGAIN;
    if (!claim(help->counter, transfer->id))
        return WEFT_ABSENT;
    weft_transfer_write_data(transfer, frame, help->offset, bytes);
    help->offset += bytes;
    return help->offset < transfer->bytes ? WEFT_OK : WEFT_ABSENT;
}

static weft_status help_by_writing(struct weft_stream *stream)
{
    struct helping *help = weft_container_of(stream, struct helping, stream);
    struct weft_transfer *transfer = stream->transfer;
    if (!claim(help->counter, transfer->id))
        return WEFT_ABSENT;

    size_t offset = help->offset;
    size_t bytes = weft_min(help->chunk, transfer->bytes - offset);
    help->offset += bytes;
    if (weft_node_write(transfer->peer->rank, (char *)transfer->op->buffer.base + offset,
                        help->address + offset, bytes) != WEFT_OK) {
        weft_transfer_stream(transfer, offset, bytes);
        return WEFT_OK;
    }
    transfer->moved += bytes;
    weft_peer_send_control(transfer->peer,
                           weft_frame_of(WEFT_FRAME_WROTE, transfer->remote_id, bytes, 0), NULL, 0);
    return WEFT_OK;
}

void weft_across_help(struct weft_transfer *transfer, const struct weft_frame *frame)
{
    const struct weft_share_body *body = (const void *)(frame + 1);
    struct helping *help = weft_alloc(sizeof *help);
    weft_transfer_accepted(transfer, &body->accept);
    *help = (struct helping){
        .stream = {.transfer = transfer,
                   .step = body->address ? help_by_writing : help_by_streaming},
        .counter = weft_node_counter(transfer->peer->rank, weft_job.rank, body->counter),
        .address = body->address,
        .chunk = body->chunk,
    };
    weft_stream_start(&help->stream);
}

void weft_across_describe(struct weft_transfer *transfer, struct weft_offer *offer)
{
    /* Gathering is slow, so it is offered only by a sender that may go away to compute. */
    offer->address = 0;
    if (!transfer->peer->on_node || offer->flags & WEFT_SEND_ATTENDED || weft_job.swaps_bytes)
        return;
    struct weft_scattered *scattered = &transfer->scattered;
    scattered->base = transfer->op->buffer.base;
    scattered->serial_layout =
        weft_layout_serial(transfer->op->buffer.layout, &scattered->serial_bytes);
    offer->address = (uintptr_t)scattered;
    offer->flags |= WEFT_OFFER_SCATTERED;
}

static void choose_way(struct weft_across *across, struct reading *reading)
{
    const struct weft_transfer *transfer = reading->transfer;
    reading->way = STREAM;
    if (!transfer->op->buffer.layout && !(reading->offer.flags & WEFT_OFFER_SCATTERED)) {
        size_t class = weft_min(SIZE_CLASSES - 1, 63 - (size_t)__builtin_clzll(transfer->bytes));
        reading->trial = &across->trials[class];
        /* A program may send only a few very long messages, and should not spend them on trials. */
        for (size_t shorter = class; reading->trial->picks == 0 && shorter-- > 0;)
            weft_trial_inherit(reading->trial, &across->trials[shorter]);
        reading->way = weft_trial_pick(reading->trial);
    }
    reading->chunk = reading->way == STREAM
                         ? weft_peer_piece(transfer->peer, transfer->bytes)
                         : weft_min(MAX_SPLIT_CHUNK, weft_round_up((transfer->bytes + 1) / 2, 64));
}

static void share(struct weft_across *across, struct reading *reading)
{
    struct weft_transfer *transfer = reading->transfer;
    choose_way(across, reading);
    reading->began_ns = reading->heard_ns = weft_now_ns();
    reading->unclaimed_end = transfer->bytes;

    unsigned counter = across->counters_used++ % WEFT_NODE_COUNTERS;
    uint64_t chunks = (transfer->bytes + reading->chunk - 1) / reading->chunk;
    reading->counter = weft_node_counter(weft_job.rank, transfer->peer->rank, counter);
    atomic_store_explicit(reading->counter, (uint64_t)transfer->remote_id << 32 | chunks,
                          memory_order_relaxed);

    struct weft_share_body body = {
        weft_transfer_accept_body(transfer),
        reading->way == SPLIT ? (uintptr_t)transfer->op->buffer.base : 0,
        (uint32_t)reading->chunk,
        counter,
    };
    weft_peer_send_control(transfer->peer,
                           weft_frame_of(WEFT_FRAME_SHARE, transfer->remote_id, 0, 0), &body,
                           sizeof body);
}

static bool fetch_layout(struct reading *reading)
{
    int rank = reading->transfer->peer->rank;
    struct weft_scattered scattered;
    if (weft_node_read(rank, &scattered, reading->offer.address, sizeof scattered) != WEFT_OK)
        return false;
    void *serial = weft_alloc(scattered.serial_bytes);
    if (weft_node_read(rank, serial, (uintptr_t)scattered.serial_layout, scattered.serial_bytes) ==
        WEFT_OK)
        reading->source = (struct weft_buffer){scattered.base, reading->transfer->op->message_bytes,
                                               weft_layout_parse(serial, scattered.serial_bytes)};
    free(serial);
    return reading->source.layout != NULL;
}

static bool read_packed(struct reading *reading, char *packed, size_t offset, size_t bytes)
{
    int rank = reading->transfer->peer->rank;
    if (!(reading->offer.flags & WEFT_OFFER_SCATTERED))
        return weft_node_read(rank, packed, reading->offer.address + offset, bytes) == WEFT_OK;
    if (!reading->source.layout && !fetch_layout(reading))
        return false;
    for (size_t done = 0, covered; done < bytes; done += covered) {
        struct iovec pieces[256];
        size_t count = weft_countof(pieces);
        covered = weft_buffer_pieces(&reading->source, offset + done, bytes - done, pieces, &count);
        if (weft_node_gather(rank, packed + done, pieces, count) != WEFT_OK)
            return false;
    }
    return true;
}

static bool read_range(struct reading *reading, size_t offset, size_t bytes)
{
    const struct weft_buffer *to = &reading->transfer->op->buffer;
    if (!to->layout)
        return read_packed(reading, (char *)to->base + offset, offset, bytes);
    char *packed = weft_alloc(bytes);
    bool succeeded = read_packed(reading, packed, offset, bytes);
    if (succeeded)
        weft_unpack(to, offset, packed, bytes);
    free(packed);
    return succeeded;
}

static bool read_chunk(struct reading *reading)
{
    struct weft_transfer *transfer = reading->transfer;
    if (!claim(reading->counter, transfer->remote_id))
        return false;
    size_t offset = (reading->unclaimed_end - 1) / reading->chunk * reading->chunk;
    size_t bytes = reading->unclaimed_end - offset;
    reading->unclaimed_end = offset;
    if (read_range(reading, offset, bytes)) {
        weft_transfer_landed(transfer, bytes);
        weft_shm_bytes += bytes;
    } else {
        weft_transfer_ask(transfer, offset, bytes);
    }
    return true;
}

static bool sender_is_silent(const struct weft_across *across, struct reading *reading)
{
    if (reading->offer.flags & WEFT_SEND_ATTENDED && !weft_node.crowded)
        return false;
    uint64_t now = weft_now_ns();
    if (reading->heard_bytes != reading->transfer->moved_by_sender) {
        reading->heard_bytes = reading->transfer->moved_by_sender;
        reading->heard_ns = now;
    }
    /* Reading holds up this rank's own stream, which would make it look silent in turn. */
    bool has_other_work = reading->heard_bytes > 0 || reading->transfer->peer->pump.scheduled ||
                          reading->queue.next != &across->readings;
    return now - weft_max(reading->heard_ns, across->last_end_ns) >
           (reading->offer.flags & WEFT_OFFER_SCATTERED ? SCATTERED_PATIENCE_NS
            : has_other_work                            ? PATIENCE_NS
                                                        : IDLE_PATIENCE_NS);
}

static void finish(struct weft_across *across, struct reading *reading)
{
    /* A way leaves the buffers in one cache or another, which the program pays for afterwards. So
     * the cost is the time since the last transfer ended, unless that was mostly something else. */
    uint64_t now = weft_now_ns();
    if (reading->trial)
        weft_trial_record(reading->trial, (double)weft_min(now - across->last_end_ns,
                                                           8 * (now - reading->began_ns)) /
                                              (double)reading->transfer->bytes);
    across->last_end_ns = now;
    weft_list_remove(&reading->queue);
    weft_transfer_release(reading->transfer);
    weft_layout_release(reading->source.layout);
    free(reading);
}

/* Readings are shared ahead, as many as there are counters, so that the sender never waits. This
 * rank works on the oldest alone: work on a later one would falsify the costs of both. */
static void advance(struct weft_task *task)
{
    struct weft_across *across = weft_container_of(task, struct weft_across, task);
    struct weft_list *at = across->readings.next;
    for (int n = 0; n < WEFT_NODE_COUNTERS && at != &across->readings; n++, at = at->next) {
        struct reading *reading = weft_container_of(at, struct reading, queue);
        if (!reading->counter)
            share(across, reading);
    }

    struct reading *oldest = weft_container_of(across->readings.next, struct reading, queue);
    bool worked = (oldest->way == SPLIT || sender_is_silent(across, oldest)) && read_chunk(oldest);
    bool is_last = oldest->queue.next == &across->readings;
    if (oldest->transfer->moved == oldest->transfer->bytes) {
        finish(across, oldest);
        if (!is_last)
            weft_task_schedule(task);
    } else if (worked) {
        weft_task_schedule(task);
    } else {
        weft_task_poll(task);
    }
}

bool weft_across_accept(struct weft_transfer *transfer, struct weft_offer offer)
{
    struct weft_peer *peer = transfer->peer;
    if (!weft_node.copies_across || !offer.address)
        return false;
    if (!peer->across) {
        peer->across = weft_alloc_zeroed(1, sizeof *peer->across);
        peer->across->task.run = advance;
        weft_list_init(&peer->across->readings);
    }
    struct reading *reading = weft_alloc(sizeof *reading);
    *reading = (struct reading){.transfer = transfer, .offer = offer};
    weft_transfer_hold(transfer);
    /* The first is shared at once, so that its sender can work while this rank computes. */
    if (weft_list_is_empty(&peer->across->readings))
        share(peer->across, reading);
    weft_list_append(&peer->across->readings, &reading->queue);
    weft_task_schedule(&peer->across->task);
    return true;
}

void weft_across_close(struct weft_peer *peer)
{
    if (peer->across)
        weft_task_cancel(&peer->across->task);
    free(peer->across);
}
