/* The algorithms give right results in jobs larger than any test bed, however those are placed. */
#include "test/simulation/network.h"

#include "test/harness/test.h"

#include <stdlib.h>

/* Neither associative nor commutative, so that a result shows the order of every step. */
static uint32_t mixed(uint32_t left, uint32_t right)
{
    return (left * 0x9e3779b1U ^ left >> 15) + right * 0x85ebca6bU;
}

static void mix(const struct weft_reduction *reduction, void *out, const void *left,
                const void *right, size_t bytes)
{
    (void)reduction;
    for (size_t i = 0; i < bytes / 4; i++)
        ((uint32_t *)out)[i] = mixed(((const uint32_t *)left)[i], ((const uint32_t *)right)[i]);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree is high
static uint32_t over_leaves(const uint32_t *values, int count, int leaves, int from, int to)
{
    int first = from * count / leaves, end = to * count / leaves;
    if (to - from == 1)
        return end - first == 1 ? values[first] : mixed(values[first], values[first + 1]);
    return mixed(over_leaves(values, count, leaves, from, (from + to) / 2),
                 over_leaves(values, count, leaves, (from + to) / 2, to));
}

static uint32_t in_tree_order(const uint32_t *values, int count)
{
    int leaves = 1;
    while (2 * leaves <= count)
        leaves *= 2;
    return over_leaves(values, count, leaves, 0, leaves);
}

static uint32_t word_of(int rank, size_t index)
{
    return (uint32_t)rank * 1000003U + (uint32_t)index * 7919U + 1;
}

/* First within each node, and then over the nodes. */
static uint32_t reduced(const struct machine *machine, size_t index)
{
    uint32_t values[machine->ranks], of_nodes[machine->ranks];
    int nodes = 0;
    for (int seen = 0; seen < machine->ranks; nodes++) {
        int count = 0;
        for (int rank = 0; rank < machine->ranks; rank++)
            if (machine->node_of[rank] == nodes)
                values[count++] = word_of(rank, index);
        of_nodes[nodes] = in_tree_order(values, count);
        seen += count;
    }
    return in_tree_order(of_nodes, nodes);
}

/* One node, a node for each rank, uneven runs, or ranks strewn over nodes. */
static void place(int *node_of, int ranks)
{
    uint64_t manner = test_random_below(4), density = 2 + test_random_below(8);
    int nodes = 1;
    node_of[0] = 0;
    for (int rank = 1; rank < ranks; rank++) {
        if (manner == 1 || (manner && test_random_below(density) == 0))
            node_of[rank] = nodes++;
        else
            node_of[rank] = manner == 3 ? (int)test_random_below((uint64_t)nodes) : nodes - 1;
    }
}

struct trial {
    struct machine machine;
    enum weft_collective_kind kind;
    int root;
    size_t words, in_blocks, out_blocks;
};

static bool receives(const struct trial *t, int rank)
{
    return (t->kind != WEFT_GATHER && t->kind != WEFT_REDUCE) || rank == t->root;
}

static uint32_t expected(const struct trial *t, int rank, size_t block, size_t index)
{
    size_t in_own_block = (size_t)rank * t->words + index;
    uint32_t sum = 0;
    switch (t->kind) {
    case WEFT_BCAST:
        return word_of(t->root, index);
    case WEFT_GATHER:
    case WEFT_ALLGATHER:
        return word_of((int)block, index);
    case WEFT_SCATTER:
        return word_of(t->root, in_own_block);
    case WEFT_ALLTOALL:
        return word_of((int)block, in_own_block);
    case WEFT_SCAN:
        for (int giver = 0; giver <= rank; giver++)
            sum += word_of(giver, index);
        return sum;
    default:
        return reduced(&t->machine, t->in_blocks > 1 ? in_own_block : index);
    }
}

static struct weft_blocks blocks_at(uint32_t *words, size_t count, size_t blocks)
{
    return (struct weft_blocks){weft_plain_buffer(words, 4 * count),
                                blocks > 1 ? 4 * (ptrdiff_t)count : 0, NULL};
}

static void run_trial(const struct trial *t)
{
    size_t ranks = (size_t)t->machine.ranks, in_words = t->in_blocks * t->words,
           out_words = t->out_blocks * t->words;
    uint32_t *in = malloc(4 * ranks * in_words), *out = calloc(ranks * out_words, 4);
    struct weft_collective *parts = calloc(ranks, sizeof *parts);
    struct weft_reduction reduction = {.combine = mix, .unit = 4, .commutative = true};
    if (t->kind == WEFT_SCAN)
        reduction = weft_predefined_reduction(WEFT_OP_SUM, WEFT_ELEMENT_UINT32);
    for (size_t rank = 0; rank < ranks; rank++) {
        struct weft_collective *part = &parts[rank];
        uint32_t *own_in = in + rank * in_words, *own_out = out + rank * out_words;
        for (size_t i = 0; i < in_words; i++)
            own_in[i] = word_of((int)rank, i);
        *part = (struct weft_collective){
            .kind = (uint8_t)t->kind, .root = t->root, .bytes = 4 * t->words};
        part->send = blocks_at(own_in, t->words, t->in_blocks);
        if (receives(t, (int)rank))
            part->recv = blocks_at(own_out, t->words, t->out_blocks);
        if (t->kind >= WEFT_REDUCE) {
            part->reduction = &reduction;
            part->bytes = part->send.first.bytes = 4 * in_words;
        }
        if (t->kind == WEFT_BCAST && (int)rank == t->root)
            memcpy(own_out, own_in, 4 * in_words);
    }
    simulate(&t->machine, parts);

    /* Reference results are dear, so long ones are sampled, from their last word down. */
    size_t stride = 1 + t->words / 8;
    for (size_t rank = 0; rank < ranks; rank++)
        for (size_t block = 0; receives(t, (int)rank) && block < t->out_blocks; block++)
            for (size_t i = t->words - 1; i < t->words; i -= 1 + test_random_below(2 * stride - 1))
                CHECK_MSG(
                    out[rank * out_words + block * t->words + i] ==
                        expected(t, (int)rank, block, i),
                    "kind %d, rank %zu of %zu, root %d: block %zu is wrong at word %zu of %zu",
                    t->kind, rank, ranks, t->root, block, i, t->words);
    free(parts);
    free(out);
    free(in);
}

TEST(simulation, results_are_right_and_in_one_order_at_any_size_and_placement)
{
    static const enum weft_collective_kind kinds[] = {
        WEFT_BCAST,    WEFT_GATHER, WEFT_SCATTER,   WEFT_ALLGATHER,
        WEFT_ALLTOALL, WEFT_REDUCE, WEFT_ALLREDUCE, WEFT_REDUCE_SCATTER_BLOCK,
        WEFT_SCAN};
    enum { KINDS = sizeof kinds / sizeof *kinds, MOST_RANKS = 256 };
    for (long round = 0; round < KINDS * test_scale(20, 200, 5000); round++) {
        int node_of[MOST_RANKS], ranks = 1 + (int)test_random_below(round % 16 ? 48 : MOST_RANKS);
        place(node_of, ranks);
        struct trial t = {
            .machine = {ranks, node_of, {1, 1, 1}, {1, 1, 1}, test_random_below(4) == 0, true},
            .kind = kinds[round % KINDS],
            .in_blocks = 1,
            .out_blocks = 1};
        if (t.kind <= WEFT_SCATTER || t.kind == WEFT_REDUCE)
            t.root = (int)test_random_below((uint64_t)ranks);
        if (t.kind == WEFT_SCATTER || t.kind == WEFT_ALLTOALL ||
            t.kind == WEFT_REDUCE_SCATTER_BLOCK)
            t.in_blocks = (size_t)ranks;
        if (t.kind == WEFT_GATHER || t.kind == WEFT_ALLTOALL || t.kind == WEFT_ALLGATHER)
            t.out_blocks = (size_t)ranks;
        size_t most = (1 << 20) / (size_t)ranks / (t.in_blocks > 1 ? t.in_blocks : t.out_blocks);
        t.words = 1 + test_random_below(1 + (most >> test_random_below(2) * test_random_below(16)));
        run_trial(&t);
    }
}
