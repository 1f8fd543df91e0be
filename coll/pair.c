/* Between two members, memory changes hands: its reader owns it, and writes next into what it read
 * last. That is still in its cache, so a line moves once where in a ring it would move twice.
 *
 * Each member has a stack of slots. The two stacks lie top to top in a circle, so that a member
 * that only writes goes on to the bottom of the other's. Both know who writes in each round, and so
 * keep the same picture without a word. */
#include "coll/pair.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum { NOTICES = 128, BUFFERS = 2 * WEFT_BOARD_RING / WEFT_LARGEST_ROUND };

struct slot {
    char *memory;
    uint64_t lent_in; /* the round that the other must close before this member writes here */
};

/* Each member's picture is the mirror of the other's: its own top is just below the index. */
struct weft_pair {
    unsigned notice_top, buffer_top;
    struct slot notices[NOTICES], buffers[BUFFERS];
};

struct weft_pair *weft_pair_create(struct weft_desk *desks, int rank)
{
    struct weft_pair *pair = weft_alloc_zeroed(1, sizeof *pair);
    for (size_t i = 0; i < NOTICES; i++)
        pair->notices[rank ? NOTICES - 1 - i : i].memory = desks[i % 2].notices[i / 2 * 2].data;
    for (size_t i = 0; i < BUFFERS; i++)
        pair->buffers[rank ? BUFFERS - 1 - i : i].memory =
            desks[i % 2].ring + i / 2 * WEFT_LARGEST_ROUND;
    return pair;
}

const struct weft_notice *weft_pair_next_notice(const struct weft_board *board)
{
    return (void *)board->pair->notices[board->pair->notice_top % NOTICES].memory;
}

struct turn {
    void *to_write, *to_read;
};

ALWAYS_INLINE struct turn take_turn(struct weft_board *board, struct slot *slots, unsigned count,
                                    unsigned *top, bool writes, bool reads)
{
    struct slot *own = &slots[(*top - 1) % count], *other = &slots[*top % count];
    struct turn turn = {own->memory, other->memory};
    /* Waiting for more than this slot spares a look at the other's progress for each. */
    if (writes && weft_unlikely(own->lent_in > board->closed_by_all))
        weft_board_await_closed(board, own->lent_in + (board->rounds - own->lent_in) / 4);
    if (writes && reads) {
        *own = (struct slot){turn.to_read, 0};
        *other = (struct slot){turn.to_write, board->rounds};
    } else if (writes) {
        own->lent_in = board->rounds;
        --*top;
    } else {
        other->lent_in = 0;
        ++*top;
    }
    return turn;
}

/* A member that only reads, and finds a notice waiting, is behind: later ones are there too. */
ALWAYS_INLINE void read_ahead(const struct weft_board *board, const struct weft_notice *notice)
{
    enum { AHEAD = 4 };
    const struct weft_pair *pair = board->pair;
    if (atomic_load_explicit(&notice->round, memory_order_relaxed) == board->rounds)
        __builtin_prefetch(pair->notices[(pair->notice_top + AHEAD) % NOTICES].memory);
}

struct errand {
    struct weft_buffer out, in;          /* to and from the other member; either may be empty */
    struct weft_buffer own_to, own_from; /* a copy to make while waiting */
    const struct weft_reduction *reduction;
    const char *operand; /* which what comes in is combined with, if there is a reduction */
};

ALWAYS_INLINE void run_round(struct weft_board *board, const struct errand *errand, size_t offset,
                             size_t bytes, bool writes, bool reads)
{
    struct weft_pair *pair = board->pair;
    uint64_t round = ++board->rounds;
    struct turn notices =
        take_turn(board, pair->notices, NOTICES, &pair->notice_top, writes, reads);
    if (!writes)
        read_ahead(board, notices.to_read);
    struct turn data = notices;
    if (bytes > sizeof board->own->notices->data)
        data = take_turn(board, pair->buffers, BUFFERS, &pair->buffer_top, writes, reads);
    if (writes) {
        weft_pack_piece(errand->out, offset, bytes, data.to_write);
        weft_notice_post(board, notices.to_write, round);
    }
    weft_unpack_piece(errand->own_to, offset, bytes,
                      weft_displace(errand->own_from.base, (ptrdiff_t)offset));
    if (reads) {
        weft_notice_await(board, notices.to_read, round);
        if (errand->reduction) {
            const void *own = errand->operand + offset;
            bool second = board->crew->rank;
            weft_combine(errand->reduction, (char *)errand->in.base + offset,
                         second ? data.to_read : own, second ? own : data.to_read,
                         weft_left_of(errand->in.bytes, offset, bytes));
        } else {
            weft_unpack_piece(errand->in, offset, bytes, data.to_read);
        }
    }
    weft_round_close(board, round);
}

