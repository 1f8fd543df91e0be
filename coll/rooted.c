/* Broadcast, gather and scatter. */
#include "coll/algorithms.h"
#include "coll/board.h"

enum { LARGE_BCAST = 64 << 10, SMALL_BLOCK = 2048, FEW_MEMBERS = 16 };

static struct weft_buffer share_of(const struct weft_tier *tier, int part,
                                   const struct weft_blocks *packed)
{
    if (!packed->each && !packed->stride)
        return packed->first;
    return weft_block_run(packed, weft_part_start(tier, part), weft_part_start(tier, part + 1));
}

/* Each part's share moves between the part's speaker and the tier's. */
static void move_shares(struct weft_step *step, const struct weft_crew *crew, int level, int height,
                        const struct weft_blocks *packed, int root, bool downward)
{
    struct weft_tier tier = weft_tier_at(&crew->tree, level, height);
    int speaker = weft_tier_speaker(&tier, root);
    if (speaker == crew->rank) {
        weft_expect_messages(step, tier.parts);
        for (int part = tier.parts - 1; part >= 0; part--)
            if (part != tier.own_part)
                (downward ? weft_send_to : weft_recv_from)(step, crew,
                                                           weft_part_speaker(&tier, part, root),
                                                           share_of(&tier, part, packed));
    } else if (weft_speaks_in(&tier, root)) {
        (downward ? weft_recv_from : weft_send_to)(step, crew, speaker,
                                                   share_of(&tier, tier.own_part, packed));
    }
}

/* log(n) rounds. Scatters packed blocks, or broadcasts a single buffer. */
static bool descend(struct weft_step *step, const struct weft_crew *crew, int height,
                    const struct weft_blocks *packed, int root)
{
    WEFT_BEGIN(step);
    for (step->index = weft_top_level(&crew->tree, height); step->index >= 0;
         step->index -= height) {
        move_shares(step, crew, step->index, height, packed, root, true);
        WEFT_AWAIT_MESSAGES(step);
    }
    WEFT_END(step);
}

/* log(n) rounds. Gathers packed blocks. */
static bool ascend(struct weft_step *step, const struct weft_crew *crew, int height,
                   const struct weft_blocks *packed, int root)
{
    WEFT_BEGIN(step);
    for (step->index = 0; step->index < crew->tree.height; step->index += height) {
        move_shares(step, crew, step->index, height, packed, root, false);
        WEFT_AWAIT_MESSAGES(step);
    }
    WEFT_END(step);
}

/* 2 log(n) rounds, in which no member sends more than twice the data. */
static bool bcast_in_slices(struct weft_step *step, const struct weft_crew *crew,
                            const struct weft_buffer *data, int root)
{
    if (!step->resume_at)
        step->data = data->layout ? weft_step_reserve(step, data->bytes) : data->base;
    size_t rest = data->bytes % (size_t)crew->size;
    struct weft_blocks slices = weft_packed_blocks(step->data, data->bytes / (size_t)crew->size);
    struct weft_blocks tail = {.first = weft_plain_buffer(step->data + data->bytes - rest, rest)};
    WEFT_BEGIN(step);
    if (crew->rank == root)
        weft_assign(weft_plain_buffer(step->data, data->bytes), *data);
    WEFT_AWAIT(step, descend(step + 1, crew, 1, &slices, root));
    if (rest)
        WEFT_AWAIT(step, descend(step + 1, crew, 1, &tail, root));
    WEFT_AWAIT(step, weft_do_allgather_packed(step + 1, crew, &slices, root));
    if (crew->rank != root)
        weft_assign(*data, weft_plain_buffer(step->data, data->bytes));
    WEFT_END(step);
}

// NOLINTBEGIN(misc-no-recursion): the crews of a layer have no layers
static bool bcast_by_layers(struct weft_step *step, struct weft_crew *crew,
                            const struct weft_buffer *data, int root)
{
    struct weft_layers *layers = crew->layers;
    struct weft_seat seat = weft_seat_of(crew, root);
    WEFT_BEGIN(step);
    if (seat.rank > 0)
        WEFT_AWAIT(step, weft_do_bcast(step + 1, &layers->node, data, seat.rank));
    if (layers->node.rank == 0)
        WEFT_AWAIT(step, weft_do_bcast(step + 1, &layers->leaders, data, seat.node));
    if (seat.rank <= 0)
        WEFT_AWAIT(step, weft_do_bcast(step + 1, &layers->node, data, 0));
    WEFT_END(step);
}

