/* Between two members, memory changes hands: its reader owns it, and writes next into what it read
 * last. That is still in its cache, so a line moves once where in a ring it would move twice.
 *
 * Each member has a stack of slots. The two stacks lie top to top in a circle, so that a member
 * that only writes goes on to the bottom of the other's. Both know who writes in each round, and so
 * keep the same picture without a word. */
#include "coll/pair.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum { NOTICES = 128, BUFFERS = 2 * WEFT_BOARD_RING / WEFT_LARGEST_ROUND };

/* Where a step resumes. */
enum { NOT_BEGUN, BETWEEN_ROUNDS, ROUND_IS_OPEN };

struct slot {
    char *memory;
    uint64_t lent_in; /* the round that the other must close before this member writes here */
};

/* Each member's picture is the mirror of the other's: its own top is just below the index. */
struct weft_pair {
    const void *notice_to_read, *data_to_read; /* in a round that is open */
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

static bool has_room(struct weft_board *board, size_t bytes)
{
    const struct weft_pair *pair = board->pair;
    uint64_t lent_in = pair->notices[(pair->notice_top - 1) % NOTICES].lent_in;
    if (bytes > sizeof board->own->notices->data)
        lent_in = weft_max(lent_in, pair->buffers[(pair->buffer_top - 1) % BUFFERS].lent_in);
    return lent_in <= board->closed_by_all || lent_in <= weft_board_closed_by_all(board);
}

ALWAYS_INLINE void open_round(struct weft_board *board, const struct errand *errand, size_t offset,
                              size_t bytes, bool writes, bool reads)
{
    struct weft_pair *pair = board->pair;
    board->rounds++;
    struct turn notices =
        take_turn(board, pair->notices, NOTICES, &pair->notice_top, writes, reads);
    struct turn data = notices;
    if (bytes > sizeof board->own->notices->data)
        data = take_turn(board, pair->buffers, BUFFERS, &pair->buffer_top, writes, reads);
    if (writes) {
        weft_pack_piece(errand->out, offset, bytes, data.to_write);
        weft_notice_post(board, notices.to_write, board->rounds);
    } else {
        read_ahead(board, notices.to_read);
    }
    weft_unpack_piece(errand->own_to, offset, bytes,
                      weft_displace(errand->own_from.base, (ptrdiff_t)offset));
    pair->notice_to_read = notices.to_read;
    pair->data_to_read = data.to_read;
}

ALWAYS_INLINE void take_in(const struct weft_board *board, const struct errand *errand,
                           size_t offset, size_t bytes)
{
    const char *posted = board->pair->data_to_read;
    if (!errand->reduction) {
        weft_unpack_piece(errand->in, offset, bytes, posted);
        return;
    }
    const char *own = errand->operand + offset;
    bool second = board->crew->rank;
    weft_combine(errand->reduction, (char *)errand->in.base + offset, second ? posted : own,
                 second ? own : posted, weft_left_of(errand->in.bytes, offset, bytes));
}

/* Returns whether the round is over. If not, it is run again later. */
ALWAYS_INLINE bool run_round(struct weft_step *step, const struct errand *errand, size_t offset,
                             size_t bytes, bool writes, bool reads)
{
    struct weft_board *board = step->call->board;
    bool blocking = step->call->blocking;
    if (step->resume_at != ROUND_IS_OPEN) {
        if (!blocking && writes && !has_room(board, bytes))
            return false;
        open_round(board, errand, offset, bytes, writes, reads);
    }
    if (reads) {
        const struct weft_notice *notice = board->pair->notice_to_read;
        step->resume_at = ROUND_IS_OPEN;
        if (!blocking && atomic_load_explicit(&notice->round, memory_order_relaxed) < board->rounds)
            return false;
        weft_notice_await(board, notice, board->rounds);
        take_in(board, errand, offset, bytes);
    }
    step->resume_at = BETWEEN_ROUNDS;
    weft_round_close(board, board->rounds);
    return true;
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

ALWAYS_INLINE bool run(struct weft_step *step, struct errand *errand)
{
    struct weft_board *board = step->call->board;
    size_t largest = weft_max(errand->out.bytes, errand->in.bytes);
    /* The own block goes piece by piece behind what is posted, while that is in the cache. */
    bool own_first = errand->own_from.layout || errand->own_from.bytes > errand->out.bytes ||
                     errand->own_from.base == errand->own_to.base;
    if (step->resume_at == NOT_BEGUN) {
        step->resume_at = BETWEEN_ROUNDS;
        step->offset = 0;
        sign_sizes(board, errand);
        if (own_first)
            weft_assign(errand->own_to, errand->own_from);
    }
    if (own_first)
        errand->own_to.bytes = 0;
    if (weft_likely(largest <= sizeof board->own->notices->data))
        return !largest || run_round(step, errand, 0, largest, errand->out.bytes, errand->in.bytes);

    size_t most = weft_piece_for(board->crew, largest, errand->out.bytes && errand->in.bytes);
    if (errand->reduction)
        most = weft_cut_at(errand->reduction, most, largest);
    for (size_t offset = step->offset; offset < largest; offset = step->offset += most)
        if (!run_round(step, errand, offset, weft_min(most, largest - offset),
                       offset < errand->out.bytes, offset < errand->in.bytes))
            return false;
    return true;
}

bool weft_pair_move(struct weft_step *step)
{
    const struct weft_collective *what = step->call->what;
    if (what->kind == WEFT_BARRIER)
        return run_round(step, &(struct errand){0}, 0, 0, true, true);

    /* What a member has no use for is empty, except at a root, whose single buffer is its own. */
    int rank = step->call->team->all.rank;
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
    return run(step, &errand);
}

bool weft_pair_reduce(struct weft_step *step, const char *in, char *out)
{
    const struct weft_collective *what = step->call->what;
    size_t bytes = what->bytes;
    int rank = step->call->team->all.rank;
    struct weft_buffer none = weft_plain_buffer(NULL, 0),
                       result = weft_plain_buffer(out, what->recv.first.bytes);
    struct errand errand = {weft_plain_buffer(in, bytes), result, none, none, what->reduction, in};
    if (what->kind == WEFT_REDUCE_SCATTER || what->kind == WEFT_REDUCE_SCATTER_BLOCK) {
        errand.out = weft_plain_buffer(in + (rank ? 0 : result.bytes), bytes - result.bytes);
        errand.operand += rank ? errand.out.bytes : 0;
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
    return run(step, &errand);
}
