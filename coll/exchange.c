/* Allgather, all-to-all, and exchanges with neighbours. */
#include "coll/algorithms.h"
#include "coll/board.h"

enum { PEERS_AT_ONCE = 32, FEW_MEMBERS = 4, MANY_MEMBERS = 32, TINY_BLOCK = 256 };

static int wrap(int member, int size)
{
    return member < 0 ? member + size : member >= size ? member - size : member;
}

/* Blocks may be empty for most pairs, who then need no connection. */
static bool skips_empty_blocks(const struct weft_call *call)
{
    return call->what->kind == WEFT_ALLTOALLV || call->what->kind == WEFT_ALLTOALLW;
}

/* Each member starts with its own neighbours, so that no one peer is everybody's first. */
static void post_window(struct weft_step *step, const struct weft_crew *peers, int circle,
                        const struct weft_blocks *out, const struct weft_blocks *in)
{
    int self = peers->rank < 0 ? step->call->team->all.rank : peers->rank;
    int end = circle - step->index < PEERS_AT_ONCE ? circle : step->index + PEERS_AT_ONCE;
    bool sparse = skips_empty_blocks(step->call);
    weft_expect_messages(step, 2 * (end - step->index));
    for (int distance = step->index; out && distance < end; distance++) {
        int peer = wrap(self + distance, circle);
        if (peer < peers->size && !(sparse && !weft_block(out, peer).bytes))
            weft_send_to(step, peers, peer, weft_block(out, peer));
    }
    for (int distance = step->index; in && distance < end; distance++) {
        int peer = wrap(self - distance, circle);
        if (peer < peers->size && !(sparse && !weft_block(in, peer).bytes))
            weft_recv_from(step, peers, peer, weft_block(in, peer));
    }
    step->index = end;
}

bool weft_do_exchange(struct weft_step *step, const struct weft_crew *peers,
                      const struct weft_blocks *out, const struct weft_blocks *in,
                      const struct weft_buffer *mine)
{
    int own_size = step->call->team->all.size;
    int circle = peers->rank < 0 && own_size > peers->size ? own_size : peers->size;
    WEFT_BEGIN(step);
    step->index = peers->rank >= 0;
    post_window(step, peers, circle, out, in);
    if (peers->rank >= 0)
        weft_assign(in ? weft_block(in, peers->rank) : *mine,
                    out ? weft_block(out, peers->rank) : *mine);
    WEFT_AWAIT_MESSAGES(step);
    while (step->index < circle) {
        post_window(step, peers, circle, out, in);
        WEFT_AWAIT_MESSAGES(step);
    }
    WEFT_END(step);
}

/* Blocks that wrap around the end go as two messages, which spares rotating them. */
static void move_run(struct weft_step *step, const struct weft_crew *crew, int peer,
                     const struct weft_blocks *packed, int from, int count, bool outward)
{
    int beyond = count - (crew->size - from);
    __typeof__(weft_send_to) *move = outward ? weft_send_to : weft_recv_from;
    move(step, crew, peer, weft_block_run(packed, from, beyond > 0 ? crew->size : from + count));
    if (beyond > 0)
        move(step, crew, peer, weft_block_run(packed, 0, beyond));
}

/* ceil(log2 n) rounds for any n, and each byte is received once: what a member has doubles. */
bool weft_do_allgather_packed(struct weft_step *step, const struct weft_crew *crew,
                              const struct weft_blocks *packed, int complete)
{
    WEFT_BEGIN(step);
    for (step->index = 1; step->index < crew->size; step->index *= 2) {
        int held = step->index, count = held < crew->size - held ? held : crew->size - held;
        int behind = wrap(crew->rank - held, crew->size),
            ahead = wrap(crew->rank + held, crew->size);
        if (behind != complete)
            move_run(step, crew, behind, packed, crew->rank, count, true);
        if (crew->rank != complete)
            move_run(step, crew, ahead, packed, ahead, count, false);
        WEFT_AWAIT_MESSAGES(step);
    }
    WEFT_END(step);
}