bool weft_do_bcast(struct weft_step *step, struct weft_crew *crew, const struct weft_buffer *data,
                   int root)
{
    if (crew->size == 1)
        return true;
    if (crew->layers)
        return bcast_by_layers(step, crew, data, root);
    struct weft_board *board = weft_board_for(step->call, crew);
    if (board) {
        weft_board_bcast(board, data, root);
        return true;
    }
    if (data->bytes >= LARGE_BCAST && crew->size > 4 && (size_t)crew->size <= data->bytes &&
        !crew->crowded)
        return bcast_in_slices(step, crew, data, root);
    return descend(step, crew, weft_tier_height(crew, data->bytes),
                   &(struct weft_blocks){.first = *data}, root);
}
// NOLINTEND(misc-no-recursion)

/* Small blocks travel together through the tree. Each member keeps those that it speaks for. */
static bool relay_blocks(struct weft_step *step, const struct weft_crew *crew,
                         const struct weft_buffer *mine, const struct weft_blocks *all,
                         size_t uniform, int root, bool downward)
{
    int height = weft_tier_height(crew, uniform), from = crew->rank, to = from + 1;
    for (int level = 0; level < crew->tree.height; level += height) {
        struct weft_tier tier = weft_tier_at(&crew->tree, level, height);
        if (weft_tier_speaker(&tier, root) == crew->rank) {
            from = tier.first_member;
            to = weft_part_start(&tier, tier.parts);
        }
    }
    if (!step->resume_at)
        weft_step_reserve(step, (size_t)(to - from) * uniform);
    struct weft_blocks kept =
        weft_packed_blocks(weft_displace(step->scratch, -from * (ptrdiff_t)uniform), uniform);

    WEFT_BEGIN(step);
    if (downward) {
        for (int member = 0; crew->rank == root && member < crew->size; member++)
            weft_assign(weft_block(&kept, member), weft_block(all, member));
        WEFT_AWAIT(step, descend(step + 1, crew, height, &kept, root));
        weft_assign(*mine,
                    crew->rank == root ? weft_block(all, root) : weft_block(&kept, crew->rank));
    } else {
        weft_assign(weft_block(&kept, crew->rank), *mine);
        WEFT_AWAIT(step, ascend(step + 1, crew, height, &kept, root));
        for (int member = 0; crew->rank == root && member < crew->size; member++)
            weft_assign(weft_block(all, member), weft_block(&kept, member));
    }
    WEFT_END(step);
}

static bool is_worth_relaying(const struct weft_crew *crew, size_t uniform)
{
    return crew->size > FEW_MEMBERS && uniform && uniform <= SMALL_BLOCK && !crew->crowded;
}

static bool pass_own_block(struct weft_step *step, const struct weft_crew *crew,
                           const struct weft_buffer *mine, int root, bool downward)
{
    WEFT_BEGIN(step);
    (downward ? weft_recv_from : weft_send_to)(step, crew, root, *mine);
    WEFT_AWAIT_MESSAGES(step);
    WEFT_END(step);
}

bool weft_do_gather(struct weft_step *step, struct weft_crew *crew, const struct weft_buffer *mine,
                    const struct weft_blocks *all, size_t uniform, int root)
{
    if (is_worth_relaying(crew, uniform))
        return relay_blocks(step, crew, mine, all, uniform, root, false);
    if (crew->rank != root)
        return pass_own_block(step, crew, mine, root, false);
    return weft_do_exchange(step, crew, NULL, all, mine);
}

bool weft_do_scatter(struct weft_step *step, struct weft_crew *crew, const struct weft_blocks *all,
                     const struct weft_buffer *mine, size_t uniform, int root)
{
    if (is_worth_relaying(crew, uniform))
        return relay_blocks(step, crew, mine, all, uniform, root, true);
    if (crew->rank != root)
        return pass_own_block(step, crew, mine, root, true);
    return weft_do_exchange(step, crew, all, NULL, mine);
}