ALWAYS_INLINE void run(struct weft_board *board, struct errand *errand)
{
    size_t largest = weft_max(errand->out.bytes, errand->in.bytes);
    if (errand->own_from.layout || errand->own_from.bytes > largest ||
        errand->own_from.base == errand->own_to.base) {
        weft_assign(errand->own_to, errand->own_from);
        errand->own_to.bytes = 0;
    }
    if (weft_likely(largest && largest <= sizeof board->own->notices->data)) {
        run_round(board, errand, 0, largest, errand->out.bytes, errand->in.bytes);
        return;
    }
    size_t most = weft_piece_for(board->crew, largest, errand->out.bytes && errand->in.bytes);
    if (errand->reduction)
        most = weft_cut_at(errand->reduction, most, largest);
    for (size_t offset = 0; offset < largest; offset += most)
        run_round(board, errand, offset, weft_min(most, largest - offset),
                  offset < errand->out.bytes, offset < errand->in.bytes);
}

/* Blocks may vary in ways that a call's signature does not show, but both members know these two.
 */
ALWAYS_INLINE void sign_sizes(struct weft_board *board, const struct errand *errand)
{
    size_t first = board->crew->rank ? errand->in.bytes : errand->out.bytes;
    size_t both = errand->out.bytes + errand->in.bytes;
    board->history += (uint32_t)(both * 0x9e3779b1U + first);
    if (!board->call_bytes)
        board->call_bytes = both;
}

bool weft_pair_move(struct weft_call *call)
{
    const struct weft_collective *what = call->what;
    struct weft_board *board = weft_board_enter(call, &call->team->all);
    if (!board)
        return false;
    if (what->kind == WEFT_BARRIER) {
        run_round(board, &(struct errand){0}, 0, 0, true, true);
        return true;
    }

    /* What a member has no use for is empty, except at a root, whose single buffer is its own. */
    int rank = board->crew->rank;
    bool at_root = what->kind <= WEFT_SCATTERV && rank == what->root;
    struct errand errand = {weft_block(&what->send, !rank),
                            weft_block(&what->recv, !rank),
                            weft_block(&what->recv, rank),
                            weft_block(&what->send, rank),
                            NULL,
                            NULL};
    if (what->kind <= WEFT_SCATTERV && (!at_root || what->kind == WEFT_BCAST))
        errand.own_to = errand.own_from = weft_plain_buffer(NULL, 0);
    if (at_root && what->kind == WEFT_BCAST)
        errand.out = errand.in;
    if (at_root && (what->kind == WEFT_GATHER || what->kind == WEFT_GATHERV))
        errand.out.bytes = 0;
    else if (at_root)
        errand.in.bytes = 0;
    sign_sizes(board, &errand);
    run(board, &errand);
    return true;
}

bool weft_pair_reduce(struct weft_call *call, const char *in, char *out)
{
    const struct weft_collective *what = call->what;
    size_t bytes = what->bytes;
    if (bytes > WEFT_LARGEST_ROUND && !what->reduction->unit)
        return false;
    struct weft_board *board = weft_board_enter(call, &call->team->all);
    if (!board)
        return false;

    int rank = board->crew->rank;
    struct weft_buffer none = weft_plain_buffer(NULL, 0),
                       result = weft_plain_buffer(out, what->recv.first.bytes);
    struct errand errand = {weft_plain_buffer(in, bytes), result, none, none, what->reduction, in};
    if (what->kind == WEFT_REDUCE_SCATTER || what->kind == WEFT_REDUCE_SCATTER_BLOCK) {
        errand.out = weft_plain_buffer(in + (rank ? 0 : result.bytes), bytes - result.bytes);
        errand.operand += rank ? errand.out.bytes : 0;
        sign_sizes(board, &errand);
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
    run(board, &errand);
    return true;
}