static bool allgather_by_layers(struct weft_step *step, struct weft_crew *crew,
                                const struct weft_blocks *packed)
{
    struct weft_layers *layers = crew->layers;
    struct weft_blocks of_node = weft_blocks_from(packed, layers->starts[layers->own_node]);
    struct weft_buffer mine = weft_block(packed, crew->rank);
    struct weft_buffer whole = weft_block_run(packed, 0, crew->size);
    WEFT_BEGIN(step);
    WEFT_AWAIT(step, weft_do_gather(step + 1, &layers->node, &mine, &of_node,
                                    weft_uniform_size(&of_node, layers->node.size), 0));
    if (layers->node.rank == 0) {
        weft_step_reserve(step, (size_t)layers->leaders.size * sizeof(struct weft_buffer));
        weft_join_by_node((void *)step->scratch, layers, packed);
        WEFT_AWAIT(step, weft_do_allgather_packed(
                             step + 1, &layers->leaders,
                             &(struct weft_blocks){.each = (void *)step->scratch}, WEFT_EVERYONE));
    }
    WEFT_AWAIT(step, weft_do_bcast(step + 1, &layers->node, &whole, 0));
    WEFT_END(step);
}

static bool are_packed(const struct weft_blocks *blocks, int count)
{
    if (!blocks->each)
        return !blocks->first.layout && blocks->stride == (ptrdiff_t)blocks->first.bytes;
    const char *next = blocks->each[0].base;
    for (int i = 0; i < count; next = weft_displace(next, (ptrdiff_t)blocks->each[i++].bytes))
        if (blocks->each[i].layout || blocks->each[i].base != next)
            return false;
    return true;
}

/* Blocks travel in runs, so those that lie apart are gathered in scratch memory. */
static bool allgather_in_runs(struct weft_step *step, struct weft_crew *crew,
                              const struct weft_buffer *mine, const struct weft_blocks *all,
                              size_t total)
{
    if (!step->resume_at && (step->index = !are_packed(all, crew->size))) {
        size_t table = (size_t)crew->size * sizeof(struct weft_buffer);
        char *scratch = weft_step_reserve(step, table + total);
        weft_cut_like((void *)scratch, crew->size, scratch + table, all);
    }
    struct weft_blocks staged = {.each = (void *)step->scratch};
    const struct weft_blocks *packed = step->index ? &staged : all;

    WEFT_BEGIN(step);
    weft_assign(weft_block(packed, crew->rank), *mine);
    if (crew->layers && crew->layers->in_order)
        WEFT_AWAIT(step, allgather_by_layers(step + 1, crew, packed));
    else
        WEFT_AWAIT(step, weft_do_allgather_packed(step + 1, crew, packed, WEFT_EVERYONE));
    for (int member = 0; packed != all && member < crew->size; member++)
        weft_assign(weft_block(all, member), weft_block(packed, member));
    WEFT_END(step);
}

bool weft_do_allgather(struct weft_step *step, struct weft_crew *crew,
                       const struct weft_buffer *mine, const struct weft_blocks *all, size_t total)
{
    struct weft_board *board = crew->size > 1 ? weft_board_for(step->call, crew) : NULL;
    if (board) {
        weft_board_allgather(board, mine, all);
        return true;
    }
    if (crew->size < FEW_MEMBERS || crew->crowded)
        return weft_do_exchange(step, crew, &(struct weft_blocks){.first = *mine}, all, NULL);
    return allgather_in_runs(step, crew, mine, all, total);
}

/* Copies the blocks whose index has `bit` set to `moving`, or back; returns their bytes. */
static size_t sort_out(char *blocks, char *moving, int count, size_t each, int bit, bool back)
{
    size_t bytes = 0;
    for (int i = bit; i < count; i += 2 * bit) {
        size_t run = (size_t)(bit < count - i ? bit : count - i) * each;
        char *block = blocks + (size_t)i * each;
        memcpy(back ? block : moving + bytes, back ? moving + bytes : block, run);
        bytes += run;
    }
    return bytes;
}

