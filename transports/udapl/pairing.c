#include "transports/udapl/pairing.h"

static int pair_by_kind(const struct weft_udapl_offer *lower, const struct weft_udapl_offer *higher,
                        bool any_network, struct weft_udapl_pair *pairs)
{
    bool lower_taken[UINT8_MAX + 1] = {false}, higher_taken[UINT8_MAX + 1] = {false};
    int count = 0;
    for (int kind = 0; kind <= WEFT_UDAPL_OTHER; kind++)
        for (int i = 0; i < lower->count; i++)
            for (int j = 0; j < higher->count; j++) {
                const struct weft_udapl_address *a = &lower->addresses[i];
                const struct weft_udapl_address *b = &higher->addresses[j];
                if (a->kind != kind || b->kind != kind || lower_taken[a->port] ||
                    higher_taken[b->port] ||
                    (!any_network && !IN6_ARE_ADDR_EQUAL(&a->network, &b->network)))
                    continue;
                lower_taken[a->port] = higher_taken[b->port] = true;
                pairs[count++] = (struct weft_udapl_pair){i, j};
            }
    return count;
}

int weft_udapl_pair_up(const struct weft_udapl_offer *lower, const struct weft_udapl_offer *higher,
                       struct weft_udapl_pair pairs[WEFT_MOST_PORTS])
{
    int count = pair_by_kind(lower, higher, false, pairs);
    /* Hosts that share no network may still have a router between them. */
    return count ? count : pair_by_kind(lower, higher, true, pairs);
}
