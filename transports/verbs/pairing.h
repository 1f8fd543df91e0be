/* Which of this rank's ports go with which of another's. Given the same facts, both ends choose the
 * same pairs; where they do not, there is only a link more. */
#ifndef WEFT_VERBS_PAIRING_H
#define WEFT_VERBS_PAIRING_H

#include "transports/verbs/fabric.h"

/* For each port here, a set of ports there. */
struct weft_pair_set {
    uint16_t there[WEFT_MOST_PORTS];
};

struct weft_pair {
    unsigned here, there;
};

struct weft_pairing {
    const struct weft_fabric *fabric;
    int rank;
    struct weft_port_address *ports; /* the other rank's; the owner frees them */
    unsigned port_count;
    struct weft_pair_set possible; /* by their addresses */
    struct weft_pair_set chosen;
    bool single; /* only one pair was ever possible */
};

static inline bool weft_pair_is_in(const struct weft_pair_set *set, struct weft_pair pair)
{
    return pair.here < WEFT_MOST_PORTS && pair.there < WEFT_MOST_PORTS &&
           (set->there[pair.here] >> pair.there & 1);
}

static inline void weft_pair_add(struct weft_pair_set *set, struct weft_pair pair)
{
    set->there[pair.here] |= (uint16_t)(1U << pair.there);
}

static inline void weft_pair_remove(struct weft_pair_set *set, struct weft_pair pair)
{
    set->there[pair.here] &= (uint16_t) ~(1U << pair.there);
}

/* Fetches the other rank's ports. WEFT_ABSENT, holding nothing, if no pair is possible. */
weft_status weft_pairing_open(struct weft_pairing *pairing, const struct weft_fabric *fabric,
                              int rank);

/* How many of the pair's two ports no chosen pair has. */
unsigned weft_pairing_unused_ports(const struct weft_pairing *pairing, struct weft_pair pair);

/* Finds the best pair of `among` with at least that many unused ports. */
bool weft_pairing_find(const struct weft_pairing *pairing, const struct weft_pair_set *among,
                       unsigned unused_ports, struct weft_pair *pair);

/* weft_rc_link_open for a pair. */
weft_status weft_pairing_open_link(const struct weft_pairing *pairing, struct weft_pair pair,
                                   struct weft_rc_link *link, weft_queue_pair_maker *make);

/* Says, once a job, that a pair is not used, for weft_reason(). */
void weft_pairing_pass_over(const struct weft_pairing *pairing, struct weft_pair pair);

#endif
