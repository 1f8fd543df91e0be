/* Reductions. Each algorithm combines in the order of the crew's tree, and so gives the same bits.
 */
#include "coll/algorithms.h"
#include "coll/board.h"

enum {
    LARGE = 16 << 10,     /* from here on, bandwidth counts for more than rounds */
    LARGE_PAIR = 1 << 20, /* the same for two members, who only share the arithmetic */
    LARGE_SLICE = 32 << 10,
    IN_FLIGHT = 1 << 20, /* what a member receives before it combines */
    FEW_MEMBERS = 8
};

static const struct weft_reduction *reduction_of(const struct weft_step *step)
{
    return step->call->what->reduction;
}

/* Scratch memory holds one slot for each other part of a tier. */
static struct weft_buffer slot_of(const struct weft_step *step, const struct weft_tier *tier,
                                  int part, size_t bytes)
{
    size_t index = (size_t)(part - (part > tier->own_part));
    return weft_plain_buffer(step->scratch + index * weft_round_up(bytes, 16), bytes);
}

static void combine_slots(const struct weft_step *step, const struct weft_tier *tier,
                          const void **parts, const char *own, char *out, size_t bytes)
{
    if (!bytes)
        return;
    for (int part = 0; part < tier->parts; part++)
        parts[part] = part == tier->own_part ? own : slot_of(step, tier, part, bytes).base;
    weft_combine_tier(reduction_of(step), tier, out, parts, bytes);
}

/* The first member of a leaf serves both members of its twin leaves. */
static void exchange_with_twins(struct weft_step *step, const struct weft_crew *crew,
                                const struct weft_tier *tier, struct weft_buffer own)
{
    bool serves = !tier->level || crew->rank == weft_leaf_start(&crew->tree, crew->tree.leaf);
    weft_expect_messages(step, (tier->level ? 3 : 2) * (tier->parts - 1));
    for (int i = 1; serves && i < tier->parts; i++) {
        int part = tier->own_part + i - (tier->own_part + i < tier->parts ? 0 : tier->parts);
        int twin = weft_twin(tier, part);
        weft_send_to(step, crew, twin, own);
        if (tier->level && weft_leaf_start(&crew->tree, weft_twin_leaf(tier, part) + 1) > twin + 1)
            weft_send_to(step, crew, twin + 1, own);
    }
    for (int part = 0; part < tier->parts; part++)
        if (part != tier->own_part)
            weft_recv_from(step, crew, weft_twin(tier, part), slot_of(step, tier, part, own.bytes));
}

static void pass_to_speaker(struct weft_step *step, const struct weft_crew *crew,
                            const struct weft_tier *tier, struct weft_buffer own, int root)
{
    int speaker = weft_tier_speaker(tier, root);
    if (speaker != crew->rank) {
        weft_send_to(step, crew, speaker, own);
        return;
    }
    weft_expect_messages(step, tier->parts);
    for (int part = 0; part < tier->parts; part++)
        if (part != tier->own_part)
            weft_recv_from(step, crew, weft_part_speaker(tier, part, root),
                           slot_of(step, tier, part, own.bytes));
}

/* log(n) rounds for any n, each with all of the data: up the tree, or as a butterfly for all. */
static bool reduce_whole(struct weft_step *step, const struct weft_crew *crew, const char *in,
                         char *out, size_t bytes, int root)
{
    int height = weft_tier_height(crew, bytes);
    if (!step->resume_at) {
        size_t most = weft_min((size_t)crew->size, (size_t)2 << height) - (out != NULL);
        size_t slot = weft_round_up(bytes, 16);
        char *scratch = weft_step_reserve(step, most * slot);
        step->data = out ? out : scratch + (most - 1) * slot;
        step->index = 0;
    }
    struct weft_tier tier = weft_tier_at(&crew->tree, step->index, height);
    const void *parts[WEFT_MOST_PARTS];

    WEFT_BEGIN(step);
    for (;;) {
        struct weft_buffer own = weft_plain_buffer(step->index ? step->data : in, bytes);
        if (root == WEFT_EVERYONE)
            exchange_with_twins(step, crew, &tier, own);
        else
            pass_to_speaker(step, crew, &tier, own, root);
        WEFT_AWAIT_MESSAGES(step);
        if (root != WEFT_EVERYONE && weft_tier_speaker(&tier, root) != crew->rank)
            break;
        combine_slots(step, &tier, parts, step->index ? step->data : in, step->data, bytes);
        if ((step->index += height) >= crew->tree.height)
            break;
        tier = weft_tier_at(&crew->tree, step->index, height);
    }
    WEFT_END(step);
}

