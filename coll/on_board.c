/* Collectives of a local crew, through its board. Data goes in pieces that stay in the caches, and
 * reductions combine it straight from where it was posted. */
#include "coll/algorithms.h"
#include "coll/board.h"

/* No line has more than 16 readers, unless members take turns on CPUs anyway. */
static int tier_height(const struct weft_crew *crew)
{
    return crew->crowded ? WEFT_TALLEST_TIER : 3;
}

static size_t largest_of(const struct weft_blocks *blocks, int count)
{
    size_t largest = blocks->each ? 0 : blocks->first.bytes;
    for (int i = 0; blocks->each && i < count; i++)
        largest = weft_max(largest, blocks->each[i].bytes);
    return largest;
}

static inline void post(struct weft_board *board, struct weft_round round, const void *data,
                        size_t bytes)
{
    weft_pack_piece(weft_plain_buffer(data, bytes), 0, bytes, weft_round_space(board, round));
    weft_round_post(board, round);
}

static int ahead(const struct weft_crew *crew, int distance)
{
    int member = crew->rank + distance;
    return member < crew->size ? member : member - crew->size;
}

/* In a large crew, the first member of each group posts the root's data again for the others. */
void weft_board_bcast(struct weft_board *board, const struct weft_buffer *data, int root)
{
    const struct weft_crew *crew = board->crew;
    int source = root;
    bool posts = crew->rank == root;
    if (crew->tree.height > tier_height(crew) && !crew->crowded) {
        struct weft_tier group = weft_tier_at(&crew->tree, 0, tier_height(crew));
        int speaker = weft_tier_speaker(&group, root);
        posts = speaker == crew->rank;
        source = posts ? root : speaker;
    }
    size_t most = weft_piece_for(crew, data->bytes, false), offset = 0;
    do {
        size_t bytes = weft_left_of(data->bytes, offset, most);
        struct weft_round round = weft_round_open(board, bytes);
        if (crew->rank == root) {
            weft_pack_piece(*data, offset, bytes, weft_round_space(board, round));
            weft_round_post(board, round);
        } else {
            const char *posted = weft_round_read(board, round, source);
            if (posts)
                post(board, round, posted, bytes);
            weft_unpack_piece(*data, offset, bytes, posted);
        }
        weft_round_close(board, round);
    } while ((offset += most) < data->bytes);
}

void weft_board_allgather(struct weft_board *board, const struct weft_buffer *mine,
                          const struct weft_blocks *all)
{
    const struct weft_crew *crew = board->crew;
    size_t largest = largest_of(all, crew->size), most = weft_piece_for(crew, largest, true);
    struct weft_buffer own = weft_block(all, crew->rank);
    for (size_t offset = 0; offset < largest; offset += most) {
        struct weft_round round = weft_round_open(board, weft_left_of(largest, offset, most));
        char *space = weft_round_space(board, round);
        weft_pack_piece(*mine, offset, most, space);
        weft_round_post(board, round);
        if (own.base != mine->base || own.layout != mine->layout)
            weft_unpack_piece(own, offset, most,
                              mine->layout ? space : weft_displace(mine->base, (ptrdiff_t)offset));
        for (int distance = 1; distance < crew->size; distance++) {
            int member = ahead(crew, distance);
            weft_unpack_piece(weft_block(all, member), offset, most,
                              weft_round_read(board, round, member));
        }
        weft_round_close(board, round);
    }
}

/* How much of each block a member posts at once when it has one for every other. */
static size_t share_for(const struct weft_crew *crew, size_t largest)
{
    size_t others = (size_t)crew->size - 1;
    return largest * others <= WEFT_LARGEST_ROUND ? largest : WEFT_LARGEST_ROUND / others / 32 * 32;
}

/* Posts a piece of each other member's block, nearest member ahead first. */
static struct weft_round post_shares(struct weft_board *board, const struct weft_blocks *blocks,
                                     size_t offset, size_t share)
{
    const struct weft_crew *crew = board->crew;
    struct weft_round round = weft_round_open(board, (size_t)(crew->size - 1) * share);
    char *space = weft_round_space(board, round);
    for (int distance = 1; distance < crew->size; distance++, space += share)
        weft_pack_piece(weft_block(blocks, ahead(crew, distance)), offset, share, space);
    weft_round_post(board, round);
    return round;
}

