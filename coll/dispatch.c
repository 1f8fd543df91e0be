/* From a call's description to its algorithm. */
#include "coll/algorithms.h"
#include "coll/pair.h"

static bool reduce_scatter(struct weft_step *step, const char *in, char *out)
{
    const struct weft_collective *what = step->call->what;
    struct weft_crew *crew = &step->call->team->all;
    if (!what->recv.each) {
        struct weft_blocks blocks = weft_packed_blocks(in, what->recv.first.bytes);
        return weft_do_reduce_scatter(step, crew, &blocks, out);
    }
    WEFT_BEGIN(step);
    weft_step_reserve(step, (size_t)crew->size * sizeof(struct weft_buffer));
    weft_cut_like((void *)step->scratch, crew->size, in, &what->recv);
    WEFT_AWAIT(step,
               weft_do_reduce_scatter(step + 1, crew,
                                      &(struct weft_blocks){.each = (void *)step->scratch}, out));
    WEFT_END(step);
}

static inline bool reduce_streams(struct weft_step *step, const struct weft_collective *what,
                                  const char *in, char *out)
{
    struct weft_team *team = step->call->team;
    if (step->call->board)
        return weft_pair_reduce(step, in, out);
    if (weft_unlikely(team->remote.size && what->form != WEFT_OWN_USE))
        return weft_do_reduce_between_sides(step, in, out);
    switch (what->kind) {
    case WEFT_ALLREDUCE:
        return weft_do_reduce(step, &team->all, in, out, what->bytes, WEFT_EVERYONE);
    case WEFT_REDUCE:
        return weft_do_reduce(step, &team->all, in, out, what->bytes, what->root);
    case WEFT_SCAN:
    case WEFT_EXSCAN:
        return weft_do_scan(step, &team->all, in, out, what->bytes, what->kind == WEFT_EXSCAN);
    default:
        return reduce_scatter(step, in, out);
    }
}

/* A reduce-scatter in place would write its result over blocks that it has yet to send. */
static bool stages_result(const struct weft_collective *what)
{
    return what->recv.first.layout || (what->in_place && weft_scatters_result(what));
}

static bool reduce_staged(struct weft_step *step, const struct weft_collective *what)
{
    struct weft_buffer in = what->send.first, out = what->recv.first;
    size_t in_room = in.layout ? weft_round_up(in.bytes, 64) : 0;
    if (!step->resume_at)
        weft_step_reserve(step, in_room + (stages_result(what) ? out.bytes : 0));
    if (in.layout)
        in = weft_plain_buffer(step->scratch, in.bytes);
    if (stages_result(what))
        out = weft_plain_buffer(step->scratch + in_room, out.bytes);

    WEFT_BEGIN(step);
    weft_assign(in, what->send.first);
    WEFT_AWAIT(step, reduce_streams(step + 1, what, in.base, out.base));
    weft_assign(what->recv.first, out);
    WEFT_END(step);
}

bool weft_call_advance(struct weft_call *call)
{
    const struct weft_collective *what = call->what;
    struct weft_step *step = call->steps;
    struct weft_crew *crew = &call->team->all;
    if (what->root == WEFT_ROOT_BESIDE)
        return true;
    if (what->reduction) {
        if (!what->bytes)
            return true;
        if (weft_unlikely(what->send.first.layout || stages_result(what)))
            return reduce_staged(step, what);
        return reduce_streams(step, what, what->send.first.base, what->recv.first.base);
    }
    if (call->board)
        return weft_pair_move(step);
    if (weft_unlikely(call->team->remote.size) &&
        (what->form != WEFT_OWN_USE || what->kind == WEFT_SWAP_SIDES))
        return weft_do_between_sides(step, what);

    switch (what->kind) {
    case WEFT_BARRIER:
        return weft_do_reduce(step, crew, NULL, NULL, 0, WEFT_EVERYONE);
    case WEFT_BCAST:
        return !what->bytes || weft_do_bcast(step, crew, &what->recv.first, what->root);
    case WEFT_GATHER:
    case WEFT_GATHERV:
        return (what->kind == WEFT_GATHER && !what->bytes) ||
               weft_do_gather(step, crew, &what->send.first, &what->recv, what->bytes, what->root);
    case WEFT_SCATTER:
    case WEFT_SCATTERV:
        return (what->kind == WEFT_SCATTER && !what->bytes) ||
               weft_do_scatter(step, crew, &what->send, &what->recv.first, what->bytes, what->root);
    case WEFT_ALLGATHER:
    case WEFT_ALLGATHERV:
        return !what->bytes ||
               weft_do_allgather(step, crew, &what->send.first, &what->recv,
                                 what->bytes * (what->recv.each ? 1 : (size_t)crew->size));
    case WEFT_ALLTOALL:
    case WEFT_ALLTOALLV:
    case WEFT_ALLTOALLW:
        return (what->kind == WEFT_ALLTOALL && !what->bytes) || weft_do_alltoall(step, crew, what);
    default:
        return weft_do_neighbors(step, crew, what);
    }
}
