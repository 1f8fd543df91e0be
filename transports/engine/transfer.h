/* Rendezvous: a message whose payload moves only once a receive has matched its offer.
 * The receiver chooses how: streamed in frames (here), copied across processes (across.c), or in
 * chunks over rails (stripe.c). Ranges of one message may move in different ways. */
#ifndef WEFT_ENGINE_TRANSFER_H
#define WEFT_ENGINE_TRANSFER_H

#include "transports/engine/peer.h"

/* Beside weft_send_flags, and only within a node: the address is that of a weft_scattered. */
enum { WEFT_OFFER_SCATTERED = 4 };

struct weft_offer {
    uint64_t address; /* of the payload in the sender; 0 if it can only be streamed */
    uint32_t id;
    unsigned flags;
};

/* Where a payload that is not contiguous lies, for a receiver on the node to read. */
struct weft_scattered {
    void *base;
    const void *serial_layout;
    size_t serial_bytes;
};

/* One end of a rendezvous. */
struct weft_transfer {
    struct weft_op *op;
    struct weft_peer *peer;
    uint32_t id, remote_id;
    bool receives;
    unsigned holds;
    size_t bytes; /* to move; a sender learns this and remote_id from the receiver */
    size_t moved; /* receiver: bytes that have landed; sender: bytes that it knows it moved */
    size_t moved_by_sender; /* receiver: the sender's `moved` */
    void *stripe;           /* stripe.c's; starts NULL */
    struct weft_scattered scattered;
};

/* Work for a sender, in the peer's `streams`. */
struct weft_stream {
    struct weft_list queue;
    struct weft_transfer *transfer;
    /* Moves one piece. WEFT_AGAIN: the link is full. WEFT_ABSENT: there was no more to move. */
    weft_status (*step)(struct weft_stream *stream);
};

/* Begins the sender's end. */
struct weft_transfer *weft_transfer_offer(struct weft_peer *peer, struct weft_op *send);

/* Begins the receiver's end. */
void weft_transfer_accept(struct weft_peer *peer, struct weft_op *receive, struct weft_offer offer);

/* Handles every kind of frame from WEFT_FRAME_ASK on; `rest` bytes follow its header. */
void weft_transfer_frame(struct weft_peer *peer, const struct weft_frame *frame, size_t rest);

/* The transfer that a frame names; ends the job if there is none. */
struct weft_transfer *weft_transfer_find(struct weft_peer *peer, uint32_t id, bool receives);

/* A transfer ends, and its op is done, when all bytes have moved and nothing holds it. */
static inline void weft_transfer_hold(struct weft_transfer *transfer)
{
    transfer->holds++;
}

void weft_transfer_release(struct weft_transfer *transfer);

/* Receiver: has the sender stream this range in frames. */
void weft_transfer_ask(struct weft_transfer *transfer, size_t offset, size_t bytes);

/* Receiver: bytes have landed in some other way; the sender hears when all have. Call it once for
 * each byte, and only while holding the transfer. */
void weft_transfer_landed(struct weft_transfer *transfer, size_t bytes);

/* What a sender must know before it streams: the receiver's first frame brings it. */
struct weft_accept_body weft_transfer_accept_body(const struct weft_transfer *transfer);
void weft_transfer_accepted(struct weft_transfer *transfer, const struct weft_accept_body *body);

/* Sender: streams this range in frames, now or later. */
void weft_transfer_stream(struct weft_transfer *transfer, size_t offset, size_t bytes);

/* Sender: fills and commits a reserved frame with this range. */
void weft_transfer_write_data(struct weft_transfer *transfer, struct weft_frame *frame,
                              size_t offset, size_t bytes);

/* Queues work that came from weft_alloc; it holds its transfer, and is freed when it ends. */
void weft_stream_start(struct weft_stream *stream);
bool weft_streams_pump(struct weft_peer *peer);

void weft_transfers_close(void);

#endif
