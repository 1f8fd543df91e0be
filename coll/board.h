/* Shared memory in which the members of a local crew post data for each other to read.
 *
 * All members go through the same numbered rounds. In a round, a member may post once, in memory
 * that it alone writes, and read what others post. A little data shares a cache line with its flag.
 * Only blocking calls use a board, since they alone come one at a time and in one order. */
#ifndef WEFT_COLL_BOARD_H
#define WEFT_COLL_BOARD_H

#include "coll/call.h"
#include "transports/engine/node.h"

enum {
    WEFT_CALLS_BEFORE_BOARD = 8,
    WEFT_NOTICES = 64,
    WEFT_BOARD_RING = 512 << 10,
    WEFT_LARGEST_ROUND = WEFT_BOARD_RING / 4
};

struct weft_notice {
    _Alignas(64) char data[40];
    _Atomic uint64_t round;
    uint32_t history; /* of all calls so far: one comparison shows that members agree */
    uint32_t signature, bytes;
    int32_t number;
};

struct weft_desk {
    _Alignas(128) _Atomic uint64_t closed; /* the last round whose data this member has let go */
    _Alignas(128) struct weft_notice notices[WEFT_NOTICES];
    char ring[WEFT_BOARD_RING];
};

struct weft_board {
    struct weft_desk *desks, *own;
    const struct weft_crew *crew;
    struct weft_call *call;
    uint32_t history;
    uint64_t rounds, position;   /* in the rings, never wrapped */
    uint64_t closed_by_all;      /* as last seen */
    uint64_t ends[WEFT_NOTICES]; /* the position after each recent round */
    uint64_t free_from;          /* the position after round `closed_by_all` */
    struct weft_board_memory *memory;
    uint64_t place;
    size_t bytes;
    struct weft_board *next_retired;
};

struct weft_round {
    uint64_t number;
    size_t offset; /* of the data in a desk */
};

void weft_board_consider(struct weft_call *call, struct weft_crew *crew);

/* NULL if this call must use messages; all members get the same answer. A crew gets a board once it
 * has proved busy, so that idle communicators cost no memory. */
static inline struct weft_board *weft_board_for(struct weft_call *call, struct weft_crew *crew)
{
    if (!call->blocking || !crew->local)
        return NULL;
    if (weft_unlikely(!crew->board)) {
        weft_board_consider(call, crew);
        if (!crew->board)
            return NULL;
    }
    struct weft_board *board = crew->board;
    board->call = call;
    board->history = (board->history + call->signature) * 0x9e3779b1U +
                     (uint32_t)call->envelope.tag * 0x85ebca6bU +
                     (call->team->remote.size ? 0 : (uint32_t)call->what->bytes);
    return board;
}

void weft_board_leave(struct weft_board *board);
void weft_board_look_for_mismatch(const struct weft_board *board, const struct weft_call *call);

void weft_board_await_room(struct weft_board *board);
void weft_board_await_notice(struct weft_board *board, struct weft_round round, int member);
void weft_board_wake_all(const struct weft_board *board);

/* `bytes` is the most that any member posts. */
static inline struct weft_round weft_round_open(struct weft_board *board, size_t bytes)
{
    struct weft_round round = {++board->rounds, 0};
    size_t index = round.number % WEFT_NOTICES;
    if (bytes <= sizeof board->own->notices->data) {
        round.offset = (size_t)(board->own->notices[index].data - (char *)board->own);
    } else {
        if (board->position % WEFT_BOARD_RING + bytes > WEFT_BOARD_RING)
            board->position = weft_round_up(board->position, WEFT_BOARD_RING);
        round.offset = offsetof(struct weft_desk, ring) + board->position % WEFT_BOARD_RING;
        board->position += weft_round_up(bytes, 128);
    }
    board->ends[index] = board->position;
    return round;
}

static inline bool weft_board_has_room(const struct weft_board *board)
{
    return board->rounds - board->closed_by_all < WEFT_NOTICES &&
           board->position - board->free_from <= WEFT_BOARD_RING;
}

/* Where to write, in the round opened last. */
static inline char *weft_round_space(struct weft_board *board, struct weft_round round)
{
    if (weft_unlikely(!weft_board_has_room(board)))
        weft_board_await_room(board);
    return (char *)board->own + round.offset;
}

static inline void weft_round_post(struct weft_board *board, struct weft_round round)
{
    struct weft_notice *notice = &board->own->notices[round.number % WEFT_NOTICES];
    notice->history = board->history;
    notice->signature = board->call->signature;
    notice->bytes = (uint32_t)weft_min(board->call->what->bytes, UINT32_MAX);
    notice->number = board->call->envelope.tag;
    atomic_store_explicit(&notice->round, round.number, memory_order_release);
    if (weft_unlikely(weft_node_has_sleepers()))
        weft_board_wake_all(board);
}

static inline const char *weft_round_read(struct weft_board *board, struct weft_round round,
                                          int member)
{
    const struct weft_desk *desk = &board->desks[member];
    const struct weft_notice *notice = &desk->notices[round.number % WEFT_NOTICES];
    if (atomic_load_explicit(&notice->round, memory_order_acquire) != round.number ||
        weft_unlikely(notice->history != board->history))
        weft_board_await_notice(board, round, member);
    return (const char *)desk + round.offset;
}

/* Every member closes every round, in order. */
static inline void weft_round_close(struct weft_board *board, struct weft_round round)
{
    atomic_store_explicit(&board->own->closed, round.number, memory_order_release);
    if (weft_unlikely(weft_node_has_sleepers()))
        weft_board_wake_all(board);
    /* A member that never has to wait still owes progress to other traffic. */
    if (weft_unlikely(round.number % WEFT_NOTICES == 0))
        weft_progress();
}

#endif
