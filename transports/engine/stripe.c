/* The receiver times each rail and shares out what it still wants so that all finish together. A
 * chunk whose rail dies is wanted again; the path has by then stopped writing to it. */
#include "transports/engine/stripe.h"

#include "runtime/clock.h"
#include "runtime/memory.h"
#include "transports/engine/rails.h"

#include <stdlib.h>

enum { FRAME_GRANT = WEFT_FRAME_STRIPE, FRAME_DECLINE };

enum {
    SLOTS = 8,
    WINDOW_CHUNKS = 4, /* of the largest size, on one lane */
    SMALLEST_SHARE = 64 << 10,
    STAGE_BYTES = 256 << 10,
    PAGE = 4096,
    ASSUMED_MEGABITS = 10000,
};

/* Follows a grant's header, which holds the transfer, the offset and the length. */
struct grant_body {
    struct weft_accept_body accept;
    struct weft_remote_key key;
    uint8_t sender_lane, receiver_lane, slot;
    uint8_t is_final; /* the chunk will never be granted again, so the sender may count it */
    uint8_t unused[4];
};

/* Kept for reuse, so that a path need not pin it again. */
struct stage {
    struct stage *next;
    char bytes[STAGE_BYTES];
};

/* A chunk at either end. It holds its transfer; a slot without one is free. */
struct piece {
    struct weft_chunk chunk;
    struct weft_transfer *transfer;
    struct weft_lane *lane;
    size_t offset;
    struct stage *stage;    /* holds the chunk, if the message is not contiguous at this end */
    bool is_packed;         /* at either end */
    struct weft_list queue; /* the rest is the sender's */
    bool started;
    uint8_t receiver_lane, slot, is_final;
};

struct weft_lane_chunks {
    struct piece granted[SLOTS];
    size_t granted_bytes;
    unsigned granted_count;
    uint64_t busy_since_ns;
    double recent_bytes, recent_ns;
    struct weft_list pushes; /* those that have not started come last */
};

/* A range that no lane has been granted yet. It holds its transfer. */
struct want {
    struct weft_list queue;
    struct weft_transfer *transfer;
    size_t offset, bytes;
    bool is_packed;
};

struct weft_stripes {
    struct weft_bundle *bundle;
    struct weft_list wants;
    size_t wanted_bytes;
    unsigned turn; /* so that no lane always goes first, and looks the faster for it */
    struct weft_task task;
};

static struct stage *spare_stages;

static void run(struct weft_task *task);

static struct weft_stripes *stripes_of(struct weft_bundle *bundle)
{
    if (bundle->stripes == NULL) {
        bundle->stripes = weft_alloc(sizeof *bundle->stripes);
        *bundle->stripes = (struct weft_stripes){.bundle = bundle, .task.run = run};
        weft_list_init(&bundle->stripes->wants);
    }
    return bundle->stripes;
}

static struct weft_lane_chunks *chunks_of(struct weft_lane *lane)
{
    if (lane->chunks == NULL) {
        uint32_t megabits = lane->link->megabits != 0 ? lane->link->megabits : ASSUMED_MEGABITS;
        lane->chunks = weft_alloc_zeroed(1, sizeof *lane->chunks);
        lane->chunks->recent_bytes = SMALLEST_SHARE;
        lane->chunks->recent_ns = SMALLEST_SHARE * 8000.0 / megabits;
        weft_list_init(&lane->chunks->pushes);
    }
    return lane->chunks;
}

static struct piece piece_of(struct weft_transfer *transfer, struct weft_lane *lane, size_t offset,
                             size_t bytes, void (*done)(struct weft_chunk *, weft_status))
{
    struct piece piece = {.chunk = {.bytes = bytes, .done = done},
                          .transfer = transfer,
                          .lane = lane,
                          .offset = offset};
    if (transfer->op->buffer.layout == NULL) {
        piece.chunk.message = transfer->op->buffer.base;
        piece.chunk.message_bytes = transfer->bytes;
        piece.chunk.memory = (char *)piece.chunk.message + offset;
        return piece;
    }
    piece.stage = spare_stages != NULL ? spare_stages : weft_alloc_zeroed(1, sizeof *piece.stage);
    spare_stages = piece.stage->next;
    piece.chunk.memory = piece.chunk.message = piece.stage->bytes;
    piece.chunk.message_bytes = STAGE_BYTES;
    return piece;
}

static void return_stage(struct piece *piece)
{
    if (piece->stage == NULL)
        return;
    piece->stage->next = spare_stages;
    spare_stages = piece->stage;
    piece->stage = NULL;
}

/* The receiver */

static bool takes_chunks(const struct weft_lane *lane)
{
    return !lane->dead && lane->remote_number >= 0 && lane->link->ops->expect != NULL &&
           (lane->bundle->keeps_frames || lane->number == 0);
}

