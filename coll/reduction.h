/* How the members' data is combined. */
#ifndef WEFT_COLL_REDUCTION_H
#define WEFT_COLL_REDUCTION_H

#include "coll/kernels.h"
#include "coll/tree.h"
#include "runtime/job.h"

/* An operation on packed streams: a kernel, or else `combine`, under a kernel's contract. */
struct weft_reduction {
    weft_kernel *kernel;
    void (*combine)(const struct weft_reduction *, void *out, const void *left, const void *right,
                    size_t bytes);
    uint8_t operation, element;
    uint8_t unit; /* where streams may be cut; 0 for users' operations, whose members' types vary */
    bool commutative;
};

void weft_combine_swapped(const struct weft_reduction *reduction, void *out, const void *left,
                          const void *right, size_t bytes);

static inline struct weft_reduction weft_predefined_reduction(enum weft_operation operation,
                                                              enum weft_element element)
{
    const struct weft_element_kind *kind = &weft_elements[element];
    return (struct weft_reduction){weft_job.swaps_bytes ? NULL : kind->kernels[operation],
                                   weft_combine_swapped,
                                   (uint8_t)operation,
                                   (uint8_t)element,
                                   kind->bytes,
                                   true};
}

static inline void weft_combine(const struct weft_reduction *reduction, void *out, const void *left,
                                const void *right, size_t bytes)
{
    if (weft_likely(reduction->kernel))
        reduction->kernel(out, left, right, bytes);
    else if (bytes)
        reduction->combine(reduction, out, left, right, bytes);
}

/* Combines the data of all of a tier's parts, in the tree's order. `out` may be one of them. */
void weft_combine_many(const struct weft_reduction *reduction, const struct weft_tier *tier,
                       void *out, const void *const *parts, size_t bytes);

static inline void weft_combine_tier(const struct weft_reduction *reduction,
                                     const struct weft_tier *tier, void *out,
                                     const void *const *parts, size_t bytes)
{
    if (tier->parts == 2)
        weft_combine(reduction, out, parts[0], parts[1], bytes);
    else
        weft_combine_many(reduction, tier, out, parts, bytes);
}

/* Whether combining takes so much longer than moving that even two members should share it. */
static inline bool weft_is_worth_sharing(const struct weft_reduction *reduction, size_t bytes)
{
    enum { COSTLY_BYTES = 8 << 10 };
    return bytes >= COSTLY_BYTES && reduction->unit &&
           (reduction->element == WEFT_ELEMENT_LONG_DOUBLE ||
            reduction->element >= WEFT_ELEMENT_LONG_DOUBLE_COMPLEX ||
            (reduction->element > WEFT_ELEMENT_LONG_DOUBLE &&
             reduction->operation == WEFT_OP_PROD));
}

/* A length of at most `bytes`, and near `wanted`, at which the data may be cut. */
static inline size_t weft_cut_at(const struct weft_reduction *reduction, size_t wanted,
                                 size_t bytes)
{
    if (bytes <= wanted || !reduction->unit)
        return bytes;
    return wanted < reduction->unit ? reduction->unit : wanted - wanted % reduction->unit;
}

#endif
