/* What this rank keeps for each rank that it talks to. */
#ifndef WEFT_ENGINE_PEER_H
#define WEFT_ENGINE_PEER_H

#include "transports/engine/frame.h"

struct weft_peer {
    struct weft_link *link; /* NULL until connected, and for this rank itself */
    size_t quick_below;     /* shorter messages may leave at once: 0 behind a backlog */
    ptrdiff_t credit;       /* bytes of eager messages that the peer will still hold for us */
    ptrdiff_t credit_owed;  /* from minus a quarter of the window; it is paid on reaching 0 */
    int rank;
    bool on_node; /* reached through shared memory */

    /* The eager message whose further pieces are still to come: it fills one or the other. */
    struct weft_op *filling_receive;
    struct weft_early *filling_early;
    size_t filled, filling_bytes;

    /* What the link had no room for, in the order of its urgency. */
    struct weft_list controls, sends, streams;
    struct weft_task pump;

    struct weft_across *across;
};

/* By rank; NULL until first contact. */
extern __attribute__((visibility("hidden"))) struct weft_peer **weft_peers;

/* What a held message costs its receiver beyond its payload. */
enum { WEFT_CREDIT_OVERHEAD = 320 };

/* An envelope is held with room for this much, so such a payload may come without credit. */
enum { WEFT_ENVELOPE_ROOM = 64 };
extern ptrdiff_t weft_credit_window;

void weft_peers_open(void);
void weft_peers_close(void);

/* Starts connecting on first use. */
struct weft_peer *weft_peer_of(int rank);

/* From now on all frames for `rank` go through `link`. May be called once a rank. */
void weft_peer_attach(int rank, struct weft_link *link);

/* Takes the peer's next frame. */
void weft_peer_deliver(struct weft_peer *peer, const void *frame, size_t bytes);

/* Sends a small frame, now or when there is room; control frames keep their order. */
void weft_peer_send_control(struct weft_peer *peer, struct weft_frame frame, const void *body,
                            size_t body_bytes);

/* Sends as much of the backlog as fits, and the rest from progress. */
void weft_peer_pump(struct weft_peer *peer);

/* The payload that each frame of a message of this length carries. */
size_t weft_peer_piece(const struct weft_peer *peer, size_t bytes);

/* Ends the job: the peer sent what no engine would. */
_Noreturn void weft_peer_misbehaved(const struct weft_peer *peer, const char *what);

static inline bool weft_peer_has_credit(const struct weft_peer *peer, size_t bytes)
{
    return peer->credit >= (ptrdiff_t)bytes + WEFT_CREDIT_OVERHEAD;
}

static inline void weft_peer_spend(struct weft_peer *peer, size_t bytes)
{
    peer->credit -= (ptrdiff_t)bytes + WEFT_CREDIT_OVERHEAD;
}

void weft_peer_send_credit(struct weft_peer *peer);

/* This rank no longer holds an eager message of this length. */
static inline void weft_peer_refund(struct weft_peer *peer, size_t bytes)
{
    peer->credit_owed += (ptrdiff_t)bytes + WEFT_CREDIT_OVERHEAD;
    if (weft_unlikely(peer->credit_owed >= 0))
        weft_peer_send_credit(peer);
}

/* Set from the start of weft_engine_close: a peer that goes away may simply have finished. */
extern bool weft_engine_closing;

#endif
