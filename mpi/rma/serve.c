#include "mpi/rma/serve.h"

#include "mpi/rma/wire.h"
#include "runtime/memory.h"

#include <stdlib.h>

/* A batch that waits for the lock, or behind one that does. */
struct held_batch {
    struct weft_list queue;
    uint32_t signature;
    size_t bytes;
    _Alignas(8) char records[];
};

/* An origin that has sent a batch. */
struct visitor {
    int rank;
    enum weft_hold hold;
    bool refused;                   /* its latest access */
    struct weft_list held, in_line; /* in the server's line while any batch is held */
    struct weft_layout *layout;
    char *serial; /* of the next layout */
    size_t serial_bytes;
};

struct weft_server {
    struct weft_window *window;
    struct visitor **visitors; /* by rank */
    struct weft_list line;
    struct weft_task receiver, doorkeeper;
    struct weft_op op;
    _Alignas(8) char records[WEFT_BATCH_BYTES];
    char fetched[WEFT_BATCH_BYTES];
};

/* What the origin of a batch will be told. */
struct reply {
    struct weft_window *window;
    int rank;
    uint32_t batch;
    bool refused;
    char *fetched;
    size_t bytes;
};

/* A long put, whose batch is answered when the data has landed. */
struct landing {
    struct weft_task task;
    struct weft_op op;
    struct reply reply;
};

static void require_sense(bool sensible, const struct reply *reply)
{
    if (weft_unlikely(!sensible))
        weft_die(1, "rank %d sent a malformed one-sided access.\nRun one version of Weft on all.",
                 reply->window->comm->peers[reply->rank]);
}

static struct weft_envelope envelope_of(const struct reply *reply, enum weft_window_tag which)
{
    int source = which == WEFT_TAG_PUT ? reply->rank : reply->window->comm->rank;
    return weft_window_envelope(reply->window, source, weft_tag_of_batch(reply->batch, which));
}

static void send_reply(const struct reply *reply)
{
    weft_send_note(reply->window, reply->rank, envelope_of(reply, WEFT_TAG_REPLY), reply->refused,
                   reply->fetched, reply->bytes);
}

static void landed(struct weft_task *task)
{
    struct landing *landing = weft_container_of(task, struct landing, task);
    send_reply(&landing->reply);
    free(landing);
}

static void start_landing(const struct reply *reply, const struct weft_buffer *target)
{
    struct landing *landing = weft_alloc(sizeof *landing + reply->bytes);
    landing->task = (struct weft_task){.run = landed};
    landing->reply = *reply;
    landing->reply.fetched = memcpy(landing + 1, reply->fetched, reply->bytes);
    weft_recv_start(&landing->op, envelope_of(reply, WEFT_TAG_PUT), target);
    if (landing->op.done)
        landed(&landing->task);
    else
        landing->op.wakes = &landing->task;
}

static void take_layout_piece(struct visitor *visitor, const struct weft_record *record,
                              const void *payload, const struct reply *reply)
{
    require_sense(record->offset == visitor->serial_bytes, reply);
    visitor->serial_bytes += record->bytes;
    visitor->serial = weft_realloc(visitor->serial, visitor->serial_bytes, 1);
    memcpy(visitor->serial + record->offset, payload, record->bytes);
    if (visitor->serial_bytes < record->total)
        return;
    weft_layout_release(visitor->layout);
    visitor->layout = weft_layout_parse(visitor->serial, visitor->serial_bytes);
    visitor->serial_bytes = 0;
    require_sense(visitor->layout != NULL, reply);
}

/* The memory that a record names, or else an empty buffer and a refusal. */
static struct weft_buffer target_of(struct visitor *visitor, const struct weft_record *record,
                                    struct reply *reply)
{
    const struct weft_window *window = reply->window;
    const struct weft_target *own = weft_own_target(window);
    struct weft_buffer target = {weft_displace(own->memory, (ptrdiff_t)record->place),
                                 record->total,
                                 record->flags & WEFT_RECORD_HAS_LAYOUT ? visitor->layout : NULL};
    require_sense(record->bytes <= record->total && record->offset <= record->total - record->bytes,
                  reply);
    /* The first piece answers for the whole access, so that none of a refused one is made. */
    bool is_first = record->offset == 0;
    bool inside = window->flavor == MPI_WIN_FLAVOR_DYNAMIC
                      ? weft_is_attached(window, &target, record->offset,
                                         is_first ? record->total : record->bytes)
                      : weft_fits(&target, record->place, own->bytes);
    if (is_first)
        visitor->refused = !inside;
    if (inside && !visitor->refused)
        return target;
    reply->refused = true;
    return (struct weft_buffer){0};
}

