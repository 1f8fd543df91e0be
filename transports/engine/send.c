/* A send leaves eagerly if it is short and the receiver has room for it; otherwise as an offer. */
#include "transports/engine/send.h"

#include "runtime/job.h"
#include "transports/engine/across.h"
#include "transports/engine/node.h"
#include "transports/engine/paths.h"
#include "transports/engine/quick.h"
#include "transports/engine/receive.h"
#include "transports/engine/transfer.h"

enum { SHORT_MESSAGE = 512 };

bool weft_send_now(int rank, struct weft_envelope envelope, uint32_t signature,
                   const struct weft_buffer *data)
{
    return weft_send_quickly(rank, envelope, signature, *data);
}

/* Each of these two writes one frame if there is room, and takes a finished send off the queue. */

static bool write_piece(struct weft_peer *peer, struct weft_op *op)
{
    struct weft_link *link = peer->link;
    size_t bytes = op->buffer.bytes;
    size_t piece = weft_min(bytes - op->sending.offset, weft_peer_piece(peer, bytes));
    struct weft_frame *frame = link->ops->reserve(link, sizeof *frame + piece);
    if (!frame)
        return false;

    if (op->stage == WEFT_OP_QUEUED) {
        op->stage = WEFT_OP_MOVING;
        weft_peer_spend(peer, bytes);
        *frame = weft_message_frame(WEFT_FRAME_EAGER, op->envelope, op->signature, bytes);
    } else {
        *frame = weft_frame_of(WEFT_FRAME_MORE, 0, 0, 0);
    }
    if (link->ops->commit_from && !op->buffer.layout && piece > 0) {
        link->ops->commit_from(link, frame, sizeof *frame + piece,
                               (char *)op->buffer.base + op->sending.offset,
                               op->sending.offset + piece < bytes);
    } else {
        weft_payload_write(frame + 1, &op->buffer, op->sending.offset, piece);
        link->ops->commit(link, frame, sizeof *frame + piece);
    }

    op->sending.offset += piece;
    if (op->sending.offset == bytes) {
        weft_list_remove(&op->queue);
        weft_op_complete(op);
    }
    return true;
}

static bool write_offer(struct weft_peer *peer, struct weft_op *op)
{
    /* A short message carries its payload, which saves a round trip. */
    struct weft_link *link = peer->link;
    size_t bytes = op->buffer.bytes;
    bool carries =
        op->signature == 0 && (bytes <= WEFT_ENVELOPE_ROOM ||
                               (bytes <= SHORT_MESSAGE && weft_peer_has_credit(peer, bytes)));
    size_t frame_bytes =
        sizeof(struct weft_frame) + (carries ? bytes : sizeof(struct weft_offer_body));
    struct weft_frame *frame = link->ops->reserve(link, frame_bytes);
    if (!frame)
        return false;

    weft_list_remove(&op->queue);
    op->stage = WEFT_OP_MOVING;
    struct weft_transfer *transfer = weft_transfer_offer(peer, op);
    if (carries) {
        weft_peer_spend(peer, bytes);
        weft_payload_write(frame + 1, &op->buffer, 0, bytes);
        *frame = weft_message_frame(WEFT_FRAME_SYNCHRONOUS, op->envelope, transfer->id, 0);
    } else {
        struct weft_offer offer = {(uintptr_t)op->buffer.base, transfer->id, op->sending.flags};
        if (op->buffer.layout)
            weft_across_describe(transfer, &offer);
        *(struct weft_offer_body *)(frame + 1) = (struct weft_offer_body){
            htole64(bytes), htole64(offer.address), htole32(offer.id), htole32(offer.flags)};
        *frame = weft_message_frame(WEFT_FRAME_OFFER, op->envelope, op->signature, 0);
    }
    link->ops->commit(link, frame, frame_bytes);
    return true;
}

static bool may_go_eagerly(const struct weft_peer *peer, const struct weft_op *op, size_t limit)
{
    return !(op->sending.flags & WEFT_SEND_SYNCHRONOUS) && op->buffer.bytes <= limit &&
           weft_peer_has_credit(peer, op->buffer.bytes);
}

/* Pieces that find no room would wait for this rank's next call, which may be far off. An offer
 * takes almost no room, and lets a receiver on the node fetch the payload itself. */
static bool would_strand(const struct weft_peer *peer, const struct weft_op *op)
{
    return peer->on_node && weft_node.copies_across && op->buffer.bytes > SHORT_MESSAGE &&
           !(op->sending.flags & WEFT_SEND_ATTENDED) &&
           !weft_node_has_room(peer->rank, op->buffer.bytes);
}

bool weft_sends_pump(struct weft_peer *peer)
{
    size_t limit = weft_min(peer->link->eager_limit, WEFT_MAX_EAGER_BYTES);
    bool moved = false;
    for (; !weft_list_is_empty(&peer->sends); moved = true) {
        struct weft_op *op = weft_container_of(peer->sends.next, struct weft_op, queue);
        bool eager = op->stage == WEFT_OP_MOVING ||
                     (may_go_eagerly(peer, op, limit) && !would_strand(peer, op));
        if (!(eager ? write_piece(peer, op) : write_offer(peer, op)))
            break;
    }
    return moved;
}

void weft_send_start(struct weft_op *op, int rank, struct weft_envelope envelope,
                     uint32_t signature, const struct weft_buffer *data, unsigned flags)
{
    enum { OWN_EAGER_LIMIT = 1 << 20, CREDIT_SEARCH_ROUNDS = 64, ROOM_SEARCH_ROUNDS = 256 };
    struct weft_peer *peer = weft_peer_of(rank);
    weft_op_begin(op, WEFT_OP_QUEUED, envelope, data);
    op->signature = signature;
    op->rank = rank;
    op->sending.offset = 0;
    op->sending.flags = flags;

    if (weft_unlikely(rank == weft_job.rank)) {
        weft_receive_own(peer, op, may_go_eagerly(peer, op, OWN_EAGER_LIMIT));
        return;
    }
    /* A rank that only sends has not yet looked at the credit that came back. */
    if (weft_unlikely(peer->credit < weft_credit_window / 2))
        for (int round = 0; round < CREDIT_SEARCH_ROUNDS && weft_paths_progress(); round++)
            continue;
    /* Room comes soon from a receiver that is at work, if need be once its own sends are read. */
    if (peer->link && weft_list_is_empty(&peer->sends) &&
        may_go_eagerly(peer, op, peer->link->eager_limit))
        for (int round = 0; round < ROOM_SEARCH_ROUNDS && would_strand(peer, op); round++)
            weft_paths_progress();
    weft_list_append(&peer->sends, &op->queue);
    weft_peer_pump(peer);
}

void weft_cancel(struct weft_op *op)
{
    if (op->done || op->stage == WEFT_OP_MOVING)
        return;
    if (op->stage == WEFT_OP_QUEUED)
        weft_list_remove(&op->queue);
    else
        weft_match_withdraw(op);
    op->cancelled = true;
    op->message_bytes = 0;
    weft_op_complete(op);
}
