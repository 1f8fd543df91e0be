/* One member's part in a collective, and the ways to run it. */
#ifndef WEFT_COLL_COLLECTIVE_H
#define WEFT_COLL_COLLECTIVE_H

#include "coll/reduction.h"
#include "coll/team.h"

enum weft_collective_kind {
    WEFT_BARRIER,
    WEFT_BCAST,
    WEFT_GATHER,
    WEFT_GATHERV,
    WEFT_SCATTER,
    WEFT_SCATTERV,
    WEFT_ALLGATHER,
    WEFT_ALLGATHERV,
    WEFT_ALLTOALL,
    WEFT_ALLTOALLV,
    WEFT_ALLTOALLW,
    WEFT_REDUCE,
    WEFT_ALLREDUCE,
    WEFT_REDUCE_SCATTER,
    WEFT_REDUCE_SCATTER_BLOCK,
    WEFT_SCAN,
    WEFT_EXSCAN,
    WEFT_NEIGHBOR_ALLGATHER,
    WEFT_NEIGHBOR_ALLGATHERV,
    WEFT_NEIGHBOR_ALLTOALL,
    WEFT_NEIGHBOR_ALLTOALLV,
    WEFT_NEIGHBOR_ALLTOALLW,
    WEFT_SWAP_SIDES
};

enum weft_collective_form {
    WEFT_BLOCKING,
    WEFT_NONBLOCKING,
    WEFT_PERSISTENT,
    WEFT_OWN_USE /* the library's own, blocking or not */
};

/* Roots on the root's own side of a team that has two. */
enum { WEFT_ROOT_HERE = -1, WEFT_ROOT_BESIDE = -2 };

/* A buffer for each peer: those in `each`, or else copies of `first`, `stride` apart. A single
 * buffer is `first`. Neither that nor `each` has a stride. */
struct weft_blocks {
    struct weft_buffer first;
    ptrdiff_t stride;
    const struct weft_buffer *each;
};

static inline struct weft_buffer weft_block(const struct weft_blocks *blocks, int index)
{
    if (blocks->each)
        return blocks->each[index];
    return (struct weft_buffer){weft_displace(blocks->first.base, index * blocks->stride),
                                blocks->first.bytes, blocks->first.layout};
}

/* Ranks in the team; a negative one is nobody. */
struct weft_neighbors {
    int source_count, target_count;
    const int *sources, *targets;
    bool cartesian;
};

/* Buffers that mean nothing on this member are empty. Working in place, `send` and `recv` name the
 * same memory. A broadcast has only `recv`. A reduce-scatter's result goes to `recv.first`, and
 * the shares, if they vary, are the sizes in `recv.each`. */
struct weft_collective {
    uint8_t kind, form;
    bool in_place;
    int root;
    size_t bytes; /* a size that all members know: of a block, or of all if they vary; or 0 */
    struct weft_blocks send, recv;
    const struct weft_reduction *reduction;
    const struct weft_neighbors *neighbors;
};

static inline bool weft_scatters_result(const struct weft_collective *what)
{
    return what->kind == WEFT_REDUCE_SCATTER || what->kind == WEFT_REDUCE_SCATTER_BLOCK;
}

void weft_collective_run(struct weft_team *team, const struct weft_collective *what);

/* A collective that goes on in the background. Making it is what counts in the team's order of
 * calls. It copies the description and its blocks; reduction and neighbours stay the caller's. */
struct weft_call *weft_call_create(struct weft_team *team, const struct weft_collective *what);

/* Returns whether the call is over already; if not, `done` runs once it is. A call that is
 * over may be started again, or destroyed. */
bool weft_call_start(struct weft_call *call, struct weft_task *done);
void weft_call_destroy(struct weft_call *call);

#endif