static const char *read_share(struct weft_board *board, struct weft_round round, int distance,
                              size_t share)
{
    const struct weft_crew *crew = board->crew;
    return weft_round_read(board, round, ahead(crew, distance)) +
           (size_t)(crew->size - distance - 1) * share;
}

void weft_board_alltoall(struct weft_board *board, const struct weft_blocks *out,
                         const struct weft_blocks *in)
{
    const struct weft_crew *crew = board->crew;
    size_t bytes = in->first.bytes, most = share_for(crew, bytes);
    for (size_t offset = 0; offset < bytes; offset += most) {
        size_t share = weft_left_of(bytes, offset, most);
        struct weft_round round = post_shares(board, out, offset, share);
        if (!offset)
            weft_assign(weft_block(in, crew->rank), weft_block(out, crew->rank));
        for (int distance = 1; distance < crew->size; distance++)
            weft_unpack_piece(weft_block(in, ahead(crew, distance)), offset, share,
                              read_share(board, round, distance, share));
        weft_round_close(board, round);
    }
}

static void combine_shares(struct weft_board *board, struct weft_round round, size_t share,
                           const char *own, char *out, size_t bytes)
{
    const struct weft_crew *crew = board->crew;
    struct weft_tier tier = weft_whole_tier(&crew->tree);
    const void *parts[crew->size];
    parts[crew->rank] = own;
    for (int distance = 1; distance < crew->size; distance++)
        parts[ahead(crew, distance)] = read_share(board, round, distance, share);
    weft_combine_tier(board->call->what->reduction, &tier, out, parts, bytes);
}

void weft_board_reduce_scatter(struct weft_board *board, const struct weft_blocks *in, char *out)
{
    const struct weft_crew *crew = board->crew;
    struct weft_buffer own = weft_block(in, crew->rank);
    size_t largest = largest_of(in, crew->size);
    size_t most = weft_cut_at(board->call->what->reduction, share_for(crew, largest), largest);
    for (size_t offset = 0; offset < largest; offset += most) {
        size_t share = weft_left_of(largest, offset, most),
               bytes = weft_left_of(own.bytes, offset, share);
        struct weft_round round = post_shares(board, in, offset, share);
        combine_shares(board, round, share, weft_displace(own.base, (ptrdiff_t)offset),
                       weft_displace(out, (ptrdiff_t)offset), bytes);
        weft_round_close(board, round);
    }
}

/* Two rounds: each member combines one slice of everybody's data, and posts the result. */
static void reduce_in_slices(struct weft_board *board, const char *in, char *out, size_t bytes)
{
    const struct weft_crew *crew = board->crew;
    size_t size = (size_t)crew->size, unit = board->call->what->reduction->unit;
    size_t most = weft_cut_at(board->call->what->reduction, share_for(crew, bytes), bytes);
    struct weft_buffer slices[crew->size];
    for (size_t offset = 0; offset < bytes; offset += size * most) {
        weft_cut_evenly(slices, crew->size, in + offset, weft_left_of(bytes, offset, size * most),
                        unit);
        struct weft_buffer own = slices[crew->rank];
        size_t share = slices[0].bytes;
        struct weft_round shares =
            post_shares(board, &(struct weft_blocks){.each = slices}, 0, share);
        struct weft_round results = weft_round_open(board, share);
        char *space = weft_round_space(board, results);
        combine_shares(board, shares, share, own.base, space, own.bytes);
        weft_round_post(board, results);
        weft_round_close(board, shares);
        for (int distance = 0; out && distance < crew->size; distance++) {
            int member = ahead(crew, distance);
            memcpy(out + ((const char *)slices[member].base - in),
                   weft_round_read(board, results, member), slices[member].bytes);
        }
        weft_round_close(board, results);
    }
}