static double rate_of(const struct weft_lane_chunks *chunks)
{
    return chunks->recent_bytes / chunks->recent_ns;
}

static void time_chunk(struct weft_lane_chunks *chunks, size_t bytes)
{
    uint64_t now = weft_now_ns();
    double took = (double)(now - chunks->busy_since_ns);
    /* One end may have been computing, so a single chunk can change the estimate only so far. */
    double longest = 8 * (double)bytes / rate_of(chunks);
    chunks->busy_since_ns = now;
    chunks->recent_bytes = 0.875 * chunks->recent_bytes + (double)bytes;
    chunks->recent_ns = 0.875 * chunks->recent_ns + (took < longest ? took : longest);
}

static void add_want(struct weft_stripes *stripes, struct weft_list *before, struct want range)
{
    struct want *want = weft_alloc(sizeof *want);
    *want = range;
    weft_transfer_hold(want->transfer);
    weft_list_append(before, &want->queue);
    stripes->wanted_bytes += want->bytes;
}

static void shorten_want(struct weft_stripes *stripes, struct want *want, size_t bytes)
{
    stripes->wanted_bytes -= bytes;
    want->offset += bytes;
    want->bytes -= bytes;
    if (want->bytes != 0)
        return;
    weft_list_remove(&want->queue);
    weft_transfer_release(want->transfer);
    free(want);
}

static void free_slot(struct piece *piece)
{
    struct weft_transfer *transfer = piece->transfer;
    struct weft_stripes *stripes = piece->lane->bundle->stripes;
    piece->lane->chunks->granted_bytes -= piece->chunk.bytes;
    piece->lane->chunks->granted_count--;
    piece->transfer = NULL;
    return_stage(piece);
    weft_transfer_release(transfer);
    if (stripes->wanted_bytes != 0)
        weft_task_schedule(&stripes->task);
}

static void landed(struct weft_chunk *chunk, weft_status status)
{
    struct piece *piece = weft_container_of(chunk, struct piece, chunk);
    struct weft_lane *lane = piece->lane;
    struct weft_stripes *stripes = lane->bundle->stripes;
    if (status != WEFT_OK) {
        add_want(stripes, stripes->wants.next,
                 (struct want){.transfer = piece->transfer,
                               .offset = piece->offset,
                               .bytes = chunk->bytes,
                               .is_packed = piece->is_packed});
    } else {
        if (piece->stage != NULL)
            weft_unpack(&piece->transfer->op->buffer, piece->offset, chunk->memory, chunk->bytes);
        lane->bytes_received += chunk->bytes;
        weft_transfer_landed(piece->transfer, chunk->bytes);
        if (lane->bundle->keeps_frames)
            time_chunk(lane->chunks, chunk->bytes);
        else
            piece->transfer->moved_by_sender += chunk->bytes;
    }
    free_slot(piece);
}

static weft_status grant(struct weft_lane *lane, const struct want *want, size_t bytes)
{
    struct weft_lane_chunks *chunks = lane->chunks;
    struct weft_transfer *transfer = want->transfer;
    struct piece *piece = chunks->granted;
    while (piece->transfer != NULL)
        piece++;
    *piece = piece_of(transfer, lane, want->offset, bytes, landed);
    piece->is_packed = want->is_packed;
    weft_status status = lane->link->ops->expect(lane->link, &piece->chunk);
    if (status != WEFT_OK) {
        piece->transfer = NULL;
        return_stage(piece);
        return status;
    }
    weft_transfer_hold(transfer);
    chunks->granted_bytes += bytes;
    if (chunks->granted_count++ == 0)
        chunks->busy_since_ns = weft_now_ns();
    struct grant_body body = {.accept = weft_transfer_accept_body(transfer),
                              .key = piece->chunk.key,
                              .sender_lane = (uint8_t)lane->remote_number,
                              .receiver_lane = (uint8_t)lane->number,
                              .slot = (uint8_t)(piece - chunks->granted),
                              .is_final = !lane->bundle->keeps_frames};
    weft_peer_send_control(transfer->peer,
                           weft_frame_of(FRAME_GRANT, transfer->remote_id, want->offset, bytes),
                           &body, sizeof body);
    return WEFT_OK;
}

static bool has_room(const struct weft_lane *lane)
{
    return lane->chunks->granted_count < SLOTS &&
           lane->chunks->granted_bytes / WINDOW_CHUNKS < lane->link->max_chunk;
}

/* Picks the lane for the next chunk, and says how many more bytes are its due. WEFT_AGAIN: wait for
 * a chunk to land. WEFT_ABSENT: no lane takes chunks. */
