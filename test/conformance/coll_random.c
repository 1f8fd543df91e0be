/* Every collective, with random sizes, roots, datatypes and forms, against its definition. */
#include "test/conformance/coll.h"

#include <stdlib.h>

enum kind {
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    SCAN,
    EXSCAN,
    KINDS
};

enum { UNTOUCHED = 0x5a5a5a5a };

/* What all ranks draw alike, and this rank's place in it. Data is counted in 32-bit words. */
struct trial {
    MPI_Comm comm;
    int rank, size, peers, side; /* the side is 0 or 1 in an intercommunicator, and otherwise -1 */
    enum kind kind;
    enum form form;
    bool wide, in_place, own_op;
    int root, root_side;
    size_t items, grain; /* words in an item */
    uint64_t seed;
};

/* Memory with a block for each peer, described as each kind of call wants it. */
struct area {
    uint32_t *words;
    size_t length, spacing, words_in_type;
    int blocks;
    MPI_Datatype type, *types;
    int *counts, *displs;
    MPI_Count *wide_counts;
    MPI_Aint *wide_displs;
    size_t *starts;
};

static bool varies(enum kind kind)
{
    return kind == GATHERV || kind == SCATTERV || kind == ALLGATHERV || kind == ALLTOALLV ||
           kind == ALLTOALLW || kind == REDUCE_SCATTER;
}

static int other_side(const struct trial *t)
{
    return t->side < 0 ? -1 : !t->side;
}

static uint64_t name_of(int side, int rank)
{
    return (uint64_t)(side + 1) << 20 | (uint64_t)rank;
}

static uint64_t pair_key(const struct trial *t, uint64_t from, uint64_t to)
{
    bool same_for_all = t->kind == BCAST || t->kind == ALLGATHER || t->kind == ALLGATHERV;
    return from << 24 | (same_for_all ? 0 : to);
}

static size_t words_between(const struct trial *t, uint64_t from, uint64_t to)
{
    if (!varies(t->kind))
        return t->items * t->grain;
    bool symmetric = t->in_place && t->kind >= ALLTOALLV;
    uint32_t drawn = scrambled(t->seed, symmetric ? (from + 1) * (to + 1) : pair_key(t, from, to));
    return drawn % 4 ? drawn / 4 % (t->items + 1) * t->grain : 0;
}

static uint32_t word_of(const struct trial *t, uint64_t key, size_t index)
{
    return scrambled(t->seed + key, index);
}

/* Ranks describe the same words differently: singly or by items, adjacent or apart. */
static struct area area_new(const struct trial *t, int blocks, const size_t *words, uint64_t salt)
{
    uint32_t drawn = scrambled(t->seed + salt, (uint64_t)world_rank);
    size_t n = (size_t)blocks + 1;
    struct area area = {.spacing = drawn % 4 ? 1 : 2,
                        .words_in_type = drawn & 4 ? t->grain : 1,
                        .blocks = blocks,
                        .types = calloc(n, sizeof(MPI_Datatype)),
                        .counts = calloc(n, sizeof(int)),
                        .displs = calloc(n, sizeof(int)),
                        .wide_counts = calloc(n, sizeof(MPI_Count)),
                        .wide_displs = calloc(n, sizeof(MPI_Aint)),
                        .starts = calloc(n, sizeof(size_t))};
    if (t->kind == REDUCE_SCATTER && t->own_op)
        area.words_in_type = 1;
    area.type = MPI_UINT32_T;
    if (area.spacing > 1 || area.words_in_type > 1) {
        MPI_Datatype spaced;
        MPI_Type_create_resized(MPI_UINT32_T, 0, (MPI_Aint)(4 * area.spacing), &spaced);
        MPI_Type_contiguous((int)area.words_in_type, spaced, &area.type);
        MPI_Type_commit(&area.type);
        MPI_Type_free(&spaced);
    }
    bool shuffled = varies(t->kind) && t->kind < REDUCE && blocks > 1 && drawn & 8;
    for (int i = 0; i < blocks; i++) {
        int block = shuffled ? blocks - 1 - i : i;
        area.length += shuffled ? t->grain : 0;
        area.starts[block] = area.length;
        area.types[block] = area.type;
        area.wide_counts[block] = area.counts[block] = (int)(words[block] / area.words_in_type);
        area.wide_displs[block] = area.displs[block] =
            (int)(t->kind == ALLTOALLW ? area.length * 4 * area.spacing
                                       : area.length / area.words_in_type);
        area.length += words[block];
    }
    area.words = malloc((area.length + 1) * area.spacing * 4);
    memset(area.words, UNTOUCHED & 0xff, (area.length + 1) * area.spacing * 4);
    return area;
}

