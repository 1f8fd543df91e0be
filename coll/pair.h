/* Collectives of a team of two that share memory.
 *
 * Between two members, memory changes hands: its reader owns it, and writes next into what it read
 * last. That is still in its cache, so a line moves once where in a ring it would move twice.
 *
 * Each member has a stack of slots. The two stacks lie top to top in a circle, so that a member
 * that only writes goes on to the bottom of the other's. Both know who writes in each round, and so
 * keep the same picture without a word. */
#ifndef WEFT_COLL_PAIR_H
#define WEFT_COLL_PAIR_H

#include "coll/board.h"
#include "coll/mismatch.h"

#define WEFT_ALWAYS_INLINE static inline __attribute__((always_inline))

enum { WEFT_PAIR_NOTICES = 128, WEFT_PAIR_BUFFERS = 2 * WEFT_BOARD_RING / WEFT_LARGEST_ROUND };

struct weft_slot {
    void *memory;
    uint64_t lent_in; /* the round that the other must close before this member writes here */
};

/* Each member's picture is the mirror of the other's: its own top is just below the index. */
struct weft_pair {
    const void *notice_to_read, *data_to_read; /* in a round that is open */
    unsigned notice_top, buffer_top;
    struct weft_slot notices[WEFT_PAIR_NOTICES], buffers[WEFT_PAIR_BUFFERS];
};

/* Released with free. */
struct weft_pair *weft_pair_create(struct weft_desk *desks, int rank);

static inline bool weft_pair_serves(const struct weft_team *team,
                                    const struct weft_collective *what)
{
    /* On a board of its own, such a call never gets a line back, and messages are faster. */
    if (what->form == WEFT_PERSISTENT && what->kind >= WEFT_BCAST && what->kind <= WEFT_SCATTERV)
        return false;
    if (what->kind == WEFT_ALLREDUCE && weft_is_worth_sharing(what->reduction, what->bytes))
        return false;
    return weft_is_pair(team) && !what->neighbors &&
           (what->bytes <= WEFT_LARGEST_ROUND || !what->reduction || what->reduction->unit);
}

/* For a call that has entered the board. Resumable, but woken by nothing: they must be polled. */
bool weft_pair_move(struct weft_step *step);
bool weft_pair_reduce(struct weft_step *step, const char *in, char *out);

/* What any collective comes to for one member of a pair. */
struct weft_errand {
    struct weft_buffer out, in;          /* to and from the other member; either may be empty */
    struct weft_buffer own_to, own_from; /* a copy to make while waiting */
    const struct weft_reduction *reduction;
    const char *operand; /* which what comes in is combined with, if there is a reduction */
};

/* What a member has no use for is empty, except at a root, whose single buffer is its own. */
WEFT_ALWAYS_INLINE struct weft_errand weft_errand_to_move(const struct weft_collective *what,
                                                          int rank)
{
    bool rooted = what->kind >= WEFT_BCAST && what->kind <= WEFT_SCATTERV,
         at_root = rooted && rank == what->root;
    struct weft_errand errand = {weft_block(&what->send, !rank),
                                 weft_block(&what->recv, !rank),
                                 weft_block(&what->recv, rank),
                                 weft_block(&what->send, rank),
                                 NULL,
                                 NULL};
    if (rooted && (!at_root || what->kind == WEFT_BCAST))
        errand.own_to.bytes = errand.own_from.bytes = 0;
    if (at_root && what->kind == WEFT_BCAST)
        errand.out = errand.in;
    if (at_root && (what->kind == WEFT_GATHER || what->kind == WEFT_GATHERV))
        errand.out.bytes = 0;
    else if (at_root)
        errand.in.bytes = 0;
    return errand;
}

WEFT_ALWAYS_INLINE struct weft_errand weft_errand_to_reduce(const struct weft_collective *what,
                                                            int rank, const char *in, char *out)
{
    struct weft_buffer none = weft_plain_buffer(NULL, 0);
    struct weft_buffer result = weft_plain_buffer(out, what->recv.first.bytes);
    struct weft_errand errand = {
        weft_plain_buffer(in, what->bytes), result, none, none, what->reduction, in};
    if (weft_scatters_result(what)) {
        errand.out = weft_plain_buffer(weft_displace(in, rank ? 0 : (ptrdiff_t)result.bytes),
                                       what->bytes - result.bytes);
        errand.operand = weft_displace(in, rank ? (ptrdiff_t)errand.out.bytes : 0);
    } else if (what->kind != WEFT_ALLREDUCE &&
               rank == (what->kind == WEFT_REDUCE ? what->root : 1)) {
        errand.out.bytes = 0;
    } else if (what->kind == WEFT_SCAN) {
        errand.own_to = result;
        errand.own_from = errand.out;
        errand.in.bytes = 0;
    }
    if (what->kind == WEFT_EXSCAN)
        errand.reduction = NULL;
    return errand;
}

/* Blocks may vary in ways that a call's signature does not show, but both members know these. */
WEFT_ALWAYS_INLINE void weft_errand_sign(struct weft_board *board, const struct weft_errand *errand,
                                         int rank)
{
    size_t both = errand->out.bytes + errand->in.bytes;
    board->history +=
        (uint32_t)(both * 0x9e3779b1U + (rank ? errand->in.bytes : errand->out.bytes));
    if (!board->call_bytes)
        board->call_bytes = both;
}

