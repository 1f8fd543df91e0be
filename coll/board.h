/* Shared memory in which the members of a local crew post data for each other to read.
 *
 * All members go through the same numbered rounds. In a round, a member may post once, and read
 * what others post. A little data shares a cache line with its flag.
 * Only blocking calls use a board, since they alone come one at a time and in one order. */
#ifndef WEFT_COLL_BOARD_H
#define WEFT_COLL_BOARD_H

#include "coll/call.h"
#include "transports/engine/node.h"

enum {
    WEFT_CALLS_BEFORE_BOARD = 8,
    WEFT_NOTICES = 64,
    WEFT_BOARD_RING = 512 << 10,
    WEFT_LARGEST_ROUND = WEFT_BOARD_RING / 4,
    WEFT_PAIR_BUFFERS = 2 * WEFT_BOARD_RING / WEFT_LARGEST_ROUND
};

struct weft_notice {
    _Alignas(64) char data[40];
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

/* In a crew of two, memory changes hands: its reader owns it, and writes next into what it read
 * last. That is still in its cache, so a line moves once where it would move twice. The members'
 * stacks of slots lie top to top in a circle, and both keep the same picture of it. */
struct weft_slot {
    char *memory;
    uint64_t lent_in; /* the round that the other must close before this one writes here */
};

struct weft_board {
    struct weft_desk *desks, *own;
    const struct weft_crew *crew;
    struct weft_call *call;
    size_t call_bytes;
    uint32_t history;
    uint64_t rounds;
    uint64_t closed_by_all; /* as last seen */
    union {
        struct {
            uint64_t position;           /* in the rings, never wrapped */
            uint64_t free_from;          /* the position after round `closed_by_all` */
            uint64_t ends[WEFT_NOTICES]; /* the position after each recent round */
        };
        struct {
            unsigned notice_top, buffer_top; /* of the second member */
            struct weft_slot notices[WEFT_NOTICES], buffers[WEFT_PAIR_BUFFERS];
        } pair;
    };
    struct weft_board_memory *memory;
    uint64_t place;
    size_t bytes;
    struct weft_board *next_retired;
};

/* Where each member's part lies. */
struct weft_spread {
    char *first;
    ptrdiff_t stride;
};

struct weft_round {
    uint64_t number;
    struct weft_spread notices, data;
    uint64_t lent_in;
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
    board->call_bytes = call->what->bytes;
    board->history = (board->history + call->signature) * 0x9e3779b1U +
                     (uint32_t)call->envelope.tag * 0x85ebca6bU +
                     (call->team->remote.size ? 0 : (uint32_t)call->what->bytes);
    return board;
}

void weft_board_leave(struct weft_board *board);
void weft_board_look_for_mismatch(const struct weft_board *board, const struct weft_call *call);

void weft_board_await_room(struct weft_board *board);
void weft_board_await_return(struct weft_board *board, uint64_t lent_in);
void weft_board_await_notice(struct weft_board *board, const struct weft_notice *notice,
                             uint64_t round);
void weft_board_wake_all(const struct weft_board *board);

#define WEFT_INLINE static inline __attribute__((always_inline))

WEFT_INLINE struct weft_spread weft_pass_slots(const struct weft_board *board,
                                               struct weft_round *round, struct weft_slot *slots,
                                               unsigned count, unsigned *top, int poster)
{
    struct weft_slot *first = &slots[(*top - 1) % count], *second = &slots[*top % count];
    struct weft_spread spread = {first->memory, second->memory - first->memory};
    int rank = board->crew->rank;
    struct weft_slot *own = rank ? second : first, *other = rank ? first : second;
    round->lent_in = own->lent_in > round->lent_in ? own->lent_in : round->lent_in;
    if (poster == WEFT_EVERYONE) {
        char *lent = own->memory;
        *own = (struct weft_slot){other->memory, 0};
        *other = (struct weft_slot){lent, round->number};
    } else {
        (poster ? second : first)->lent_in = poster == rank ? round->number : 0;
        *top += poster ? 1U : -1U;
    }
    return spread;
}

/* `bytes` is the most that any member posts. `poster` matters only in a crew of two, which also
 * must read whatever is posted, and close each round before it opens the next. */
WEFT_INLINE struct weft_round weft_round_open(struct weft_board *board, size_t bytes, int poster)
{
    struct weft_round round = {.number = ++board->rounds};
    bool is_short = bytes <= sizeof board->own->notices->data;
    if (board->crew->size == 2) {
        round.notices = weft_pass_slots(board, &round, board->pair.notices, WEFT_NOTICES,
                                        &board->pair.notice_top, poster);
        round.data = is_short ? round.notices
                              : weft_pass_slots(board, &round, board->pair.buffers,
                                                WEFT_PAIR_BUFFERS, &board->pair.buffer_top, poster);
        return round;
    }
    size_t index = round.number % WEFT_NOTICES;
    round.data = round.notices =
        (struct weft_spread){board->desks->notices[index].data, sizeof *board->desks};
    if (!is_short) {
        if (board->position % WEFT_BOARD_RING + bytes > WEFT_BOARD_RING)
            board->position = weft_round_up(board->position, WEFT_BOARD_RING);
        round.data.first = board->desks->ring + board->position % WEFT_BOARD_RING;
        board->position += weft_round_up(bytes, 128);
    }
    board->ends[index] = board->position;
    return round;
}

WEFT_INLINE void *weft_part_of(struct weft_spread spread, int member)
{
    return spread.first + member * spread.stride;
}

/* Where to write, in the round opened last. */
WEFT_INLINE char *weft_round_space(struct weft_board *board, const struct weft_round *round)
{
    if (board->crew->size == 2) {
        if (weft_unlikely(round->lent_in > board->closed_by_all))
            weft_board_await_return(board, round->lent_in);
    } else if (weft_unlikely(board->rounds - board->closed_by_all >= WEFT_NOTICES ||
                             board->position - board->free_from > WEFT_BOARD_RING)) {
        weft_board_await_room(board);
    }
    return weft_part_of(round->data, board->crew->rank);
}

WEFT_INLINE void weft_round_post(struct weft_board *board, const struct weft_round *round)
{
    const struct weft_call *call = board->call;
    struct weft_notice *notice = weft_part_of(round->notices, board->crew->rank);
    atomic_store_explicit(&notice->round, 0, memory_order_relaxed);
    atomic_store_explicit(&notice->history, board->history, memory_order_release);
    notice->signature = call->signature;
    notice->bytes = (uint32_t)weft_min(board->call_bytes, UINT32_MAX);
    notice->number_and_parity = (uint32_t)call->envelope.tag << 1 | (board->crew->rank & 1U);
    atomic_store_explicit(&notice->round, round->number, memory_order_release);
    if (weft_unlikely(weft_node_has_sleepers()))
        weft_board_wake_all(board);
}

WEFT_INLINE const char *weft_round_read(struct weft_board *board, const struct weft_round *round,
                                        int member)
{
    const struct weft_notice *notice = weft_part_of(round->notices, member);
    if (atomic_load_explicit(&notice->round, memory_order_acquire) != round->number ||
        weft_unlikely(atomic_load_explicit(&notice->history, memory_order_relaxed) !=
                      board->history))
        weft_board_await_notice(board, notice, round->number);
    return weft_part_of(round->data, member);
}

/* Every member closes every round, in order. */
WEFT_INLINE void weft_round_close(struct weft_board *board, const struct weft_round *round)
{
    atomic_store_explicit(&board->own->closed, round->number, memory_order_release);
    if (weft_unlikely(weft_node_has_sleepers()))
        weft_board_wake_all(board);
    /* A member that never has to wait still owes progress to other traffic. */
    if (weft_unlikely(round->number % WEFT_NOTICES == 0))
        weft_progress();
}

#endif
