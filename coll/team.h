/* The ranks that take part in collectives together, and the collectives that the library itself
 * needs to make communicators and windows. Members that disagree about a call end the job. */
#ifndef WEFT_COLL_TEAM_H
#define WEFT_COLL_TEAM_H

#include "coll/kernels.h"
#include "transports/engine/engine.h"

struct weft_team;

/* Point-to-point contexts are even; a team's messages use the odd one that follows. Their source
 * is the sender's rank in the job, and their tag is the number of the call. */
enum { WEFT_TEAM_CONTEXT = 1 };

/* Local and cheap. `members` are ranks in the job, and are copied; NULL means 0 to size - 1. */
struct weft_team *weft_team_create(uint64_t context, int rank, int size, const int *members);

/* Makes a new team one side of an intercommunicator. Both sides have the same context. */
void weft_team_set_remote(struct weft_team *team, int size, const int *members);

/* Local. Calls that are still open keep the team alive. */
void weft_team_release(struct weft_team *team);

/* In a team with two sides, both make each call below, but each side by itself. Where there is a
 * `done`, NULL makes the call block; otherwise it returns at once, and schedules `done` later. */
void weft_barrier(struct weft_team *team);
void weft_bcast(struct weft_team *team, struct weft_buffer data, int root, struct weft_task *done);

/* `all` holds one block like `mine` for each member, `mine.bytes` apart. */
void weft_allgather(struct weft_team *team, struct weft_buffer mine, void *all);

/* `in` and `out` may be the same buffer. */
void weft_allreduce(struct weft_team *team, struct weft_buffer in, struct weft_buffer out,
                    enum weft_operation operation, enum weft_element element);

/* Both ways there is one block like `first_out` for each member, `first_out.bytes` apart. */
void weft_alltoall(struct weft_team *team, struct weft_buffer first_out, void *in);

/* One buffer for each member, both ways. */
void weft_alltoallv(struct weft_team *team, const struct weft_buffer *out,
                    const struct weft_buffer *in);

/* Called by both sides: every member gets what rank 0 of the other side gave as `ours`. */
void weft_swap_sides(struct weft_team *team, struct weft_buffer ours, struct weft_buffer theirs,
                     struct weft_task *done);

#endif
