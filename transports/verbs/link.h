/* The data path over one reliable queue pair, however it was connected. */
#ifndef WEFT_VERBS_LINK_H
#define WEFT_VERBS_LINK_H

#include "runtime/memory.h"
#include "transports/engine/contact.h"
#include "transports/verbs/adapter.h"
#include "transports/verbs/port.h"

enum {
    WEFT_SEND_DEPTH = 64,
    /* A dead rail shows after about 8 s. Seven retries would mean for ever on Soft-RoCE. */
    WEFT_ACK_TIMEOUT_CODE = 18,
    WEFT_RETRIES = 6,
    /* A peer with no free receive is only busy: try again every 0.64 ms, without end. */
    WEFT_BUSY_TIMER_CODE = 12,
    WEFT_BUSY_RETRIES = 7
};

struct weft_rc_link {
    struct weft_link link;
    struct weft_adapter *adapter;
    struct ibv_qp *queue_pair;
    enum { WEFT_LINK_CONNECTING, WEFT_LINK_UP, WEFT_LINK_STOPPED } state;
    uint32_t number;       /* the queue pair's */
    uint64_t serial;       /* the upper half of a request's id */
    ptrdiff_t inline_body; /* the longest that goes inline; negative if none does */
    int quick_sends;       /* inline frames that may go with no check and no completion */
    bool is_familiar;      /* up, and past the choice of a ring */
    struct ibv_sge piece;
    struct ibv_send_wr request, *refused;

    /* Counts of send requests. */
    uint32_t posted, signalled, retired, buffers_held;

    /* Slots are the peer's ring, or its private receives. All counts wrap. */
    uint16_t next_out, slots_filled, slots_emptied, window;
    uint16_t next_in, slots_read, slots_reported, small_arrivals;
    uint64_t peer_ring; /* 0 if there is none */
    struct weft_region slots;
    bool owes_ring_offer;

    char *failure; /* that the engine has yet to hear of */

    struct weft_call *call;
    struct weft_list place;
    struct weft_rc_link *next_in_bucket;

    /* What each send request holds until it is retired. */
    struct weft_sent {
        char *buffer;
        struct weft_chunk *chunk;
    } sent[WEFT_SEND_DEPTH];
};

static inline struct weft_port *weft_port_of(const struct weft_call *call)
{
    return weft_container_of(call->rail, struct weft_port, rail);
}

/* Makes a link's queue pair, as ibv_create_qp does. */
typedef struct ibv_qp *weft_queue_pair_maker(struct weft_rc_link *link,
                                             struct ibv_qp_init_attr *attributes);

/* Readies a zeroed link to receive. It comes up with its first message, or by weft_rc_link_up. */
weft_status weft_rc_link_open(struct weft_rc_link *link, struct weft_call *call,
                              weft_queue_pair_maker *make);

/* Both ends can receive. Does nothing unless the link is still connecting. */
void weft_rc_link_up(struct weft_rc_link *link);

/* Stops a link for weft_reason(). If it was up, the engine hears of it in the next progress. */
void weft_rc_link_fail(struct weft_rc_link *link);

/* Whether the peer's adapter has acknowledged every message; if not, arranges to hear of it. */
bool weft_rc_link_flush(struct weft_rc_link *link);

/* Releases what weft_rc_link_open took, also after its failure. */
void weft_rc_link_close(struct weft_rc_link *link);

/* Serves all links of an adapter; returns whether anything happened. */
bool weft_rc_progress(struct weft_adapter *adapter);

#endif