WEFT_ALWAYS_INLINE void weft_errand_take_in(const struct weft_errand *errand, int rank,
                                            const char *posted, size_t offset, size_t bytes)
{
    if (!errand->reduction) {
        weft_unpack_piece(errand->in, offset, bytes, posted);
        return;
    }
    const char *own = errand->operand + offset;
    weft_combine(errand->reduction, (char *)errand->in.base + offset, rank ? posted : own,
                 rank ? own : posted, weft_left_of(errand->in.bytes, offset, bytes));
}

struct weft_turn {
    void *to_write, *to_read;
};

WEFT_ALWAYS_INLINE struct weft_turn weft_take_turn(struct weft_slot *slots, unsigned count,
                                                   unsigned *top, uint64_t round, bool writes,
                                                   bool reads)
{
    struct weft_slot *own = &slots[(*top - 1) % count], *other = &slots[*top % count];
    struct weft_turn turn = {own->memory, other->memory};
    if (writes && reads) {
        *own = (struct weft_slot){turn.to_read, 0};
        *other = (struct weft_slot){turn.to_write, round};
    } else if (writes) {
        own->lent_in = round;
        --*top;
    } else {
        other->lent_in = 0;
        ++*top;
    }
    return turn;
}

/* The round that the other member must have closed before this one can write so many bytes. */
WEFT_ALWAYS_INLINE uint64_t weft_pair_lent_in(const struct weft_pair *pair, size_t bytes)
{
    return weft_max(pair->notices[(pair->notice_top - 1) % WEFT_PAIR_NOTICES].lent_in,
                    bytes <= WEFT_NOTICE_DATA
                        ? 0
                        : pair->buffers[(pair->buffer_top - 1) % WEFT_PAIR_BUFFERS].lent_in);
}

/* Posts and copies a piece of the errand, and notes where the other member's will be. */
WEFT_ALWAYS_INLINE void weft_pair_open_round(struct weft_board *board,
                                             const struct weft_errand *errand, size_t offset,
                                             size_t bytes, bool writes, bool reads)
{
    enum { AHEAD = 4 };
    struct weft_pair *pair = board->pair;
    uint64_t round = ++board->rounds;
    struct weft_turn notices =
        weft_take_turn(pair->notices, WEFT_PAIR_NOTICES, &pair->notice_top, round, writes, reads);
    struct weft_turn data = notices;
    if (bytes > WEFT_NOTICE_DATA)
        data = weft_take_turn(pair->buffers, WEFT_PAIR_BUFFERS, &pair->buffer_top, round, writes,
                              reads);
    if (writes) {
        weft_pack_piece(errand->out, offset, bytes, data.to_write);
        weft_notice_post(board, notices.to_write, round);
    } else if (weft_notice_shows(notices.to_read, round)) {
        /* A member that only reads, and finds a notice waiting, is behind: more are there. */
        __builtin_prefetch(pair->notices[(pair->notice_top + AHEAD) % WEFT_PAIR_NOTICES].memory);
    }
    weft_unpack_piece(errand->own_to, offset, bytes,
                      weft_displace(errand->own_from.base, (ptrdiff_t)offset));
    pair->notice_to_read = notices.to_read;
    pair->data_to_read = data.to_read;
}

/* Waits for the open round of the call that the team began last. */
void weft_pair_await(struct weft_team *team, size_t bytes);

/* Does a blocking call that fits one notice, or returns false. In line in an entry point, which
 * knows the kind of call, this takes half of the instructions of weft_collective_run. */
WEFT_ALWAYS_INLINE bool weft_pair_run_short(struct weft_team *team,
                                            const struct weft_collective *what)
{
    struct weft_board *board = team->all.board;
    if (!board || !board->pair || what->neighbors || !weft_list_is_empty(&team->queue) ||
        what->send.first.layout || what->recv.first.layout ||
        (what->in_place && weft_scatters_result(what)))
        return false;
    int rank = team->all.rank;
    struct weft_errand errand =
        what->reduction
            ? weft_errand_to_reduce(what, rank, what->send.first.base, what->recv.first.base)
            : weft_errand_to_move(what, rank);
    bool meets = what->kind == WEFT_BARRIER, writes = meets || errand.out.bytes,
         reads = meets || errand.in.bytes;
    size_t bytes = weft_max(weft_max(errand.out.bytes, errand.in.bytes), errand.own_to.bytes);
    if (bytes > WEFT_NOTICE_DATA || !(writes || reads) || errand.out.layout || errand.in.layout ||
        errand.own_to.layout || errand.own_from.layout ||
        (writes && weft_pair_lent_in(board->pair, 0) > board->closed_by_all))
        return false;
    if (errand.own_to.base == errand.own_from.base)
        errand.own_to.bytes = 0;

    weft_board_sign(board, weft_next_call_number(team), weft_signature_of(what, false),
                    what->bytes);
    weft_errand_sign(board, &errand, rank);
    weft_pair_open_round(board, &errand, 0, WEFT_NOTICE_DATA, writes, reads);
    if (reads) {
        const struct weft_notice *notice = board->pair->notice_to_read;
        if (weft_unlikely(!weft_notice_spin(board, notice, board->rounds)))
            weft_pair_await(team, what->bytes);
        weft_errand_take_in(&errand, rank, notice->data, 0, WEFT_NOTICE_DATA);
    }
    weft_board_close(board, board->rounds, true);
    return true;
}

#endif
