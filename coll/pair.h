/* Collectives of a team of two that share memory. */
#ifndef WEFT_COLL_PAIR_H
#define WEFT_COLL_PAIR_H

#include "coll/board.h"

/* Released with free. */
struct weft_pair *weft_pair_create(struct weft_desk *desks, int rank);

/* Where the other member posts in the next round. */
const struct weft_notice *weft_pair_next_notice(const struct weft_board *board);

static inline bool weft_pair_serves(const struct weft_team *team,
                                    const struct weft_collective *what)
{
    /* On a board of its own, such a call never gets a line back, and messages are faster. */
    if (what->form == WEFT_PERSISTENT && what->kind >= WEFT_BCAST && what->kind <= WEFT_SCATTERV)
        return false;
    return weft_is_pair(team) && !what->neighbors &&
           (what->bytes <= WEFT_LARGEST_ROUND || !what->reduction || what->reduction->unit);
}

/* For a call that has entered the board. Resumable, but woken by nothing: they must be polled. */
bool weft_pair_move(struct weft_step *step);
bool weft_pair_reduce(struct weft_step *step, const char *in, char *out);

#endif