static struct weft_buffer piece_of(struct weft_buffer block, size_t offset, size_t most)
{
    offset = weft_min(offset, block.bytes);
    return weft_plain_buffer(weft_displace(block.base, (ptrdiff_t)offset),
                             weft_min(most, block.bytes - offset));
}

static void exchange_pieces(struct weft_step *step, const struct weft_crew *crew,
                            const struct weft_tier *tier, const struct weft_blocks *in, size_t most)
{
    size_t own_bytes = piece_of(weft_block(in, crew->rank), step->offset, most).bytes;
    for (int distance = 1; distance < crew->size; distance++) {
        int peer = (crew->rank + distance) % crew->size;
        struct weft_buffer piece = piece_of(weft_block(in, peer), step->offset, most);
        if (piece.bytes)
            weft_send_to(step, crew, peer, piece);
    }
    for (int peer = 0; own_bytes && peer < crew->size; peer++)
        if (peer != crew->rank)
            weft_recv_from(step, crew, peer, slot_of(step, tier, peer, own_bytes));
}

/* Each member is sent its block by every other: n - 1 messages, and the fewest bytes for any n.
 * `out` may be the member's own block. */
static bool reduce_scatter_directly(struct weft_step *step, const struct weft_crew *crew,
                                    const struct weft_blocks *in, char *out)
{
    size_t size = (size_t)crew->size, largest = in->first.bytes;
    for (size_t member = 0; in->each && member < size; member++)
        largest = weft_max(largest, in->each[member].bytes);
    size_t most = weft_cut_at(reduction_of(step), weft_max(IN_FLIGHT / size, LARGE_SLICE), largest);
    size_t slots = (size - 1) * weft_round_up(most, 16);
    struct weft_tier tier = weft_whole_tier(&crew->tree);

    WEFT_BEGIN(step);
    weft_step_reserve(step, slots + size * sizeof(void *));
    weft_expect_messages(step, 2 * crew->size);
    for (step->offset = 0; step->offset < largest; step->offset += most) {
        exchange_pieces(step, crew, &tier, in, most);
        WEFT_AWAIT_MESSAGES(step);
        struct weft_buffer own = piece_of(weft_block(in, crew->rank), step->offset, most);
        combine_slots(step, &tier, (void *)(step->scratch + slots), own.base,
                      weft_displace(out, (ptrdiff_t)step->offset), own.bytes);
    }
    WEFT_END(step);
}

static bool reduce_in_slices(struct weft_step *step, struct weft_crew *crew, const char *in,
                             char *out, size_t bytes, int root)
{
    size_t size = (size_t)crew->size, unit = reduction_of(step)->unit;
    if (!step->resume_at) {
        size_t tables = 2 * size * sizeof(struct weft_buffer);
        struct weft_buffer *table =
            (void *)weft_step_reserve(step, tables + (out ? 0 : bytes / size + unit));
        weft_cut_evenly(table, crew->size, in, bytes, unit);
        weft_cut_evenly(table + size, crew->size, out, bytes, unit);
        if (!out)
            table[size + (size_t)crew->rank].base = step->scratch + tables;
    }
    struct weft_blocks slices = {.each = (void *)step->scratch};
    struct weft_blocks results = {.each = slices.each + size};
    const struct weft_buffer *own = &results.each[crew->rank];

    WEFT_BEGIN(step);
    WEFT_AWAIT(step, reduce_scatter_directly(step + 1, crew, &slices, own->base));
    if (root == WEFT_EVERYONE)
        WEFT_AWAIT(step, weft_do_allgather(step + 1, crew, own, &results, bytes));
    else
        WEFT_AWAIT(step, weft_do_gather(step + 1, crew, own, &results, 0, root));
    WEFT_END(step);
}

struct range {
    size_t start, bytes;
};

/* What a leaf is left with after the data has been halved so many times. */
static struct range range_of(int leaf, int halvings, size_t bytes, size_t unit)
{
    struct range range = {0, bytes};
    for (int level = 0; level < halvings; level++) {
        size_t lower = range.bytes / unit / 2 * unit;
        range = leaf >> level & 1 ? (struct range){range.start + lower, range.bytes - lower}
                                  : (struct range){range.start, lower};
    }
    return range;
}

static struct weft_buffer bytes_in(const char *stream, struct range range)
{
    return weft_plain_buffer(stream + range.start, range.bytes);
}

/* 2 log2(n) rounds that move under twice the data: halving it on the way up the tree, and doubling
 * it on the way down. The second member of a leaf leaves the work to the first. */
