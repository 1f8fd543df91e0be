/* Shared memory in which the members of a local crew post data for each other to read.
 *
 * All members go through the same numbered rounds. In a round, a member may post once, and read
 * what others post. A little data shares a cache line with its flag.
 * Calls use a board one at a time, in an order that all members share. Here that means blocking
 * calls alone; pair.h lets the others take turns. */
#ifndef WEFT_COLL_BOARD_H
#define WEFT_COLL_BOARD_H

#include "coll/call.h"
#include "transports/engine/node.h"

enum {
    WEFT_CALLS_BEFORE_BOARD = 8,
    WEFT_BOARD_SPINS = 40, /* about a microsecond, before the engine does the waiting */
    WEFT_NOTICES = 256,
    WEFT_NOTICE_DATA = 40,
    WEFT_BOARD_RING = 512 << 10,
    WEFT_LARGEST_ROUND = WEFT_BOARD_RING / 4
};

struct weft_notice {
    _Alignas(64) char data[WEFT_NOTICE_DATA];
    _Atomic uint64_t round;   /* 0 while the rest is written */
    _Atomic uint32_t history; /* of all calls so far: one comparison shows that members agree */
    uint32_t signature, bytes;
    uint32_t number_and_parity; /* the call's number, above the lowest bit of the poster's rank */
};

struct weft_desk {
    _Alignas(128) _Atomic uint64_t closed; /* the last round whose data this member has let go */
    _Alignas(128) struct weft_notice notices[WEFT_NOTICES];
    _Alignas(4096) char ring[WEFT_BOARD_RING];
};

struct weft_board {
    struct weft_desk *desks, *own;
    const struct weft_crew *crew;
    struct weft_call *call;
    size_t call_bytes;
    uint32_t history, signature, number_and_parity; /* for this call's notices */
    uint64_t rounds;
    uint64_t closed_by_all;      /* as last seen */
    uint64_t position;           /* in the rings, never wrapped */
    uint64_t free_from;          /* the position after round `closed_by_all` */
    uint64_t ends[WEFT_NOTICES]; /* the position after each recent round */
    struct weft_pair *pair;      /* in place of the rings, if the crew is a whole team of two */
    struct weft_board_memory *memory;
    uint64_t place, usable;
    size_t bytes;
    struct weft_board *next_retired;
};

struct weft_round {
    uint64_t number;
    size_t offset; /* of the data in a desk */
};

/* A crew gets a board once it has proved busy, so that idle communicators cost no memory. All
 * members come to the same end. The third function does what the first two do, in a blocking call.
 */
bool weft_board_is_due(const struct weft_call *call, struct weft_crew *crew);
bool weft_board_set_up(struct weft_step *step, struct weft_crew *crew);
void weft_board_consider(struct weft_call *call, struct weft_crew *crew);

static inline void weft_board_sign(struct weft_board *board, int32_t number, uint32_t signature,
                                   size_t bytes)
{
    board->call_bytes = bytes;
    board->signature = signature;
    board->number_and_parity = (uint32_t)number << 1 | (board->number_and_parity & 1);
    board->history = (board->history + signature) * 0x9e3779b1U + (uint32_t)number * 0x85ebca6bU +
                     (uint32_t)bytes;
}

/* Begins a call's use of the crew's board; NULL if there is none. */
static inline struct weft_board *weft_board_enter(struct weft_call *call, struct weft_crew *crew)
{
    if (weft_unlikely(!crew->board) && call->blocking)
        weft_board_consider(call, crew);
    struct weft_board *board = crew->board;
    if (!board)
        return NULL;
    board->call = call;
    weft_board_sign(board, call->envelope.tag, call->signature,
                    call->team->remote.size ? 0 : call->what->bytes);
    return board;
}

/* Such a team has algorithms of its own, in pair.c. */
static inline bool weft_is_pair(const struct weft_team *team)
{
    return team->all.size == 2 && team->all.local && !team->remote.size;
}

/* The board for an algorithm of on_board.c, or NULL if the call must use messages. */
static inline struct weft_board *weft_board_for(struct weft_call *call, struct weft_crew *crew)
{
    return call->blocking && crew->local && !weft_is_pair(call->team) ? weft_board_enter(call, crew)
                                                                      : NULL;
}

/* A user's operation takes its data whole, which may be more than a round holds. */
static inline struct weft_board *weft_board_to_reduce(struct weft_call *call,
                                                      struct weft_crew *crew, size_t bytes)
{
    return bytes > WEFT_LARGEST_ROUND && !call->what->reduction->unit ? NULL
                                                                      : weft_board_for(call, crew);
}

void weft_board_leave(struct weft_board *board);
void weft_board_look_for_mismatch(const struct weft_board *board, const struct weft_call *call);

uint64_t weft_board_closed_by_all(struct weft_board *board);
void weft_board_await_room(struct weft_board *board);
void weft_board_await_closed(struct weft_board *board, uint64_t round);
void weft_board_await_notice(struct weft_board *board, const struct weft_notice *notice,
                             uint64_t round);
