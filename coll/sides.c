/* Collectives between the two sides of a team. Blocks go straight from member to member; all else
 * crosses once, between the sides' first members or the root. */
#include "coll/algorithms.h"

static bool swap_and_spread(struct weft_step *step, struct weft_buffer ours,
                            struct weft_buffer theirs)
{
    struct weft_team *team = step->call->team;
    WEFT_BEGIN(step);
    if (team->all.rank == 0) {
        weft_send_to(step, &team->remote, 0, ours);
        weft_recv_from(step, &team->remote, 0, theirs);
        WEFT_AWAIT_MESSAGES(step);
    }
    WEFT_AWAIT(step, weft_do_bcast(step + 1, &team->all, &theirs, 0));
    WEFT_END(step);
}

static bool meet(struct weft_step *step)
{
    struct weft_buffer nothing = weft_plain_buffer(step->room, 0);
    WEFT_BEGIN(step);
    WEFT_AWAIT(step, weft_do_reduce(step + 1, &step->call->team->all, NULL, NULL, 0, 0));
    WEFT_AWAIT(step, swap_and_spread(step + 1, nothing, nothing));
    WEFT_END(step);
}

static bool do_rooted(struct weft_step *step, const struct weft_collective *what)
{
    struct weft_team *team = step->call->team;
    bool gathers = what->kind == WEFT_GATHER || what->kind == WEFT_GATHERV;
    bool spreads = what->kind == WEFT_BCAST;
    if (what->root == WEFT_ROOT_HERE && !spreads)
        return weft_do_exchange(step, &team->remote, gathers ? NULL : &what->send,
                                gathers ? &what->recv : NULL, NULL);
    WEFT_BEGIN(step);
    if (what->root == WEFT_ROOT_HERE)
        weft_send_to(step, &team->remote, 0, what->recv.first);
    else if (gathers)
        weft_send_to(step, &team->remote, what->root, what->send.first);
    else if (!spreads || team->all.rank == 0)
        weft_recv_from(step, &team->remote, what->root, what->recv.first);
    WEFT_AWAIT_MESSAGES(step);
    if (spreads && what->root != WEFT_ROOT_HERE)
        WEFT_AWAIT(step, weft_do_bcast(step + 1, &team->all, &what->recv.first, 0));
    WEFT_END(step);
}

bool weft_do_between_sides(struct weft_step *step, const struct weft_collective *what)
{
    switch (what->kind) {
    case WEFT_BARRIER:
        return meet(step);
    case WEFT_SWAP_SIDES:
        return swap_and_spread(step, what->send.first, what->recv.first);
    case WEFT_BCAST:
    case WEFT_GATHER:
    case WEFT_GATHERV:
    case WEFT_SCATTER:
    case WEFT_SCATTERV:
        return do_rooted(step, what);
    default:
        return weft_do_exchange(step, &step->call->team->remote, &what->send, &what->recv, NULL);
    }
}

bool weft_do_reduce_between_sides(struct weft_step *step, const char *in, char *out)
{
    const struct weft_collective *what = step->call->what;
    struct weft_crew *own = &step->call->team->all, *remote = &step->call->team->remote;
    bool scatters = weft_scatters_result(what);
    size_t bytes = what->send.first.bytes, table = (size_t)own->size * sizeof(struct weft_buffer);
    struct weft_buffer result = weft_plain_buffer(out, what->recv.first.bytes);

    WEFT_BEGIN(step);
    if (what->root == WEFT_ROOT_HERE) {
        weft_recv_from(step, remote, 0, result);
        WEFT_AWAIT_MESSAGES(step);
        return true;
    }
    step->data =
        own->rank ? NULL : weft_step_reserve(step, table + (1U + scatters) * bytes) + table;
    WEFT_AWAIT(step, weft_do_reduce(step + 1, own, in, step->data, bytes, 0));
    if (what->kind == WEFT_ALLREDUCE) {
        WEFT_AWAIT(step, swap_and_spread(step + 1, weft_plain_buffer(step->data, bytes), result));
    } else if (own->rank == 0) {
        weft_send_to(step, remote, what->root, weft_plain_buffer(step->data, bytes));
        if (scatters) {
            weft_recv_from(step, remote, 0, weft_plain_buffer(step->data + bytes, bytes));
            weft_cut_like((void *)step->scratch, own->size, step->data + bytes, &what->recv);
        }
        WEFT_AWAIT_MESSAGES(step);
    }
    if (scatters)
        WEFT_AWAIT(step, weft_do_scatter(step + 1, own,
                                         &(struct weft_blocks){.each = (void *)step->scratch},
                                         &result, weft_uniform_size(&what->recv, own->size), 0));
    WEFT_END(step);
}