static void serve_short(const struct weft_record *record, const void *payload,
                        const struct weft_buffer *target, struct reply *reply)
{
    char *fetched = NULL;
    if (record->kind == WEFT_RECORD_GET || record->kind == WEFT_RECORD_FETCHING_UPDATE) {
        fetched = reply->fetched + reply->bytes;
        reply->bytes += record->bytes;
        require_sense(reply->bytes <= WEFT_BATCH_BYTES, reply);
    }
    if (target->bytes == 0) {
        if (fetched)
            memset(fetched, 0, record->bytes);
    } else if (record->kind == WEFT_RECORD_PUT) {
        weft_unpack_inline(target, record->offset, payload, record->bytes);
    } else if (record->kind == WEFT_RECORD_GET) {
        weft_pack_inline(target, record->offset, fetched, record->bytes);
    } else {
        require_sense(record->element < WEFT_ELEMENT_COUNT &&
                          (record->operation >= WEFT_OP_REPLACE ||
                           weft_elements[record->element].kernels[record->operation]),
                      reply);
        weft_update(weft_own_target(reply->window)->control, target,
                    &(struct weft_update){record->operation, record->element, record->offset,
                                          record->bytes, payload, fetched});
    }
}

static struct weft_record read_record(const void *at, size_t room, const struct reply *reply)
{
    const struct weft_record *sent = at;
    require_sense(room >= weft_header_bytes(0) && room >= weft_header_bytes(sent->flags), reply);
    bool is_piece = sent->flags & WEFT_RECORD_IS_PIECE;
    struct weft_record record = {sent->kind,
                                 sent->operation,
                                 sent->element,
                                 sent->flags,
                                 le32toh(sent->bytes),
                                 le64toh(sent->place),
                                 is_piece ? le64toh(sent->total) : le32toh(sent->bytes),
                                 is_piece ? le64toh(sent->offset) : 0};
    require_sense(record.kind <= WEFT_RECORD_LAYOUT && record.bytes <= WEFT_UPDATE_PIECE &&
                      weft_record_bytes(&record) <= room,
                  reply);
    return record;
}

/* Returns whether the reply is still for the caller to send. */
static bool serve_records(struct visitor *visitor, const char *at, const char *end,
                          struct reply *reply)
{
    while (at < end) {
        struct weft_record record = read_record(at, (size_t)(end - at), reply);
        const char *payload = at + weft_header_bytes(record.flags);
        at += weft_record_bytes(&record);
        if (record.kind == WEFT_RECORD_LAYOUT) {
            take_layout_piece(visitor, &record, payload, reply);
            continue;
        }

        struct weft_buffer target = target_of(visitor, &record, reply);
        if (record.kind == WEFT_RECORD_LONG_PUT) {
            start_landing(reply, &target);
            return false;
        }
        if (record.kind == WEFT_RECORD_LONG_GET)
            weft_send_parcel(reply->window, reply->rank, envelope_of(reply, WEFT_TAG_GOT), &target);
        else
            serve_short(&record, payload, &target, reply);
    }
    return true;
}

/* False, with nothing done, if the batch asks for the lock and cannot have it. */
static bool serve_batch(struct weft_server *server, struct visitor *visitor, uint32_t signature,
                        const char *records, size_t bytes)
{
    struct weft_window *window = server->window;
    struct weft_control *control = weft_own_target(window)->control;
    enum weft_hold hold = signature & WEFT_BATCH_HOLD;
    if (hold != WEFT_HOLD_NONE) {
        if (!weft_control_try(control, hold))
            return false;
        visitor->hold = hold;
    }

    struct reply reply = {window, visitor->rank, signature, false, server->fetched, 0};
    bool answers = serve_records(visitor, records, records + bytes, &reply);
    if (signature & WEFT_BATCH_UNLOCKS)
        weft_control_release(control, visitor->hold);
    if (answers)
        send_reply(&reply);
    /* MPI_Win_wait then hears from this origin just as from one that has the memory mapped. */
    if (signature & WEFT_BATCH_COMPLETES)
        weft_send_note(window, window->comm->rank,
                       weft_window_envelope(window, visitor->rank, WEFT_TAG_COMPLETED), 0, NULL, 0);
    return true;
}

