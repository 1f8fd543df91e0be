#include "mpi/rma/origin.h"

#include "mpi/p2p/request.h"
#include "mpi/rma/wire.h"
#include "runtime/memory.h"

#include <stdlib.h>

enum { MOST_FETCHES = 64, MOST_UNANSWERED = 128 };

/* Where a part of a reply goes. */
struct fetch {
    struct weft_buffer to;
    size_t offset, bytes;
};

struct batch {
    struct weft_list queue;
    uint32_t signature;
    size_t bytes, reply_bytes, fetch_count;
    struct weft_request *request; /* or NULL */
    struct weft_op send, reply, long_access;
    struct fetch fetches[MOST_FETCHES];
    _Alignas(8) char records[WEFT_BATCH_BYTES];
    char fetched[WEFT_BATCH_BYTES];
};

/* The batches to one target. They are counted from 1, and retired in order. */
struct weft_channel {
    struct weft_channel *next; /* of the window */
    struct weft_window *window;
    int rank;
    struct batch *open;
    struct weft_list unanswered;
    uint64_t opened, retired;
    uint64_t last_borrower, last_long; /* batches that use the user's buffers; with a long access */
    struct weft_layout *layout;        /* the one that the target has */
    struct weft_task sender, retirer;
};

static void wake_when_done(struct weft_op *op, struct weft_task *task)
{
    if (op->done)
        weft_task_schedule(task);
    else
        op->wakes = task;
}

static struct weft_envelope envelope_of(const struct weft_channel *channel,
                                        const struct batch *batch, enum weft_window_tag which)
{
    int source = which == WEFT_TAG_PUT ? channel->window->comm->rank : channel->rank;
    return weft_window_envelope(channel->window, source,
                                weft_tag_of_batch(batch->signature, which));
}

static void send_batch(struct weft_channel *channel)
{
    struct batch *batch = channel->open;
    if (!batch)
        return;
    const struct weft_comm *comm = channel->window->comm;
    int peer = comm->peers[channel->rank];
    struct weft_envelope envelope =
        weft_window_envelope(channel->window, comm->rank, WEFT_TAG_BATCH);
    struct weft_buffer records = weft_plain_buffer(batch->records, batch->bytes);
    batch->send.done = weft_send_now(peer, envelope, batch->signature, &records);
    if (!batch->send.done) {
        weft_send_start(&batch->send, peer, envelope, batch->signature, &records, 0);
        wake_when_done(&batch->send, &channel->retirer);
    }

    struct weft_buffer fetched = weft_plain_buffer(batch->fetched, batch->reply_bytes);
    weft_recv_start(&batch->reply, envelope_of(channel, batch, WEFT_TAG_REPLY), &fetched);
    wake_when_done(&batch->reply, &channel->retirer);
    weft_list_append(&channel->unanswered, &batch->queue);
    channel->open = NULL;
    weft_task_cancel(&channel->sender);
}

static void send_in_progress(struct weft_task *task)
{
    send_batch(weft_container_of(task, struct weft_channel, sender));
}

static void deliver(struct weft_channel *channel, const struct batch *batch)
{
    const char *fetched = batch->fetched;
    for (const struct fetch *at = batch->fetches; at < batch->fetches + batch->fetch_count; at++) {
        weft_unpack_inline(&at->to, at->offset, fetched, at->bytes);
        if (at->to.layout)
            weft_layout_release(at->to.layout);
        fetched += at->bytes;
    }
    if (batch->reply.signature != 0)
        channel->window->refused_by = channel->rank;
    if (batch->request)
        weft_request_complete(batch->request);
}

static void retire(struct weft_task *task)
{
    struct weft_channel *channel = weft_container_of(task, struct weft_channel, retirer);
    while (!weft_list_is_empty(&channel->unanswered)) {
        struct batch *batch = weft_container_of(channel->unanswered.next, struct batch, queue);
        if (!batch->send.done || !batch->reply.done || !batch->long_access.done)
            return;
        deliver(channel, batch);
        channel->retired++;
        weft_list_remove(&batch->queue);
        weft_list_append(&channel->window->spare_batches, &batch->queue);
    }
}

static struct weft_channel *channel_to(struct weft_window *window, int rank)
{
    struct weft_channel *channel = window->targets[rank].channel;
    if (weft_likely(channel))
        return channel;
    channel = window->targets[rank].channel = weft_alloc_zeroed(1, sizeof *channel);
    channel->window = window;
    channel->rank = rank;
    channel->sender.run = send_in_progress;
    channel->retirer.run = retire;
    weft_list_init(&channel->unanswered);
    channel->next = window->channels;
    return window->channels = channel;
}