void weft_board_wake_all(const struct weft_board *board);

static inline void weft_notice_post(const struct weft_board *board, struct weft_notice *notice,
                                    uint64_t round)
{
    uint32_t history = board->history, signature = board->signature;
    uint32_t number_and_parity = board->number_and_parity;
    uint32_t bytes = (uint32_t)weft_min(board->call_bytes, UINT32_MAX);
    atomic_store_explicit(&notice->round, 0, memory_order_relaxed);
    atomic_store_explicit(&notice->history, history, memory_order_release);
    notice->signature = signature;
    notice->bytes = bytes;
    notice->number_and_parity = number_and_parity;
    atomic_store_explicit(&notice->round, round, memory_order_release);
    if (weft_unlikely(weft_node_has_sleepers()))
        weft_board_wake_all(board);
}

static inline bool weft_notice_shows(const struct weft_notice *notice, uint64_t round)
{
    return atomic_load_explicit(&notice->round, memory_order_acquire) == round;
}

/* False if the notice is slow to come, or disagrees. */
static inline bool weft_notice_spin(const struct weft_board *board,
                                    const struct weft_notice *notice, uint64_t round)
{
    for (int spins = board->crew->crowded ? 0 : WEFT_BOARD_SPINS; !weft_notice_shows(notice, round);
         spins--) {
        if (spins == 0)
            return false;
        weft_relax();
    }
    return atomic_load_explicit(&notice->history, memory_order_relaxed) == board->history;
}

static inline void weft_notice_await(struct weft_board *board, const struct weft_notice *notice,
                                     uint64_t round)
{
    if (weft_unlikely(!weft_notice_spin(board, notice, round)))
        weft_board_await_notice(board, notice, round);
}

/* `bytes` is the most that any member posts. */
static inline struct weft_round weft_round_open(struct weft_board *board, size_t bytes)
{
    struct weft_round round = {++board->rounds, 0};
    size_t index = round.number % WEFT_NOTICES;
    if (bytes <= WEFT_NOTICE_DATA) {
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

/* Where to write, in the round opened last. */
static inline char *weft_round_space(struct weft_board *board, struct weft_round round)
{
    if (weft_unlikely(board->rounds - board->closed_by_all >= WEFT_NOTICES ||
                      board->position - board->free_from > WEFT_BOARD_RING))
        weft_board_await_room(board);
    return (char *)board->own + round.offset;
}

static inline void weft_round_post(struct weft_board *board, struct weft_round round)
{
    weft_notice_post(board, &board->own->notices[round.number % WEFT_NOTICES], round.number);
}

static inline const char *weft_round_read(struct weft_board *board, struct weft_round round,
                                          int member)
{
    const struct weft_desk *desk = &board->desks[member];
    weft_notice_await(board, &desk->notices[round.number % WEFT_NOTICES], round.number);
    return (const char *)desk + round.offset;
}

/* Every member closes every round, in order. */
static inline void weft_board_close(struct weft_board *board, uint64_t round, bool blocking)
{
    atomic_store_explicit(&board->own->closed, round, memory_order_release);
    if (weft_unlikely(weft_node_has_sleepers()))
        weft_board_wake_all(board);
    /* A member that never has to wait still owes progress to other traffic. */
    if (weft_unlikely(round % 64 == 0) && blocking)
        weft_progress();
}

static inline void weft_round_close(struct weft_board *board, struct weft_round round)
{
    weft_board_close(board, round.number, true);
}

static inline size_t weft_left_of(size_t bytes, size_t offset, size_t most)
{
    return offset < bytes ? weft_min(most, bytes - offset) : 0;
}

/* These two copy what a buffer has of `most` bytes from `offset` on. */
static inline void weft_pack_piece(struct weft_buffer from, size_t offset, size_t most, char *space)
{
    size_t bytes = weft_left_of(from.bytes, offset, most);
    if (bytes && weft_unlikely(from.layout))
        weft_pack(&(struct weft_buffer){from.base, from.bytes, from.layout}, offset, space, bytes);
    else if (bytes)
        memcpy(space, (char *)from.base + offset, bytes);
}

static inline void weft_unpack_piece(struct weft_buffer to, size_t offset, size_t most,
                                     const char *posted)
{
    size_t bytes = weft_left_of(to.bytes, offset, most);
    if (bytes && weft_unlikely(to.layout))
        weft_unpack(&(struct weft_buffer){to.base, to.bytes, to.layout}, offset, posted, bytes);
    else if (bytes)
        memcpy((char *)to.base + offset, posted, bytes);
}

/* Short pieces let a reader work while the writer does. Each costs a wait, so they do not pay where
 * all both write and read, or take turns on CPUs. */
static inline size_t weft_piece_for(const struct weft_crew *crew, size_t bytes, bool all_write)
{
    enum { SHORTEST = 32 << 10 };
    if (crew->crowded || all_write)
        return WEFT_LARGEST_ROUND;
    return weft_min(WEFT_LARGEST_ROUND, weft_max(SHORTEST, bytes / 4 / 128 * 128));
}

#endif