static bool reduce_by_halving(struct weft_step *step, const struct weft_crew *crew, const char *in,
                              char *out, size_t bytes, int root)
{
    const struct weft_reduction *reduction = reduction_of(step);
    const struct weft_tree *tree = &crew->tree;
    int leaf = tree->leaf, first = weft_leaf_start(tree, leaf);
    bool paired = weft_leaf_start(tree, leaf + 1) > first + 1, all = root == WEFT_EVERYONE;
    int root_leaf = all ? leaf : weft_leaf_of(tree, root);
    if (!step->resume_at && crew->rank == first) {
        size_t slot = weft_round_up(paired ? bytes : bytes / 2 + reduction->unit, 16);
        char *scratch = weft_step_reserve(step, slot + (out ? 0 : bytes));
        step->data = out ? out : scratch + slot;
    }

    WEFT_BEGIN(step);
    if (crew->rank != first) {
        weft_send_to(step, crew, first, weft_plain_buffer(in, bytes));
        WEFT_AWAIT_MESSAGES(step);
        if (out)
            weft_recv_from(step, crew, first, weft_plain_buffer(out, bytes));
        WEFT_AWAIT_MESSAGES(step);
        return true;
    }
    if (paired) {
        weft_recv_from(step, crew, first + 1, weft_plain_buffer(step->scratch, bytes));
        WEFT_AWAIT_MESSAGES(step);
        weft_combine(reduction, step->data, in, step->scratch, bytes);
    }
    for (step->index = 0; step->index < tree->height; step->index++) {
        int other = leaf ^ 1 << step->index, twin = weft_leaf_start(tree, other);
        weft_send_to(step, crew, twin,
                     bytes_in(paired || step->index ? step->data : in,
                              range_of(other, step->index + 1, bytes, reduction->unit)));
        weft_recv_from(
            step, crew, twin,
            weft_plain_buffer(step->scratch,
                              range_of(leaf, step->index + 1, bytes, reduction->unit).bytes));
        WEFT_AWAIT_MESSAGES(step);
        struct range kept = range_of(leaf, step->index + 1, bytes, reduction->unit);
        const char *own = (paired || step->index ? step->data : in) + kept.start;
        bool right = leaf >> step->index & 1;
        weft_combine(reduction, step->data + kept.start, right ? step->scratch : own,
                     right ? own : step->scratch, kept.bytes);
    }
    while (step->index > 0 && (leaf ^ root_leaf) >> step->index == 0) {
        int level = --step->index, other = leaf ^ 1 << level, twin = weft_leaf_start(tree, other);
        bool nearer_root = (leaf ^ root_leaf) >> level == 0;
        if (all || !nearer_root)
            weft_send_to(step, crew, twin,
                         bytes_in(step->data, range_of(leaf, level + 1, bytes, reduction->unit)));
        if (nearer_root)
            weft_recv_from(
                step, crew, twin,
                bytes_in(step->data, range_of(other, level + 1, bytes, reduction->unit)));
        WEFT_AWAIT_MESSAGES(step);
    }
    if (paired && (all || root == first + 1))
        weft_send_to(step, crew, first + 1, weft_plain_buffer(step->data, bytes));
    WEFT_AWAIT_MESSAGES(step);
    WEFT_END(step);
}

static bool has_usable_layers(const struct weft_step *step, const struct weft_crew *crew)
{
    const struct weft_reduction *reduction = reduction_of(step);
    return crew->layers && (crew->layers->in_order || !reduction || reduction->commutative);
}

// NOLINTBEGIN(misc-no-recursion): the crews of a layer have no layers
static bool allreduce_by_layers(struct weft_step *step, struct weft_layers *layers, const char *in,
                                char *out, size_t bytes)
{
    struct weft_crew *node = &layers->node;
    struct weft_buffer result = weft_plain_buffer(out, bytes);
    WEFT_BEGIN(step);
    if (node->size > 1)
        WEFT_AWAIT(step, weft_do_reduce(step + 1, node, in, node->rank ? NULL : out, bytes, 0));
    if (node->rank == 0)
        WEFT_AWAIT(step, weft_do_reduce(step + 1, &layers->leaders, node->size > 1 ? out : in, out,
                                        bytes, WEFT_EVERYONE));
    WEFT_AWAIT(step, weft_do_bcast(step + 1, node, &result, 0));
    WEFT_END(step);
}

static bool reduce_by_layers(struct weft_step *step, struct weft_crew *crew, const char *in,
                             char *out, size_t bytes, int root)
{
    struct weft_layers *layers = crew->layers;
    struct weft_crew *node = &layers->node;
    struct weft_seat seat = weft_seat_of(crew, root);
    WEFT_BEGIN(step);
    step->data = node->rank ? NULL : out ? out : weft_step_reserve(step, bytes);
    WEFT_AWAIT(step, weft_do_reduce(step + 1, node, in, step->data, bytes, 0));
    if (node->rank == 0)
        WEFT_AWAIT(step, weft_do_reduce(step + 1, &layers->leaders, step->data,
                                        seat.rank < 0 ? NULL : step->data, bytes, seat.node));
    if (seat.rank > 0 && node->rank == 0)
        weft_send_to(step, node, seat.rank, weft_plain_buffer(step->data, bytes));
    if (seat.rank > 0 && node->rank == seat.rank)
        weft_recv_from(step, node, 0, weft_plain_buffer(out, bytes));
    WEFT_AWAIT_MESSAGES(step);
    WEFT_END(step);
}

