#include "coll/reduction.h"

#include "runtime/memory.h"

#include <stdlib.h>

/* Partial results of this size stay in the first-level cache. */
enum { STRIP = 2048 };

void weft_combine_swapped(const struct weft_reduction *reduction, void *out, const void *left,
                          const void *right, size_t bytes)
{
    weft_combine_streams(reduction->operation, reduction->element, out, left, right, bytes);
}

struct strip {
    const struct weft_reduction *reduction;
    const struct weft_tier *tier;
    const void *const *parts;
    size_t offset, bytes;
};

static int first_part_of(const struct weft_tier *tier, int leaf)
{
    if (tier->level)
        return leaf;
    return weft_leaf_start(tier->tree, tier->first_leaf + leaf) - tier->first_member;
}

/* Returns where the result of these leaves is. Only the last combination writes to `out`. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree is high
static const char *combine_leaves(const struct strip *strip, int leaf, int leaves, char *out)
{
    int part = first_part_of(strip->tier, leaf);
    int parts = first_part_of(strip->tier, leaf + leaves) - part;
    const char *first = (const char *)strip->parts[part] + strip->offset;
    if (parts == 1)
        return first;
    if (parts == 2) {
        const char *second = (const char *)strip->parts[part + 1] + strip->offset;
        weft_combine(strip->reduction, out, first, second, strip->bytes);
        return out;
    }

    _Alignas(64) char room[2 * STRIP];
    size_t half = weft_round_up(strip->bytes, 64);
    char *halves = half <= STRIP ? room : weft_alloc(2 * half);
    const char *left = combine_leaves(strip, leaf, leaves / 2, halves);
    const char *right = combine_leaves(strip, leaf + leaves / 2, leaves / 2, halves + half);
    weft_combine(strip->reduction, out, left, right, strip->bytes);
    if (halves != room)
        free(halves);
    return out;
}

void weft_combine_many(const struct weft_reduction *reduction, const struct weft_tier *tier,
                       void *out, const void *const *parts, size_t bytes)
{
    struct strip strip = {reduction, tier, parts, 0, weft_cut_at(reduction, STRIP, bytes)};
    for (; strip.offset < bytes; strip.offset += strip.bytes) {
        strip.bytes = weft_min(strip.bytes, bytes - strip.offset);
        combine_leaves(&strip, 0, 1 << tier->height, (char *)out + strip.offset);
    }
}