/* log2(n) rounds in place of n messages: a block makes one hop for each bit of its distance. */
static bool alltoall_in_hops(struct weft_step *step, const struct weft_crew *crew,
                             const struct weft_blocks *out, const struct weft_blocks *in)
{
    int size = crew->size, rank = crew->rank;
    size_t each = in->first.bytes, total = (size_t)size * each;
    if (!step->resume_at)
        weft_step_reserve(step, 3 * total);
    char *held = step->scratch, *leaving = held + total, *coming = leaving + total;
    struct weft_blocks by_distance = weft_packed_blocks(held, each);

    WEFT_BEGIN(step);
    for (int distance = 0; distance < size; distance++)
        weft_assign(weft_block(&by_distance, distance),
                    weft_block(out, wrap(rank + distance, size)));
    for (step->index = 1; step->index < size; step->index *= 2) {
        size_t bytes = sort_out(held, leaving, size, each, step->index, false);
        weft_send_to(step, crew, wrap(rank + step->index, size), weft_plain_buffer(leaving, bytes));
        weft_recv_from(step, crew, wrap(rank - step->index, size),
                       weft_plain_buffer(coming, bytes));
        WEFT_AWAIT_MESSAGES(step);
        sort_out(held, coming, size, each, step->index, true);
    }
    for (int distance = 0; distance < size; distance++)
        weft_assign(weft_block(in, wrap(rank - distance, size)),
                    weft_block(&by_distance, distance));
    WEFT_END(step);
}

/* Pairs swap in turn, which needs the memory of only one more block. */
static bool alltoall_in_place(struct weft_step *step, const struct weft_crew *crew,
                              const struct weft_blocks *blocks)
{
    size_t largest = 0;
    WEFT_BEGIN(step);
    for (int member = 0; member < crew->size; member++)
        largest = weft_max(largest, weft_block(blocks, member).bytes);
    weft_step_reserve(step, largest);
    for (step->index = 0; step->index < crew->size; step->index++) {
        int peer = wrap(step->index - crew->rank, crew->size);
        struct weft_buffer block = weft_block(blocks, peer);
        if (peer == crew->rank || !block.bytes)
            continue;
        weft_assign(weft_plain_buffer(step->scratch, block.bytes), block);
        weft_send_to(step, crew, peer, weft_plain_buffer(step->scratch, block.bytes));
        weft_recv_from(step, crew, peer, block);
        WEFT_AWAIT_MESSAGES(step);
    }
    WEFT_END(step);
}

bool weft_do_alltoall(struct weft_step *step, struct weft_crew *crew,
                      const struct weft_collective *what)
{
    if (what->kind == WEFT_ALLTOALL && crew->size > 1) {
        struct weft_board *board = weft_board_for(step->call, crew);
        if (board) {
            weft_board_alltoall(board, &what->send, &what->recv);
            return true;
        }
        if (crew->size >= MANY_MEMBERS && what->bytes <= TINY_BLOCK && !crew->crowded)
            return alltoall_in_hops(step, crew, &what->send, &what->recv);
    }
    if (what->in_place)
        return alltoall_in_place(step, crew, &what->recv);
    return weft_do_exchange(step, crew, &what->send, &what->recv, NULL);
}

bool weft_do_neighbors(struct weft_step *step, const struct weft_crew *crew,
                       const struct weft_collective *what)
{
    const struct weft_neighbors *neighbors = what->neighbors;
    WEFT_BEGIN(step);
    weft_expect_messages(step, neighbors->target_count + neighbors->source_count);
    for (int i = 0; i < neighbors->target_count; i++)
        if (neighbors->targets[i] >= 0)
            weft_send_to(step, crew, neighbors->targets[i], weft_block(&what->send, i));
    for (int i = 0; i < neighbors->source_count; i++) {
        /* In a short ring one peer is on both sides, and what it sent to its left comes first. */
        int slot = neighbors->cartesian ? i ^ 1 : i;
        if (neighbors->sources[slot] >= 0)
            weft_recv_from(step, crew, neighbors->sources[slot], weft_block(&what->recv, slot));
    }
    WEFT_AWAIT_MESSAGES(step);
    WEFT_END(step);
}