bool weft_do_reduce(struct weft_step *step, struct weft_crew *crew, const char *in, char *out,
                    size_t bytes, int root)
{
    if (crew->size == 1) {
        weft_assign(weft_plain_buffer(out, bytes), weft_plain_buffer(in, bytes));
        return true;
    }
    if (has_usable_layers(step, crew))
        return root == WEFT_EVERYONE ? allreduce_by_layers(step, crew->layers, in, out, bytes)
                                     : reduce_by_layers(step, crew, in, out, bytes, root);
    struct weft_board *board = weft_board_to_reduce(step->call, crew, bytes);
    if (board) {
        weft_board_reduce(board, in, out, bytes, root);
        return true;
    }
    bool is_large = bytes >= (crew->size == 2 ? LARGE_PAIR : LARGE) ||
                    (crew->local && weft_is_worth_sharing(reduction_of(step), bytes));
    if (!is_large || !reduction_of(step)->unit)
        return reduce_whole(step, crew, in, out, bytes, root);
    bool has_pairs = crew->size != 1 << crew->tree.height;
    if (crew->size <= FEW_MEMBERS || crew->crowded ||
        (has_pairs && bytes / (size_t)crew->size >= LARGE_SLICE))
        return reduce_in_slices(step, crew, in, out, bytes, root);
    return reduce_by_halving(step, crew, in, out, bytes, root);
}

/* The first member of the crew, or of each node, gets its members' results and deals them out. */
static bool reduce_then_scatter(struct weft_step *step, struct weft_crew *crew,
                                const struct weft_blocks *in, char *out)
{
    struct weft_layers *layers = crew->layers && crew->layers->in_order ? crew->layers : NULL;
    struct weft_crew *near = layers ? &layers->node : crew;
    struct weft_buffer whole = weft_block_run(in, 0, crew->size);
    struct weft_buffer mine = weft_plain_buffer(out, weft_block(in, crew->rank).bytes);
    struct weft_blocks shares = weft_blocks_from(in, crew->rank - near->rank);
    size_t tables = (size_t)(near->size + (layers ? layers->leaders.size : 0)) * sizeof mine;
    if (!step->resume_at && near->rank == 0) {
        size_t own_node = layers ? weft_block_run(&shares, 0, near->size).bytes : 0;
        step->data = weft_step_reserve(step, tables + own_node + whole.bytes) + tables + own_node;
        weft_cut_like((void *)step->scratch, near->size, step->scratch + tables, &shares);
    }
    struct weft_buffer *dealt = (void *)step->scratch;

    WEFT_BEGIN(step);
    WEFT_AWAIT(step, weft_do_reduce(step + 1, near, whole.base, near->rank ? NULL : step->data,
                                    whole.bytes, 0));
    if (layers && near->rank == 0) {
        weft_join_by_node(dealt + near->size, layers, in);
        weft_cut_like(dealt + near->size, layers->leaders.size, step->data,
                      &(struct weft_blocks){.each = dealt + near->size});
        WEFT_AWAIT(step, weft_do_reduce_scatter(step + 1, &layers->leaders,
                                                &(struct weft_blocks){.each = dealt + near->size},
                                                dealt->base));
    }
    WEFT_AWAIT(step, weft_do_scatter(step + 1, near, &(struct weft_blocks){.each = dealt}, &mine,
                                     weft_uniform_size(&shares, near->size), 0));
    WEFT_END(step);
}

bool weft_do_reduce_scatter(struct weft_step *step, struct weft_crew *crew,
                            const struct weft_blocks *in, char *out)
{
    size_t total = weft_block_run(in, 0, crew->size).bytes;
    if (crew->size == 1)
        return weft_do_reduce(step, crew, weft_block(in, 0).base, out, total, 0);
    struct weft_board *board = weft_board_to_reduce(step->call, crew, total * (size_t)crew->size);
    if (board) {
        weft_board_reduce_scatter(board, in, out);
        return true;
    }
    if (!has_usable_layers(step, crew) &&
        (crew->size <= FEW_MEMBERS || crew->crowded || total / (size_t)crew->size >= 1024))
        return reduce_scatter_directly(step, crew, in, out);
    return reduce_then_scatter(step, crew, in, out);
}
// NOLINTEND(misc-no-recursion)
