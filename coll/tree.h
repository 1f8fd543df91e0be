/* The one tree over a crew, which fixes the order of every reduction whatever the algorithm. It is
 * binary and balanced, and each of its 2^height leaves holds one member or two neighbours. Every
 * subtree is a run of consecutive members, who share the most caches and switches.
 *
 * Algorithms climb it by tiers, of one level or several. */
#ifndef WEFT_COLL_TREE_H
#define WEFT_COLL_TREE_H

#include <stdbool.h>
#include <stdint.h>

struct weft_tree {
    int size, height;
    int member, leaf; /* the viewer's */
};

static inline int weft_leaf_of(const struct weft_tree *tree, int member)
{
    return (int)(((((int64_t)member + 1) << tree->height) - 1) / tree->size);
}

static inline int weft_leaf_start(const struct weft_tree *tree, int leaf)
{
    return (int)(((int64_t)leaf * tree->size) >> tree->height);
}

static inline struct weft_tree weft_tree_of(int member, int size)
{
    struct weft_tree tree = {size, 31 - __builtin_clz((unsigned)size), member, 0};
    tree.leaf = weft_leaf_of(&tree, member);
    return tree;
}

enum { WEFT_TALLEST_TIER = 4, WEFT_MOST_PARTS = 2 << WEFT_TALLEST_TIER };

/* A subtree that holds the viewer, seen as parts: its members if `level` is 0, and otherwise its
 * subtrees of that height. */
struct weft_tier {
    const struct weft_tree *tree;
    int level, height;
    int first_leaf, first_member;
    int parts, own_part;
};

static inline struct weft_tier weft_tier_at(const struct weft_tree *tree, int level, int height)
{
    struct weft_tier tier = {.tree = tree, .level = level};
    tier.height = level + height < tree->height ? height : tree->height - level;
    tier.first_leaf = tree->leaf >> (level + tier.height) << (level + tier.height);
    tier.first_member = weft_leaf_start(tree, tier.first_leaf);
    if (level) {
        tier.parts = 1 << tier.height;
        tier.own_part = (tree->leaf - tier.first_leaf) >> level;
    } else {
        tier.parts =
            weft_leaf_start(tree, tier.first_leaf + (1 << tier.height)) - tier.first_member;
        tier.own_part = tree->member - tier.first_member;
    }
    return tier;
}

static inline struct weft_tier weft_whole_tier(const struct weft_tree *tree)
{
    return weft_tier_at(tree, 0, tree->height);
}

static inline int weft_top_level(const struct weft_tree *tree, int tier_height)
{
    return tree->height <= tier_height ? 0 : (tree->height - 1) / tier_height * tier_height;
}

/* The part's first member. Past the last part, the end of the tier. */
static inline int weft_part_start(const struct weft_tier *tier, int part)
{
    if (!tier->level)
        return tier->first_member + part;
    return weft_leaf_start(tier->tree, tier->first_leaf + (part << tier->level));
}

/* Above level 0: the leaf that is to this part what the viewer's leaf is to its own. */
static inline int weft_twin_leaf(const struct weft_tier *tier, int part)
{
    return tier->tree->leaf + (part - tier->own_part) * (1 << tier->level);
}

/* Whom the viewer hears from when all parts exchange. */
static inline int weft_twin(const struct weft_tier *tier, int part)
{
    if (!tier->level)
        return tier->first_member + part;
    return weft_leaf_start(tier->tree, weft_twin_leaf(tier, part));
}

/* Who speaks for some parts in a call with a root: the root if it is there, or else the first. */
static inline int weft_speaker(const struct weft_tier *tier, int from_part, int to_part, int root)
{
    int start = weft_part_start(tier, from_part);
    return start <= root && root < weft_part_start(tier, to_part) ? root : start;
}

static inline int weft_part_speaker(const struct weft_tier *tier, int part, int root)
{
    return weft_speaker(tier, part, part + 1, root);
}

static inline int weft_tier_speaker(const struct weft_tier *tier, int root)
{
    return weft_speaker(tier, 0, tier->parts, root);
}

static inline bool weft_speaks_in(const struct weft_tier *tier, int root)
{
    return weft_part_speaker(tier, tier->own_part, root) == tier->tree->member;
}

#endif
