/* The algorithms, each resumable as call.h describes. Those that choose among others look only at
 * values that all members share. Reductions work on packed streams, where `out` may be `in`. */
#ifndef WEFT_COLL_ALGORITHMS_H
#define WEFT_COLL_ALGORITHMS_H

#include "coll/call.h"

/* How many levels of the tree to climb at once, with messages of this size. A wide tier takes
 * fewer rounds of waiting, but more sends. */
static inline int weft_tier_height(const struct weft_crew *crew, size_t bytes)
{
    if (crew->crowded && bytes <= 4096)
        return WEFT_TALLEST_TIER;
    return bytes <= 1024 && (crew->local || crew->size >= 16) ? 2 : 1;
}

/* Plain blocks that follow each other in memory. */
static inline struct weft_blocks weft_packed_blocks(const void *base, size_t each_bytes)
{
    return (struct weft_blocks){weft_plain_buffer(base, each_bytes), (ptrdiff_t)each_bytes, NULL};
}

/* Blocks `from` up to `to` of packed blocks, as one. */
static inline struct weft_buffer weft_block_run(const struct weft_blocks *packed, int from, int to)
{
    struct weft_buffer first = weft_block(packed, from), last = weft_block(packed, to - 1);
    return weft_plain_buffer(first.base, (uintptr_t)last.base + last.bytes - (uintptr_t)first.base);
}

/* Cuts a stream into packed blocks of whole units, as evenly as can be. */
void weft_cut_evenly(struct weft_buffer *blocks, int count, const void *base, size_t bytes,
                     size_t unit);

/* Lays out packed blocks with the sizes of `like`. */
void weft_cut_like(struct weft_buffer *blocks, int count, const void *base,
                   const struct weft_blocks *like);

/* The size of the blocks, or 0 if they differ. */
size_t weft_uniform_size(const struct weft_blocks *blocks, int count);

/* One packed block for each node of a crew in order, from one for each member. */
void weft_join_by_node(struct weft_buffer *joined, const struct weft_layers *layers,
                       const struct weft_blocks *packed);

static inline struct weft_blocks weft_blocks_from(const struct weft_blocks *blocks, int index)
{
    return (struct weft_blocks){weft_block(blocks, index), blocks->stride,
                                blocks->each ? blocks->each + index : NULL};
}

/* rooted.c */
bool weft_do_bcast(struct weft_step *step, struct weft_crew *crew, const struct weft_buffer *data,
                   int root);

/* `uniform` is the size of all blocks, or 0 if members cannot tell. */
bool weft_do_gather(struct weft_step *step, struct weft_crew *crew, const struct weft_buffer *mine,
                    const struct weft_blocks *all, size_t uniform, int root);
bool weft_do_scatter(struct weft_step *step, struct weft_crew *crew, const struct weft_blocks *all,
                     const struct weft_buffer *mine, size_t uniform, int root);

/* exchange.c. A message to and from each peer, for the blocks that are not NULL; `peers` is the
 * caller's crew, or the other side. `mine` stands for the caller's own block in the one that is. */
bool weft_do_exchange(struct weft_step *step, const struct weft_crew *peers,
                      const struct weft_blocks *out, const struct weft_blocks *in,
                      const struct weft_buffer *mine);
bool weft_do_allgather(struct weft_step *step, struct weft_crew *crew,
                       const struct weft_buffer *mine, const struct weft_blocks *all, size_t total);

/* Completes packed blocks of which each member has its own, and `complete` has all. */
bool weft_do_allgather_packed(struct weft_step *step, const struct weft_crew *crew,
                              const struct weft_blocks *packed, int complete);
bool weft_do_alltoall(struct weft_step *step, struct weft_crew *crew,
                      const struct weft_collective *what);
bool weft_do_neighbors(struct weft_step *step, const struct weft_crew *crew,
                       const struct weft_collective *what);

/* reduce.c. With no bytes and WEFT_EVERYONE, this is a barrier. Only a root has an `out`. */
bool weft_do_reduce(struct weft_step *step, struct weft_crew *crew, const char *in, char *out,
                    size_t bytes, int root);

/* `in` is packed, and `out` overlaps it nowhere. */
bool weft_do_reduce_scatter(struct weft_step *step, struct weft_crew *crew,
                            const struct weft_blocks *in, char *out);

/* scan.c */
bool weft_do_scan(struct weft_step *step, struct weft_crew *crew, const char *in, char *out,
                  size_t bytes, bool exclusive);

/* sides.c: any call of a team with two sides. Reductions come with their packed streams. */
bool weft_do_between_sides(struct weft_step *step, const struct weft_collective *what);
bool weft_do_reduce_between_sides(struct weft_step *step, const char *in, char *out);

/* on_board.c: the same work through shared memory, which blocks. */
void weft_board_bcast(struct weft_board *board, const struct weft_buffer *data, int root);
void weft_board_allgather(struct weft_board *board, const struct weft_buffer *mine,
                          const struct weft_blocks *all);
void weft_board_alltoall(struct weft_board *board, const struct weft_blocks *out,
                         const struct weft_blocks *in);
void weft_board_reduce(struct weft_board *board, const char *in, char *out, size_t bytes, int root);
void weft_board_reduce_scatter(struct weft_board *board, const struct weft_blocks *in, char *out);
void weft_board_scan(struct weft_board *board, const char *in, char *out, size_t bytes,
                     bool exclusive);

#endif