static void area_free(struct area *area)
{
    if (area->type != MPI_UINT32_T)
        MPI_Type_free(&area->type);
    void *all[] = {area->words,       area->types,       area->counts, area->displs,
                   area->wide_counts, area->wide_displs, area->starts};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        free(all[i]);
}

static uint32_t *word_at(const struct area *area, int block, size_t index)
{
    return &area->words[(area->starts[block] + index) * area->spacing];
}

static size_t words_in(const struct area *area, int block)
{
    return (size_t)area->counts[block] * area->words_in_type;
}

static void fill(const struct trial *t, const struct area *area, int block, uint64_t key)
{
    for (size_t i = 0; i < words_in(area, block); i++)
        *word_at(area, block, i) = word_of(t, key, i);
}

static void check_word(const struct trial *t, uint32_t *word, uint32_t expected, size_t index)
{
    CHECK_MSG(*word == expected,
              "word %zu is %08x, not %08x: kind %d, form %d, %d ranks, side %d, root %d, %zu items "
              "of %zu, in place %d, own operation %d",
              index, *word, expected, t->kind, t->form, t->size, t->side, t->root, t->items,
              t->grain, t->in_place, t->own_op);
    *word = UNTOUCHED;
}

/* After every word that was due has been checked, and so wiped. */
static void check_rest(const struct trial *t, const struct area *area)
{
    for (size_t i = 0; i < (area->length + 1) * area->spacing; i++)
        check_word(t, &area->words[i], UNTOUCHED, i);
}

#define CALL(t, Name, Iname, ...)                                                                  \
    do {                                                                                           \
        if ((t)->wide)                                                                             \
            CALL_FORM((t)->form, Name, Iname, _c, __VA_ARGS__(wide_), (t)->comm);                  \
        else                                                                                       \
            CALL_FORM((t)->form, Name, Iname, , __VA_ARGS__(), (t)->comm);                         \
    } while (0)
#define EVEN(area, base) base, (area)->counts[0], (area)->type
#define VARIED(area, base, w) base, (area)->w##counts, (area)->w##displs, (area)->type
#define TYPED(area, base, w) base, (area)->w##counts, (area)->w##displs, (area)->types

static bool is_root(const struct trial *t)
{
    return t->rank == t->root && t->side == t->root_side;
}

static int root_argument(const struct trial *t)
{
    if (t->side < 0 || t->side != t->root_side)
        return t->root;
    return is_root(t) ? MPI_ROOT : MPI_PROC_NULL;
}

static void call_movement(const struct trial *t, const struct area *out, const void *from,
                          const struct area *in, void *to)
{
    int root = root_argument(t);
#define BCAST_WITH(w) EVEN(is_root(t) ? out : in, (is_root(t) ? out : in)->words), root
#define ALL_EVEN(w) EVEN(out, from), EVEN(in, to)
#define ROOTED_EVEN(w) ALL_EVEN(w), root
#define ALLGATHERV_WITH(w) EVEN(out, from), VARIED(in, to, w)
#define GATHERV_WITH(w) ALLGATHERV_WITH(w), root
#define SCATTERV_WITH(w) VARIED(out, from, w), EVEN(in, to), root
#define ALLTOALLV_WITH(w) VARIED(out, from, w), VARIED(in, to, w)
#define ALLTOALLW_WITH(w) TYPED(out, from, w), TYPED(in, to, w)
    switch (t->kind) {
    case BCAST:
        CALL(t, Bcast, Ibcast, BCAST_WITH);
        break;
    case GATHER:
        CALL(t, Gather, Igather, ROOTED_EVEN);
        break;
    case GATHERV:
        CALL(t, Gatherv, Igatherv, GATHERV_WITH);
        break;
    case SCATTER:
        CALL(t, Scatter, Iscatter, ROOTED_EVEN);
        break;
    case SCATTERV:
        CALL(t, Scatterv, Iscatterv, SCATTERV_WITH);
        break;
    case ALLGATHER:
        CALL(t, Allgather, Iallgather, ALL_EVEN);
        break;
    case ALLGATHERV:
        CALL(t, Allgatherv, Iallgatherv, ALLGATHERV_WITH);
        break;
    case ALLTOALL:
        CALL(t, Alltoall, Ialltoall, ALL_EVEN);
        break;
    case ALLTOALLV:
        CALL(t, Alltoallv, Ialltoallv, ALLTOALLV_WITH);
        break;
    default:
        CALL(t, Alltoallw, Ialltoallw, ALLTOALLW_WITH);
    }
}

