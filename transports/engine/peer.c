#include "transports/engine/peer.h"

#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "transports/engine/across.h"
#include "transports/engine/node.h"
#include "transports/engine/paths.h"
#include "transports/engine/send.h"
#include "transports/engine/transfer.h"

#include <stdlib.h>

enum {
    /* A rank holds this much for all its peers together, within the bounds for each. */
    CREDIT_BUDGET = 256 << 20,
    MAX_CREDIT = 32 << 20,
    MIN_CREDIT = 1 << 20,
    /* On a node a message goes in pieces, so that copying in overlaps copying out. */
    PIECES = 16,
    MIN_PIECE = 16 << 10
};

struct control {
    struct weft_list queue;
    size_t body_bytes;
    struct weft_frame frame;
    char body[];
};

struct weft_peer **weft_peers;
ptrdiff_t weft_credit_window;

void weft_peers_open(void)
{
    weft_peers = weft_alloc_zeroed((size_t)weft_job.size, sizeof(struct weft_peer *));
    weft_credit_window = (ptrdiff_t)weft_max(
        MIN_CREDIT, weft_min(MAX_CREDIT, CREDIT_BUDGET / (size_t)weft_job.size));
}

static bool write_control(struct weft_peer *peer, struct weft_frame frame, const void *body,
                          size_t body_bytes)
{
    struct weft_link *link = peer->link;
    struct weft_frame *room = link->ops->reserve(link, sizeof frame + body_bytes);
    if (!room)
        return false;
    *room = frame;
    weft_copy_bytes(room + 1, body, body_bytes);
    link->ops->commit(link, room, sizeof frame + body_bytes);
    return true;
}

void weft_peer_send_control(struct weft_peer *peer, struct weft_frame frame, const void *body,
                            size_t body_bytes)
{
    if (weft_list_is_empty(&peer->controls) && write_control(peer, frame, body, body_bytes))
        return;
    struct control *control = weft_alloc(sizeof *control + body_bytes);
    control->frame = frame;
    control->body_bytes = body_bytes;
    weft_copy_bytes(control->body, body, body_bytes);
    weft_list_append(&peer->controls, &control->queue);
    weft_task_poll(&peer->pump);
}

void weft_peer_send_credit(struct weft_peer *peer)
{
    ptrdiff_t owed = peer->credit_owed + weft_credit_window / 4;
    peer->credit_owed -= owed;
    if (peer->link)
        weft_peer_send_control(peer, weft_frame_of(WEFT_FRAME_CREDIT, 0, (uint64_t)owed, 0), NULL,
                               0);
    else
        peer->credit += owed;
}

static bool pump_controls(struct weft_peer *peer)
{
    bool moved = false;
    for (struct weft_list *at = peer->controls.next; at != &peer->controls; moved = true) {
        struct control *control = weft_container_of(at, struct control, queue);
        if (!write_control(peer, control->frame, control->body, control->body_bytes))
            break;
        at = at->next;
        weft_list_remove(&control->queue);
        free(control);
    }
    return moved;
}

static bool has_backlog(const struct weft_peer *peer)
{
    return !weft_list_is_empty(&peer->controls) || !weft_list_is_empty(&peer->sends) ||
           !weft_list_is_empty(&peer->streams);
}

void weft_peer_pump(struct weft_peer *peer)
{
    if (!peer->link)
        return;
    bool moved = pump_controls(peer);
    moved |= weft_sends_pump(peer);
    moved |= weft_streams_pump(peer);
    peer->quick_below = 0;
    if (weft_list_is_empty(&peer->sends))
        peer->quick_below = 1 + weft_min(weft_peer_piece(peer, 0), peer->link->eager_limit);
    if (peer->link->ops->commit_from) /* which saves longer messages a copy */
        peer->quick_below = weft_min(peer->quick_below, 8 << 10);
    if (moved && has_backlog(peer))
        weft_task_schedule(&peer->pump);
    else if (has_backlog(peer))
        weft_task_poll(&peer->pump);
}

static void run_pump(struct weft_task *task)
{
    weft_peer_pump(weft_container_of(task, struct weft_peer, pump));
}

size_t weft_peer_piece(const struct weft_peer *peer, size_t bytes)
{
    size_t most = peer->link->max_frame - sizeof(struct weft_frame);
    if (!peer->on_node)
        return most;
    return weft_min(most, weft_max(MIN_PIECE, weft_round_up(bytes / PIECES, MIN_PIECE)));
}

static struct weft_peer *create(int rank)
{
    struct weft_peer *peer = weft_alloc_zeroed(1, sizeof *peer);
    peer->rank = rank;
    peer->credit = weft_credit_window;
    peer->credit_owed = -weft_credit_window / 4;
    peer->on_node =
        weft_node.shares_memory && weft_job.node_of[rank] == weft_job.node_of[weft_job.rank];
    peer->pump.run = run_pump;
    weft_list_init(&peer->controls);
    weft_list_init(&peer->sends);
    weft_list_init(&peer->streams);
    weft_peers[rank] = peer;
    return peer;
}

struct weft_peer *weft_peer_of(int rank)
{
    if (weft_peers[rank])
        return weft_peers[rank];
    struct weft_peer *peer = create(rank);
    if (rank != weft_job.rank)
        weft_paths_connect(rank);
    return peer;
}

void weft_peer_attach(int rank, struct weft_link *link)
{
    link->peer = weft_peers[rank] ? weft_peers[rank] : create(rank);
    link->peer->link = link;
    weft_task_schedule(&link->peer->pump);
}

void weft_peer_misbehaved(const struct weft_peer *peer, const char *what)
{
    weft_die(1,
             "rank %d on %s sent %s.\nCheck that every node runs the same build of Weft, and "
             "that the program does not write outside its buffers.",
             peer->rank, weft_job_host_of(peer->rank), what);
}

void weft_peers_close(void)
{
    for (int rank = 0; rank < weft_job.size; rank++) {
        struct weft_peer *peer = weft_peers[rank];
        if (!peer)
            continue;
        for (struct weft_list *at = peer->controls.next, *next; at != &peer->controls; at = next) {
            next = at->next;
            free(weft_container_of(at, struct control, queue));
        }
        weft_task_cancel(&peer->pump);
        weft_across_close(peer);
        free(peer);
    }
    free(weft_peers);
    weft_peers = NULL;
}