/* Polls, since a rank that has the lock mapped releases it without a word. */
static void admit(struct weft_task *task)
{
    struct weft_server *server = weft_container_of(task, struct weft_server, doorkeeper);
    for (struct weft_list *at = server->line.next; at != &server->line;) {
        struct visitor *visitor = weft_container_of(at, struct visitor, in_line);
        at = at->next;
        for (struct weft_list *next = visitor->held.next; next != &visitor->held;) {
            struct held_batch *batch = weft_container_of(next, struct held_batch, queue);
            if (!serve_batch(server, visitor, batch->signature, batch->records, batch->bytes))
                break;
            next = next->next;
            weft_list_remove(&batch->queue);
            free(batch);
            weft_task_schedule(task);
        }
        if (weft_list_is_empty(&visitor->held))
            weft_list_remove(&visitor->in_line);
    }
    if (!weft_list_is_empty(&server->line))
        weft_task_poll(task);
}

static void hold_back(struct weft_server *server, struct visitor *visitor)
{
    size_t bytes = server->op.message_bytes;
    struct held_batch *batch = weft_alloc(sizeof *batch + bytes);
    batch->signature = server->op.signature;
    batch->bytes = bytes;
    memcpy(batch->records, server->records, bytes);
    if (weft_list_is_empty(&visitor->held))
        weft_list_append(&server->line, &visitor->in_line);
    weft_list_append(&visitor->held, &batch->queue);
    weft_task_poll(&server->doorkeeper);
}

static struct visitor *visitor_of(struct weft_server *server, int rank)
{
    if (weft_unlikely(!server->visitors[rank])) {
        server->visitors[rank] = weft_alloc_zeroed(1, sizeof(struct visitor));
        server->visitors[rank]->rank = rank;
        weft_list_init(&server->visitors[rank]->held);
    }
    return server->visitors[rank];
}

static void await_batch(struct weft_server *server)
{
    struct weft_buffer records = weft_plain_buffer(server->records, sizeof server->records);
    weft_recv_start(&server->op, weft_window_envelope(server->window, WEFT_ANY, WEFT_TAG_BATCH),
                    &records);
    if (server->op.done)
        weft_task_schedule(&server->receiver);
    else
        server->op.wakes = &server->receiver;
}

static void receive(struct weft_task *task)
{
    struct weft_server *server = weft_container_of(task, struct weft_server, receiver);
    const struct weft_op *op = &server->op;
    while (op->done) {
        struct visitor *visitor = visitor_of(server, op->envelope.source);
        /* Those in line have the first try at the lock. */
        bool queues = !weft_list_is_empty(&visitor->held) ||
                      (op->signature & WEFT_BATCH_HOLD && !weft_list_is_empty(&server->line));
        if (queues ||
            !serve_batch(server, visitor, op->signature, server->records, op->message_bytes))
            hold_back(server, visitor);
        await_batch(server);
    }
    weft_task_cancel(task);
}

void weft_serve_open(struct weft_window *window)
{
    struct weft_server *server = window->server = weft_alloc(sizeof *server);
    server->window = window;
    server->visitors = weft_alloc_zeroed((size_t)window->size, sizeof *server->visitors);
    server->receiver = (struct weft_task){.run = receive};
    server->doorkeeper = (struct weft_task){.run = admit};
    weft_list_init(&server->line);
    await_batch(server);
}

void weft_serve_close(struct weft_window *window)
{
    struct weft_server *server = window->server;
    weft_cancel(&server->op);
    weft_task_cancel(&server->receiver);
    weft_task_cancel(&server->doorkeeper);
    for (int rank = 0; rank < window->size; rank++) {
        struct visitor *visitor = server->visitors[rank];
        if (visitor) {
            weft_layout_release(visitor->layout);
            free(visitor->serial);
            free(visitor);
        }
    }
    free(server->visitors);
    free(server);
}