static weft_status choose_lane(struct weft_stripes *stripes, struct weft_lane **chosen, size_t *due)
{
    const struct weft_bundle *bundle = stripes->bundle;
    struct weft_lane *lanes[WEFT_MAX_LANES];
    int count = 0;
    double all_bytes = (double)stripes->wanted_bytes;
    double all_rates = 0;
    for (int i = 0; i < bundle->lane_count; i++) {
        struct weft_lane *lane =
            bundle->lanes[(stripes->turn + (unsigned)i) % (unsigned)bundle->lane_count];
        if (takes_chunks(lane)) {
            all_bytes += (double)chunks_of(lane)->granted_bytes;
            all_rates += rate_of(lane->chunks);
            lanes[count++] = lane;
        }
    }
    if (count == 0)
        return WEFT_ABSENT;

    struct weft_lane *soonest_free = NULL;
    struct weft_lane *neediest = lanes[0];
    double soonest = 0;
    double largest_share = 0;
    for (int i = 0; i < count; i++) {
        double rate = rate_of(lanes[i]->chunks);
        double granted = (double)lanes[i]->chunks->granted_bytes;
        double share = all_bytes * rate / all_rates - granted;
        if (share > largest_share) {
            largest_share = share;
            neediest = lanes[i];
        }
        if (share >= SMALLEST_SHARE && has_room(lanes[i]) &&
            (soonest_free == NULL || granted / rate < soonest)) {
            soonest_free = lanes[i];
            soonest = granted / rate;
            *due = weft_round_up((size_t)share, PAGE);
        }
    }
    *chosen = soonest_free != NULL ? soonest_free : neediest;
    if (soonest_free == NULL)
        *due = SIZE_MAX / 2;
    return has_room(*chosen) ? WEFT_OK : WEFT_AGAIN;
}

static void grant_wants(struct weft_stripes *stripes)
{
    while (stripes->wanted_bytes != 0) {
        struct want *want = weft_container_of(stripes->wants.next, struct want, queue);
        struct weft_lane *lane = NULL;
        size_t bytes = 0;
        weft_status status = choose_lane(stripes, &lane, &bytes);
        if (status == WEFT_AGAIN)
            return;
        if (status == WEFT_OK) {
            bytes = weft_min(want->bytes < bytes + SMALLEST_SHARE ? want->bytes : bytes,
                             lane->link->max_chunk);
            bytes = want->is_packed ? weft_min(bytes, STAGE_BYTES) : bytes;
            status = grant(lane, want, bytes);
        }
        if (status == WEFT_AGAIN) {
            weft_task_poll(&stripes->task);
            return;
        }
        if (status != WEFT_OK) {
            bytes = want->bytes;
            weft_transfer_ask(want->transfer, want->offset, bytes);
        }
        shorten_want(stripes, want, bytes);
    }
}

bool weft_stripe_accept(struct weft_transfer *transfer, struct weft_offer offer)
{
    struct weft_bundle *bundle = weft_bundle_of(transfer->peer->rank);
    bool is_packed = offer.address == 0 || transfer->op->buffer.layout != NULL;
    /* On one rail, packing straight into frames is as good. */
    if (bundle == NULL || transfer->bytes < PAGE ||
        (is_packed && (bundle->lane_count == 1 || transfer->bytes < STAGE_BYTES)))
        return false;
    struct weft_stripes *stripes = stripes_of(bundle);
    stripes->turn++;
    add_want(stripes, &stripes->wants,
             (struct want){.transfer = transfer, .bytes = transfer->bytes, .is_packed = is_packed});
    grant_wants(stripes);
    return true;
}

static void take_decline(struct weft_bundle *bundle, uint64_t lane_number, uint64_t slot)
{
    struct weft_lane *lane =
        lane_number < (uint64_t)bundle->lane_count ? bundle->lanes[lane_number] : NULL;
    if (lane != NULL && lane->dead)
        return;
    if (lane == NULL || slot >= SLOTS || chunks_of(lane)->granted[slot].transfer == NULL)
        weft_peer_misbehaved(bundle->link.peer, "word of a chunk that was not granted");
    struct piece *piece = &lane->chunks->granted[slot];
    lane->link->ops->withdraw(lane->link, &piece->chunk);
    weft_transfer_ask(piece->transfer, piece->offset, piece->chunk.bytes);
    free_slot(piece);
}

/* The sender */

static void pushed(struct weft_chunk *chunk, weft_status status)
{
    struct piece *piece = weft_container_of(chunk, struct piece, chunk);
    if (status == WEFT_OK && piece->is_final)
        piece->transfer->moved += chunk->bytes;
    weft_list_remove(&piece->queue);
    return_stage(piece);
    weft_transfer_release(piece->transfer);
    free(piece);
}