/* A round for each tier. Either all parts read each other, or the tier's speaker reads them. */
static inline void reduce_whole(struct weft_board *board, const char *in, char *out, size_t bytes,
                                int root)
{
    const struct weft_crew *crew = board->crew;
    int height = tier_height(crew);
    bool all = root == WEFT_EVERYONE;
    for (int level = 0; level < crew->tree.height; level += height) {
        struct weft_tier tier = weft_tier_at(&crew->tree, level, height);
        struct weft_round round = weft_round_open(board, bytes);
        bool reads = all || weft_tier_speaker(&tier, root) == crew->rank;
        if (all || (!reads && weft_speaks_in(&tier, root)))
            post(board, round, in, bytes);
        if (reads) {
            const void *parts[WEFT_MOST_PARTS];
            for (int part = 0; part < tier.parts; part++)
                parts[part] = part == tier.own_part
                                  ? in
                                  : weft_round_read(board, round,
                                                    all ? weft_twin(&tier, part)
                                                        : weft_part_speaker(&tier, part, root));
            if (bytes)
                weft_combine_tier(board->call->what->reduction, &tier, out, parts, bytes);
            in = out;
        }
        weft_round_close(board, round);
    }
}

static bool is_worth_slicing(const struct weft_crew *crew, size_t bytes, int root)
{
    if (crew->size == 2 || (root != WEFT_EVERYONE && (crew->crowded || crew->size == 3)))
        return false;
    return bytes > 1024 && bytes * (size_t)crew->size > (crew->crowded ? 32 << 10 : 8 << 10);
}

void weft_board_reduce(struct weft_board *board, const char *in, char *out, size_t bytes, int root)
{
    const struct weft_crew *crew = board->crew;
    const struct weft_reduction *reduction = board->call->what->reduction;
    if (is_worth_slicing(crew, bytes, root) && reduction->unit) {
        reduce_in_slices(board, in, out, bytes);
        return;
    }
    size_t most = weft_cut_at(reduction, weft_piece_for(crew, bytes, root == WEFT_EVERYONE), bytes);
    /* Speakers below the root need somewhere for what they have combined. */
    char *partial = !out && crew->tree.height > tier_height(crew) ? weft_scratch_take(most) : NULL;
    size_t offset = 0;
    do
        reduce_whole(board, weft_displace(in, (ptrdiff_t)offset), out ? out + offset : partial,
                     weft_left_of(bytes, offset, most), root);
    while ((offset += most) < bytes);
    if (partial)
        weft_scratch_return(partial);
}

/* One round with no chain of waits: each member combines the posts of all before it. */
static void scan_at_once(struct weft_board *board, const char *in, char *out, size_t bytes,
                         bool exclusive)
{
    const struct weft_reduction *reduction = board->call->what->reduction;
    int rank = board->crew->rank;
    struct weft_round round = weft_round_open(board, bytes);
    post(board, round, in, bytes);
    const char *prefix = NULL;
    for (int member = 0; member < rank + !exclusive; member++) {
        const char *next = weft_round_read(board, round, member);
        if (member)
            weft_combine(reduction, out, prefix, next, bytes);
        prefix = member ? out : next;
    }
    if (prefix && prefix != out)
        memcpy(out, prefix, bytes);
    weft_round_close(board, round);
}

/* The least work: each member extends the result of the one before it, and posts that. */
static void scan_in_chain(struct weft_board *board, const char *in, char *out, size_t bytes,
                          bool exclusive)
{
    const struct weft_reduction *reduction = board->call->what->reduction;
    int rank = board->crew->rank;
    struct weft_round round = weft_round_open(board, bytes);
    const char *before = rank ? weft_round_read(board, round, rank - 1) : NULL;
    if (exclusive && rank && rank + 1 < board->crew->size) {
        weft_combine(reduction, weft_round_space(board, round), before, in, bytes);
        weft_round_post(board, round);
    } else {
        if (!exclusive && rank)
            weft_combine(reduction, out, before, in, bytes);
        if (rank + 1 < board->crew->size)
            post(board, round, rank ? out : in, bytes);
    }
    if (exclusive ? rank > 0 : rank == 0 && in != out)
        memcpy(out, exclusive ? before : in, bytes);
    weft_round_close(board, round);
}

void weft_board_scan(struct weft_board *board, const char *in, char *out, size_t bytes,
                     bool exclusive)
{
    if (bytes <= 512 && !board->crew->crowded) {
        scan_at_once(board, in, out, bytes, exclusive);
        return;
    }
    size_t most =
        weft_cut_at(board->call->what->reduction,
                    weft_piece_for(board->crew, bytes / (size_t)board->crew->size, false), bytes);
    for (size_t offset = 0; offset < bytes; offset += most)
        scan_in_chain(board, in + offset, weft_displace(out, (ptrdiff_t)offset),
                      weft_left_of(bytes, offset, most), exclusive);
}