/* The blocks that go to, or come from, `count` peers from `first` on. */
static struct area area_for(const struct trial *t, int first, int count, bool outward)
{
    size_t words[count + 1];
    uint64_t self = name_of(t->side, t->rank);
    for (int i = 0; i < count; i++) {
        uint64_t peer = name_of(other_side(t), first + i);
        words[i] = outward ? words_between(t, self, peer) : words_between(t, peer, self);
    }
    return area_new(t, count, words, outward);
}

static void try_movement(const struct trial *t)
{
    bool gathers = t->kind == GATHER || t->kind == GATHERV;
    bool scatters = t->kind == SCATTER || t->kind == SCATTERV || t->kind == BCAST;
    bool reaches_root = other_side(t) == t->root_side;
    int targets = gathers ? reaches_root : scatters && !is_root(t) ? 0 : t->peers;
    int sources = scatters ? reaches_root : gathers && !is_root(t) ? 0 : t->peers;
    if (t->kind == BCAST || t->kind == ALLGATHER || t->kind == ALLGATHERV)
        targets = targets > 0;
    if (t->kind == BCAST && is_root(t))
        sources = 0;
    int first_target = gathers ? t->root : 0, first_source = scatters ? t->root : 0;
    struct area out = area_for(t, first_target, targets, true);
    struct area in = area_for(t, first_source, sources, false);
    uint64_t self = name_of(t->side, t->rank);

    bool in_place = t->in_place && t->kind != BCAST && targets && sources;
    for (int i = 0; i < targets; i++) {
        uint64_t key = pair_key(t, self, name_of(other_side(t), first_target + i));
        if (in_place && !scatters)
            fill(t, &in, t->kind >= ALLTOALL ? i : t->rank, key);
        else
            fill(t, &out, i, key);
    }
    call_movement(t, &out,
                  in_place && !scatters ? MPI_IN_PLACE
                  : targets             ? out.words
                                        : NULL,
                  &in,
                  in_place && scatters ? MPI_IN_PLACE
                  : sources            ? in.words
                                       : NULL);
    for (int i = 0; i < sources && !(in_place && scatters); i++) {
        uint64_t key = pair_key(t, name_of(other_side(t), first_source + i), self);
        for (size_t word = 0; word < words_in(&in, i); word++)
            check_word(t, word_at(&in, i, word), word_of(t, key, word), word);
    }
    check_rest(t, &in);
    area_free(&in);
    area_free(&out);
}

static void compose(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int size;
    MPI_Aint lb, extent;
    MPI_Type_size(*type, &size);
    MPI_Type_get_extent(*type, &lb, &extent);
    uint32_t *first = in, *then = inout;
    for (MPI_Aint i = 0; i < *count * extent / 4; i += extent / size)
        then[i] = composed(first[i], then[i]);
}

static void call_reduction(const struct trial *t, const struct area *shares, const void *from,
                           void *to)
{
    MPI_Op op = MPI_SUM;
    if (t->own_op)
        MPI_Op_create(compose, 0, &op);
#define REDUCTION(w) from, to, shares->counts[0], shares->type, op
#define ROOTED_REDUCTION(w) REDUCTION(w), root_argument(t)
#define SHARES(w) from, to, shares->w##counts, shares->type, op
    switch (t->kind) {
    case REDUCE:
        CALL(t, Reduce, Ireduce, ROOTED_REDUCTION);
        break;
    case ALLREDUCE:
        CALL(t, Allreduce, Iallreduce, REDUCTION);
        break;
    case REDUCE_SCATTER:
        CALL(t, Reduce_scatter, Ireduce_scatter, SHARES);
        break;
    case REDUCE_SCATTER_BLOCK:
        CALL(t, Reduce_scatter_block, Ireduce_scatter_block, REDUCTION);
        break;
    case SCAN:
        CALL(t, Scan, Iscan, REDUCTION);
        break;
    default:
        CALL(t, Exscan, Iexscan, REDUCTION);
    }
    if (t->own_op)
        MPI_Op_free(&op);
}