static struct batch *open_batch(struct weft_channel *channel)
{
    if (channel->open)
        return channel->open;
    struct weft_window *window = channel->window;
    struct batch *batch;
    if (weft_list_is_empty(&window->spare_batches)) {
        batch = weft_alloc(sizeof *batch);
    } else {
        batch = weft_container_of(window->spare_batches.previous, struct batch, queue);
        weft_list_remove(&batch->queue);
    }
    batch->signature = (uint32_t)++channel->opened << WEFT_BATCH_NUMBER_SHIFT;
    batch->bytes = batch->reply_bytes = batch->fetch_count = 0;
    batch->request = NULL;
    batch->long_access.done = true;

    struct weft_target *target = &window->targets[channel->rank];
    if (window->locks_lazily && target->hold == WEFT_HOLD_NONE) {
        target->hold = WEFT_HOLD_SHARED;
        batch->signature |= WEFT_HOLD_SHARED;
    }
    weft_task_schedule(&channel->sender);
    return channel->open = batch;
}

struct goal {
    const struct weft_channel *channel;
    uint64_t batch;
};

static bool is_retired(void *argument)
{
    const struct goal *goal = argument;
    return goal->channel->retired >= goal->batch;
}

static bool await(struct weft_channel *channel, uint64_t batch)
{
    if (channel->retired >= batch)
        return false;
    if (batch == channel->opened)
        send_batch(channel);
    weft_wait_until(is_retired, &(struct goal){channel, batch});
    return true;
}

/* Adds a record, in the host's byte order, and returns where its payload goes. */
WEFT_INLINE void *append(struct weft_channel *channel, struct weft_record record,
                         const struct weft_buffer *result)
{
    if (record.bytes != record.total)
        record.flags |= WEFT_RECORD_IS_PIECE;
    size_t bytes = weft_record_bytes(&record);
    struct batch *batch = channel->open;
    if (!batch || batch->bytes + bytes > WEFT_BATCH_BYTES ||
        (result && (batch->reply_bytes + record.bytes > WEFT_BATCH_BYTES ||
                    batch->fetch_count == MOST_FETCHES))) {
        send_batch(channel);
        batch = open_batch(channel);
    }
    if (result) {
        if (result->layout)
            weft_layout_retain(result->layout);
        batch->fetches[batch->fetch_count++] = (struct fetch){*result, record.offset, record.bytes};
        batch->reply_bytes += record.bytes;
        channel->last_borrower = channel->opened;
    }

    struct weft_record *added = (struct weft_record *)(batch->records + batch->bytes);
    batch->bytes += bytes;
    memset(batch->records + batch->bytes - 8, 0, 8); /* the padding */
    added->kind = record.kind;
    added->operation = record.operation;
    added->element = record.element;
    added->flags = record.flags;
    added->bytes = htole32(record.bytes);
    added->place = htole64(record.place);
    if (record.flags & WEFT_RECORD_IS_PIECE) {
        added->total = htole64(record.total);
        added->offset = htole64(record.offset);
    }
    return (char *)added + weft_header_bytes(record.flags);
}

static void send_layout(struct weft_channel *channel, struct weft_layout *layout)
{
    weft_layout_retain(layout);
    weft_layout_release(channel->layout);
    channel->layout = layout;
    size_t total;
    const char *serial = weft_layout_serial(layout, &total);
    for (size_t offset = 0; offset < total; offset += WEFT_UPDATE_PIECE) {
        struct weft_record record = {.kind = WEFT_RECORD_LAYOUT,
                                     .operation = WEFT_OP_REPLACE,
                                     .bytes = (uint32_t)weft_min(total - offset, WEFT_UPDATE_PIECE),
                                     .total = total,
                                     .offset = offset};
        memcpy(append(channel, record, NULL), serial + offset, record.bytes);
    }
}

/* Adds the record of a piece of an access. It waits only first, so no other thread comes between
 * the layout, the record and its payload. */
WEFT_INLINE void *add_piece(struct weft_channel *channel, const struct weft_window_access *access,
                            unsigned kind, size_t offset, size_t bytes)
{
    if (weft_unlikely(channel->opened - channel->retired > MOST_UNANSWERED))
        await(channel, channel->opened - MOST_UNANSWERED / 2);
    struct weft_layout *layout = access->target.layout;
    if (weft_unlikely(layout) && layout != channel->layout)
        send_layout(channel, layout);
    bool fetches = kind == WEFT_ACCESS_GET || kind == WEFT_ACCESS_FETCHING_UPDATE;
    return append(channel,
                  (struct weft_record){(uint8_t)kind, (uint8_t)access->operation,
                                       (uint8_t)access->element,
                                       layout ? WEFT_RECORD_HAS_LAYOUT : 0, (uint32_t)bytes,
                                       access->place, access->target.bytes, offset},
                  fetches ? &access->result : NULL);
}

