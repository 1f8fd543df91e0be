/* Blocking collectives of a team of two that share memory. */
#ifndef WEFT_COLL_PAIR_H
#define WEFT_COLL_PAIR_H

#include "coll/board.h"

/* Released with free. */
struct weft_pair *weft_pair_create(struct weft_desk *desks, int rank);

/* Where the other member posts in the next round. */
const struct weft_notice *weft_pair_next_notice(const struct weft_board *board);

/* Both return false, having done nothing, if the call must use messages. */
bool weft_pair_move(struct weft_call *call);
bool weft_pair_reduce(struct weft_call *call, const char *in, char *out);

#endif
