#include "coll/pair.h"

/* Where a step resumes. */
enum { NOT_BEGUN, BETWEEN_ROUNDS, ROUND_IS_OPEN };

struct weft_pair *weft_pair_create(struct weft_desk *desks, int rank)
{
    struct weft_pair *pair = weft_alloc_zeroed(1, sizeof *pair);
    for (size_t i = 0; i < WEFT_PAIR_NOTICES; i++)
        pair->notices[rank ? WEFT_PAIR_NOTICES - 1 - i : i].memory =
            &desks[i % 2].notices[i / 2 * 2];
    for (size_t i = 0; i < WEFT_PAIR_BUFFERS; i++)
        pair->buffers[rank ? WEFT_PAIR_BUFFERS - 1 - i : i].memory =
            desks[i % 2].ring + i / 2 * WEFT_LARGEST_ROUND;
    return pair;
}

/* Waiting for more than the next slot spares a look at the other's progress for each. */
static bool make_room(struct weft_board *board, uint64_t lent_in, bool blocking)
{
    if (blocking)
        weft_board_await_closed(board, lent_in + (board->rounds - lent_in) / 4);
    return blocking || lent_in <= weft_board_closed_by_all(board);
}

/* Returns whether the round is over. If not, it is run again later. */
WEFT_ALWAYS_INLINE bool run_round(struct weft_step *step, const struct weft_errand *errand,
                                  size_t offset, size_t bytes, bool writes, bool reads)
{
    struct weft_board *board = step->call->board;
    bool blocking = step->call->blocking;
    if (step->resume_at != ROUND_IS_OPEN) {
        uint64_t lent_in = writes ? weft_pair_lent_in(board->pair, bytes) : 0;
        if (weft_unlikely(lent_in > board->closed_by_all) && !make_room(board, lent_in, blocking))
            return false;
        weft_pair_open_round(board, errand, offset, bytes, writes, reads);
    }
    if (reads) {
        const struct weft_notice *notice = board->pair->notice_to_read;
        step->resume_at = ROUND_IS_OPEN;
        if (!blocking && atomic_load_explicit(&notice->round, memory_order_relaxed) < board->rounds)
            return false;
        weft_notice_await(board, notice, board->rounds);
        weft_errand_take_in(errand, board->crew->rank, board->pair->data_to_read, offset, bytes);
    }
    step->resume_at = BETWEEN_ROUNDS;
    weft_board_close(board, board->rounds, blocking);
    return true;
}

WEFT_ALWAYS_INLINE bool run(struct weft_step *step, struct weft_errand errand)
{
    struct weft_board *board = step->call->board;
    size_t largest = weft_max(errand.out.bytes, errand.in.bytes);
    /* The own block goes piece by piece behind what is posted, while that is in the cache. */
    bool own_first = errand.own_from.layout || errand.own_from.bytes > errand.out.bytes ||
                     errand.own_from.base == errand.own_to.base;
    if (step->resume_at == NOT_BEGUN) {
        step->resume_at = BETWEEN_ROUNDS;
        step->offset = 0;
        weft_errand_sign(board, &errand, board->crew->rank);
        if (own_first && errand.own_from.bytes)
            weft_assign(errand.own_to, errand.own_from);
    }
    if (own_first)
        errand.own_to.bytes = 0;

    size_t most = weft_piece_for(board->crew, largest, errand.out.bytes && errand.in.bytes);
    if (errand.reduction)
        most = weft_cut_at(errand.reduction, most, largest);
    for (size_t offset = step->offset; offset < largest; offset = step->offset += most)
        if (!run_round(step, &errand, offset, weft_min(most, largest - offset),
                       offset < errand.out.bytes, offset < errand.in.bytes))
            return false;
    return true;
}

bool weft_pair_move(struct weft_step *step)
{
    const struct weft_collective *what = step->call->what;
    if (what->kind == WEFT_BARRIER)
        return run_round(step, &(struct weft_errand){0}, 0, 0, true, true);
    return run(step, weft_errand_to_move(what, step->call->team->all.rank));
}

bool weft_pair_reduce(struct weft_step *step, const char *in, char *out)
{
    return run(step, weft_errand_to_reduce(step->call->what, step->call->team->all.rank, in, out));
}