/* The data is a message between the user's buffer and the window, so it moves as any long message
 * does: without copies, and over all rails. */
static void start_long_access(struct weft_channel *channel, const struct weft_window_access *access)
{
    bool gets = access->kind == WEFT_ACCESS_GET;
    add_piece(channel, access, gets ? WEFT_RECORD_LONG_GET : WEFT_RECORD_LONG_PUT, 0, 0);
    struct batch *batch = channel->open;
    channel->last_borrower = channel->last_long = channel->opened;
    send_batch(channel);
    if (gets)
        weft_recv_start(&batch->long_access, envelope_of(channel, batch, WEFT_TAG_GOT),
                        &access->result);
    else
        weft_send_start(&batch->long_access, channel->window->comm->peers[channel->rank],
                        envelope_of(channel, batch, WEFT_TAG_PUT), 0, &access->origin, 0);
    wake_when_done(&batch->long_access, &channel->retirer);
}

void weft_origin_access(struct weft_window *window, int rank,
                        const struct weft_window_access *access)
{
    struct weft_channel *channel = channel_to(window, rank);
    size_t total = access->target.bytes;
    if (access->kind == WEFT_ACCESS_PUT && total <= WEFT_INLINE_BYTES) {
        weft_pack_inline(&access->origin, 0, add_piece(channel, access, WEFT_ACCESS_PUT, 0, total),
                         total);
    } else if (access->kind == WEFT_ACCESS_GET && total <= WEFT_INLINE_BYTES) {
        add_piece(channel, access, WEFT_ACCESS_GET, 0, total);
    } else if (!(access->kind & WEFT_ACCESS_IS_ATOMIC)) {
        start_long_access(channel, access);
    } else {
        for (size_t offset = 0; offset < total; offset += WEFT_UPDATE_PIECE) {
            size_t bytes = weft_min(total - offset, WEFT_UPDATE_PIECE);
            weft_pack_operand(access, offset,
                              add_piece(channel, access, access->kind, offset, bytes), bytes);
        }
    }
}

MPI_Request weft_origin_request(struct weft_window *window, int rank)
{
    static const struct weft_request_kind kind;
    struct weft_channel *channel = window->targets[rank].channel;
    if (!channel || channel->last_borrower != channel->opened ||
        channel->retired == channel->opened)
        return WEFT_REQUEST_DONE;
    send_batch(channel);
    struct batch *batch = weft_container_of(channel->unanswered.previous, struct batch, queue);
    batch->request = weft_request_new(&kind, NULL, NULL);
    return weft_request_handle(batch->request);
}

void weft_origin_lock(struct weft_window *window, int rank, enum weft_hold hold)
{
    struct weft_channel *channel = channel_to(window, rank);
    send_batch(channel);
    open_batch(channel)->signature |= hold;
}

void weft_origin_end_epoch(struct weft_window *window, int rank, unsigned flag)
{
    struct weft_channel *channel = channel_to(window, rank);
    await(channel, channel->last_long); /* the target finishes those out of order */
    open_batch(channel)->signature |= flag;
    send_batch(channel);
}

bool weft_origin_flush(struct weft_window *window, int rank, enum weft_completion where)
{
    struct weft_channel *channel = window->targets[rank].channel;
    if (!channel)
        return false;
    send_batch(channel);
    return await(channel, where == WEFT_AT_TARGET ? channel->opened : channel->last_borrower);
}

void weft_origin_flush_all(struct weft_window *window, enum weft_completion where)
{
    for (struct weft_channel *channel = window->channels; channel; channel = channel->next)
        send_batch(channel);
    for (struct weft_channel *channel = window->channels; channel; channel = channel->next)
        weft_origin_flush(window, channel->rank, where);
}

void weft_origin_close(struct weft_window *window)
{
    while (window->channels) {
        struct weft_channel *channel = window->channels;
        window->channels = channel->next;
        weft_task_cancel(&channel->retirer);
        weft_layout_release(channel->layout);
        free(channel);
    }
    for (struct weft_list *at = window->spare_batches.next; at != &window->spare_batches;) {
        struct batch *batch = weft_container_of(at, struct batch, queue);
        at = at->next;
        free(batch);
    }
}