static void start_pushes(struct weft_lane *lane)
{
    struct weft_list *pushes = &chunks_of(lane)->pushes;
    for (struct weft_list *at = pushes->next, *next; at != pushes; at = next) {
        struct piece *piece = weft_container_of(at, struct piece, queue);
        next = at->next;
        if (piece->started)
            continue;
        weft_status status =
            lane->dead ? WEFT_FAILED : lane->link->ops->push(lane->link, &piece->chunk);
        if (status == WEFT_AGAIN) {
            weft_task_poll(&stripes_of(lane->bundle)->task);
            return;
        }
        piece->started = status == WEFT_OK;
        if (piece->started)
            continue;
        if (!lane->dead)
            weft_peer_send_control(
                piece->transfer->peer,
                weft_frame_of(FRAME_DECLINE, 0, piece->receiver_lane, piece->slot), NULL, 0);
        pushed(&piece->chunk, status);
    }
}

static void take_grant(struct weft_bundle *bundle, const struct weft_frame *frame)
{
    const struct grant_body *body = (const void *)(frame + 1);
    struct weft_transfer *transfer =
        weft_transfer_find(bundle->link.peer, weft_frame_id(frame), false);
    weft_transfer_accepted(transfer, &body->accept);
    size_t offset = le64toh(frame->first);
    size_t bytes = le64toh(frame->second);
    struct weft_lane *lane =
        body->sender_lane < bundle->lane_count ? bundle->lanes[body->sender_lane] : NULL;
    if (lane == NULL || lane->link->ops->push == NULL ||
        (transfer->op->buffer.layout != NULL && bytes > STAGE_BYTES) || bytes == 0 ||
        offset > transfer->bytes || bytes > transfer->bytes - offset)
        weft_peer_misbehaved(bundle->link.peer, "a grant that fits no message");

    struct piece *piece = weft_alloc(sizeof *piece);
    *piece = piece_of(transfer, lane, offset, bytes, pushed);
    if (piece->stage != NULL)
        weft_pack(&transfer->op->buffer, offset, piece->chunk.memory, bytes);
    piece->chunk.key = body->key;
    piece->receiver_lane = body->receiver_lane;
    piece->slot = body->slot;
    piece->is_final = body->is_final;
    weft_transfer_hold(transfer);
    weft_list_append(&chunks_of(lane)->pushes, &piece->queue);
    start_pushes(lane);
}

/* Both */

void weft_stripe_frame(struct weft_peer *peer, const struct weft_frame *frame, size_t rest)
{
    struct weft_bundle *bundle = weft_bundle_of(peer->rank);
    unsigned kind = weft_frame_kind(frame);
    if (bundle != NULL && kind == FRAME_GRANT && rest == sizeof(struct grant_body))
        take_grant(bundle, frame);
    else if (bundle != NULL && kind == FRAME_DECLINE)
        take_decline(bundle, le64toh(frame->first), le64toh(frame->second));
    else
        weft_peer_misbehaved(peer, "a frame of no known kind");
}

static void run(struct weft_task *task)
{
    struct weft_stripes *stripes = weft_container_of(task, struct weft_stripes, task);
    for (int i = 0; i < stripes->bundle->lane_count; i++)
        start_pushes(stripes->bundle->lanes[i]);
    grant_wants(stripes);
}

void weft_stripe_resume(struct weft_bundle *bundle)
{
    if (bundle->stripes != NULL && bundle->stripes->wanted_bytes != 0)
        weft_task_schedule(&bundle->stripes->task);
}

bool weft_stripe_is_busy(const struct weft_bundle *bundle)
{
    for (int i = 0; i < bundle->lane_count; i++) {
        const struct weft_lane_chunks *chunks = bundle->lanes[i]->chunks;
        if (chunks != NULL && (chunks->granted_count != 0 || !weft_list_is_empty(&chunks->pushes)))
            return true;
    }
    return bundle->stripes != NULL && bundle->stripes->wanted_bytes != 0;
}

void weft_stripe_close(struct weft_bundle *bundle)
{
    for (int i = 0; i < bundle->lane_count; i++) {
        struct weft_lane_chunks *chunks = bundle->lanes[i]->chunks;
        if (chunks == NULL)
            continue;
        for (struct weft_list *at = chunks->pushes.next, *next; at != &chunks->pushes; at = next) {
            next = at->next;
            struct piece *piece = weft_container_of(at, struct piece, queue);
            return_stage(piece);
            free(piece);
        }
        for (int slot = 0; slot < SLOTS; slot++)
            return_stage(&chunks->granted[slot]);
        free(chunks);
    }
    for (struct stage *stage; (stage = spare_stages) != NULL; free(stage))
        spare_stages = stage->next;
    struct weft_stripes *stripes = bundle->stripes;
    if (stripes == NULL)
        return;
    for (struct weft_list *at = stripes->wants.next, *next; at != &stripes->wants; at = next) {
        next = at->next;
        free(weft_container_of(at, struct want, queue));
    }
    weft_task_cancel(&stripes->task);
    free(stripes);
}
