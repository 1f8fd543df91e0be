/* The target's side of accesses by ranks that do not have its memory mapped. */
#include "mpi/rma/wire.h"
#include "runtime/memory.h"

#include <stdlib.h>

/* A batch that waits for the lock, or behind one that does. */
struct held_batch {
    struct weft_list queue;
    int rank;
    uint32_t signature;
    size_t bytes;
    _Alignas(8) char records[];
};

/* What a target knows of an origin. */
struct visitor {
    uint32_t served; /* batches */
    enum weft_hold hold;
    bool refused; /* its latest access */
    struct weft_layout *layout;
    char *serial; /* of the next layout */
    size_t serial_bytes;
};

struct weft_server {
    struct weft_window *window;
    struct weft_list held;
    struct weft_task receiver, doorkeeper;
    struct weft_op op;
    _Alignas(8) char records[WEFT_BATCH_BYTES];
    char fetched[WEFT_BATCH_BYTES];
    struct visitor visitors[]; /* by rank */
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
    weft_follow(&landing->op, &landing->task);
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

static void serve_short(const struct weft_record *record, const char *payload,
                        const struct weft_buffer *target, struct reply *reply)
{
    char *fetched = NULL;
    if (record->kind & WEFT_ACCESS_FETCHES) {
        fetched = reply->fetched + reply->bytes;
        reply->bytes += record->bytes;
        require_sense(reply->bytes <= WEFT_BATCH_BYTES, reply);
    }
    if (target->bytes == 0) {
        if (fetched)
            memset(fetched, 0, record->bytes);
    } else if (record->kind == WEFT_ACCESS_PUT) {
        weft_unpack_inline(target, record->offset, payload, record->bytes);
    } else if (record->kind == WEFT_ACCESS_GET) {
        weft_pack_inline(target, record->offset, fetched, record->bytes);
    } else {
        require_sense(record->element < WEFT_ELEMENT_COUNT &&
                          (record->operation >= WEFT_OP_REPLACE ||
                           weft_elements[record->element].kernels[record->operation]),
                      reply);
        struct weft_control *control = weft_own_target(reply->window)->control;
        struct weft_update update = {record->operation, record->element, record->offset,
                                     record->bytes,     payload,         fetched};
        const char *compared =
            update.operation == WEFT_OP_COMPARE_AND_SWAP ? payload + update.bytes : NULL;
        if (target->layout || !weft_update_word(control, (char *)target->base + update.offset,
                                                sizeof(uint64_t), update, compared))
            weft_update(control, target, &update);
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
                      (record.operation != WEFT_OP_NO_OP || record.kind & WEFT_ACCESS_FETCHES) &&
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

/* False, with nothing done, if an earlier batch is held or this one cannot have the lock. */
static bool serve_batch(struct weft_server *server, int rank, uint32_t signature,
                        const char *records, size_t bytes)
{
    struct weft_window *window = server->window;
    struct visitor *visitor = &server->visitors[rank];
    struct weft_control *control = weft_own_target(window)->control;
    enum weft_hold hold = signature & WEFT_BATCH_HOLD;
    if ((signature & ~WEFT_BATCH_FLAGS) != (visitor->served + 1) << WEFT_BATCH_NUMBER_SHIFT ||
        (hold != WEFT_HOLD_NONE && !weft_control_try(control, hold)))
        return false;
    visitor->served++;
    if (hold != WEFT_HOLD_NONE)
        visitor->hold = hold;

    struct reply reply = {window, rank, signature, false, server->fetched, 0};
    bool answers = serve_records(visitor, records, records + bytes, &reply);
    if (signature & WEFT_BATCH_UNLOCKS)
        weft_control_release(control, visitor->hold);
    if (answers)
        send_reply(&reply);
    /* MPI_Win_wait then hears from this origin just as from one that has the memory mapped. */
    if (signature & WEFT_BATCH_COMPLETES)
        weft_send_note(window, window->comm->rank,
                       weft_window_envelope(window, rank, WEFT_TAG_COMPLETED), 0, NULL, 0);
    return true;
}

/* Polls, since a rank that has the lock mapped releases it without a word. */
static void admit(struct weft_task *task)
{
    struct weft_server *server = weft_container_of(task, struct weft_server, doorkeeper);
    for (struct weft_list *at = server->held.next; at != &server->held;) {
        struct held_batch *batch = weft_container_of(at, struct held_batch, queue);
        at = at->next;
        if (serve_batch(server, batch->rank, batch->signature, batch->records, batch->bytes)) {
            weft_list_remove(&batch->queue);
            free(batch);
            weft_task_schedule(task);
        }
    }
    if (!weft_list_is_empty(&server->held))
        weft_task_poll(task);
}

static void take_batch(struct weft_server *server, int rank, uint32_t signature, size_t bytes)
{
    /* Those that wait have the first try at the lock. */
    bool queues = signature & WEFT_BATCH_HOLD && !weft_list_is_empty(&server->held);
    if (!queues && serve_batch(server, rank, signature, server->records, bytes))
        return;
    struct held_batch *batch = weft_alloc(sizeof *batch + bytes);
    *batch = (struct held_batch){.rank = rank, .signature = signature, .bytes = bytes};
    memcpy(batch->records, server->records, bytes);
    weft_list_append(&server->held, &batch->queue);
    weft_task_poll(&server->doorkeeper);
}

/* Also runs first of all, when the op is not done. */
static void receive(struct weft_task *task)
{
    struct weft_server *server = weft_container_of(task, struct weft_server, receiver);
    struct weft_op *op = &server->op;
    struct weft_buffer records = weft_plain_buffer(server->records, sizeof server->records);
    do {
        if (op->done)
            take_batch(server, op->envelope.source, op->signature, op->message_bytes);
        weft_recv_start(op, weft_window_envelope(server->window, WEFT_ANY, WEFT_TAG_BATCH),
                        &records);
    } while (op->done);
    op->wakes = task;
}

void weft_serve_open(struct weft_window *window)
{
    size_t visitors_bytes = (size_t)window->size * sizeof(struct visitor);
    struct weft_server *server = window->server = weft_alloc(sizeof *server + visitors_bytes);
    memset(server->visitors, 0, visitors_bytes);
    server->window = window;
    server->receiver = (struct weft_task){.run = receive};
    server->doorkeeper = (struct weft_task){.run = admit};
    server->op.done = false;
    weft_list_init(&server->held);
    receive(&server->receiver);
}

void weft_serve_close(struct weft_window *window)
{
    struct weft_server *server = window->server;
    weft_cancel(&server->op);
    weft_task_cancel(&server->receiver);
    weft_task_cancel(&server->doorkeeper);
    for (int rank = 0; rank < window->size; rank++) {
        weft_layout_release(server->visitors[rank].layout);
        free(server->visitors[rank].serial);
    }
    free(server);
}