static void try_reduction(const struct trial *t)
{
    bool scatters = t->kind == REDUCE_SCATTER || t->kind == REDUCE_SCATTER_BLOCK;
    int blocks = scatters ? t->size : 1, own = scatters ? t->rank : 0;
    size_t words[blocks];
    for (int i = 0; i < blocks; i++) /* both sides must have the same total */
        words[i] = t->side >= 0 && scatters ? t->items / 4 * t->grain * (size_t)t->peers
                                            : words_between(t, 0, (uint64_t)i);
    struct area out = area_new(t, blocks, words, 0), in = area_new(t, blocks, words, 0);
    bool receives = t->kind == REDUCE ? is_root(t) : true, in_place = t->in_place && receives;
    for (size_t i = 0; i < out.length; i++)
        *word_at(in_place ? &in : &out, 0, i) = word_of(t, name_of(t->side, t->rank), i);

    call_reduction(t, &out, in_place ? MPI_IN_PLACE : out.words, receives ? in.words : NULL);

    int givers = !receives           ? 0
                 : t->kind == SCAN   ? t->rank + 1
                 : t->kind == EXSCAN ? t->rank
                                     : t->peers;
    for (size_t i = 0; givers && i < words[own]; i++) {
        uint32_t result = word_of(t, name_of(other_side(t), 0), in.starts[own] + i);
        for (int giver = 1; giver < givers; giver++) {
            uint32_t word = word_of(t, name_of(other_side(t), giver), in.starts[own] + i);
            result = t->own_op ? composed(result, word) : result + word;
        }
        check_word(t, word_at(&in, 0, i), result, i);
    }
    if (!in_place)
        check_rest(t, &in);
    area_free(&in);
    area_free(&out);
}

/* Every rank of the job draws, whichever communicator it is in. */
static void try_kinds(MPI_Comm comm, int side, long rounds, unsigned largest_power)
{
    struct trial t = {.comm = comm, .side = side};
    MPI_Comm_rank(comm, &t.rank);
    MPI_Comm_size(comm, &t.size);
    t.peers = t.size;
    if (side >= 0)
        MPI_Comm_remote_size(comm, &t.peers);
    for (long round = 0; round < rounds * KINDS; round++) {
        t.kind = (enum kind)(round % KINDS);
        t.form = test_random_below(2) ? BLOCKING : (enum form)test_random_below(FORMS);
        t.wide = test_random_below(4) == 0;
        t.in_place = test_random_below(3) == 0 && side < 0;
        t.own_op = test_random_below(3) == 0;
        t.root_side = (int)test_random_below(2);
        t.root_side = side < 0 ? -1 : t.root_side;
        t.root = (int)(test_random() % (unsigned)(t.root_side == side ? t.size : t.peers));
        t.grain = test_random_below(3) ? 1 : 3;
        t.items = test_random_below((2U << test_random_below(largest_power)) + 1) / t.grain;
        t.seed = test_random();
        if (t.kind < REDUCE)
            try_movement(&t);
        else if (t.kind < SCAN || side < 0)
            try_reduction(&t);
    }
}

TEST(collectives, small_on_world)
{
    try_kinds(MPI_COMM_WORLD, -1, test_scale(3, 40, 1000), 10);
}

TEST(collectives, large_on_world)
{
    try_kinds(MPI_COMM_WORLD, -1, test_scale(1, 6, 100), test_light ? 14 : 18);
}

TEST(collectives, alone)
{
    try_kinds(MPI_COMM_SELF, -1, test_scale(1, 6, 50), 8);
}

TEST(collectives, on_shuffled_parts_of_the_world)
{
    for (long round = 0; round < test_scale(1, 4, 50); round++) {
        uint32_t drawn = scrambled(test_random(), (uint64_t)world_rank);
        MPI_Comm part;
        MPI_Comm_split(MPI_COMM_WORLD, round % 2 && drawn % 3 == 0, (int)(drawn >> 8), &part);
        try_kinds(part, -1, test_scale(2, 4, 10), test_light ? 10 : 15);
        MPI_Comm_free(&part);
    }
}

TEST(collectives, between_two_groups)
{
    NEED_RANKS(2);
    for (long round = 0; round < test_scale(1, 3, 30); round++) {
        int boundary = 1 + (int)test_random_below((uint64_t)world_size - 1);
        int side = world_rank >= boundary;
        MPI_Comm half, both;
        MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
        MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, side ? 0 : boundary, 5, &both);
        MPI_Barrier(both);
        try_kinds(both, side, test_scale(2, 5, 10), test_light ? 8 : 14);
        MPI_Comm_free(&both);
        MPI_Comm_free(&half);
    }
}
