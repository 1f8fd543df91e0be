/* The collectives that the library itself needs. */
#include "coll/algorithms.h"

static void run(struct weft_team *team, struct weft_collective *what, struct weft_task *done)
{
    what->form = WEFT_OWN_USE;
    if (!done) {
        weft_collective_run(team, what);
        return;
    }
    struct weft_call *call = weft_call_create(team, what);
    if (weft_call_start(call, done)) {
        weft_task_schedule(done);
        weft_call_destroy(call);
    }
}

static struct weft_blocks blocks_like(struct weft_buffer block, void *base)
{
    block.base = base;
    return (struct weft_blocks){block, (ptrdiff_t)block.bytes, NULL};
}

void weft_barrier(struct weft_team *team)
{
    run(team, &(struct weft_collective){.kind = WEFT_BARRIER}, NULL);
}

void weft_bcast(struct weft_team *team, struct weft_buffer data, int root, struct weft_task *done)
{
    struct weft_collective what = {
        .kind = WEFT_BCAST, .root = root, .bytes = data.bytes, .recv.first = data};
    run(team, &what, done);
}

void weft_allgather(struct weft_team *team, struct weft_buffer mine, void *all)
{
    struct weft_collective what = {.kind = WEFT_ALLGATHER,
                                   .bytes = mine.bytes,
                                   .send.first = mine,
                                   .recv = blocks_like(mine, all)};
    run(team, &what, NULL);
}

void weft_allreduce(struct weft_team *team, struct weft_buffer in, struct weft_buffer out,
                    enum weft_operation operation, enum weft_element element)
{
    struct weft_reduction reduction = weft_predefined_reduction(operation, element);
    struct weft_collective what = {.kind = WEFT_ALLREDUCE,
                                   .bytes = in.bytes,
                                   .send.first = in,
                                   .recv.first = out,
                                   .reduction = &reduction};
    run(team, &what, NULL);
}

void weft_alltoall(struct weft_team *team, struct weft_buffer first_out, void *in)
{
    struct weft_collective what = {.kind = WEFT_ALLTOALL,
                                   .bytes = first_out.bytes,
                                   .send = blocks_like(first_out, first_out.base),
                                   .recv = blocks_like(first_out, in)};
    run(team, &what, NULL);
}

void weft_alltoallv(struct weft_team *team, const struct weft_buffer *out,
                    const struct weft_buffer *in)
{
    run(team, &(struct weft_collective){.kind = WEFT_ALLTOALLV, .send.each = out, .recv.each = in},
        NULL);
}

void weft_swap_sides(struct weft_team *team, struct weft_buffer ours, struct weft_buffer theirs,
                     struct weft_task *done)
{
    struct weft_collective what = {
        .kind = WEFT_SWAP_SIDES, .send.first = ours, .recv.first = theirs};
    run(team, &what, done);
}
