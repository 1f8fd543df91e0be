/* Which provider of one rank talks to which of another. Names play no part: they differ between
 * hosts. */
#ifndef WEFT_UDAPL_PAIRING_H
#define WEFT_UDAPL_PAIRING_H

#include "transports/engine/contact.h"
#include "transports/engine/ip.h"

/* How a provider makes connections, best first. Only equal kinds can talk. */
enum weft_udapl_kind { WEFT_UDAPL_CMA, WEFT_UDAPL_SCM, WEFT_UDAPL_UCM, WEFT_UDAPL_OTHER };

/* What a rank publishes of one provider. */
struct weft_udapl_address {
    char name[28];                     /* the rail's */
    union weft_socket_address adapter; /* opaque: ucm keeps a LID where a port would be */
    struct in6_addr network;           /* the IP subnet for cma, and otherwise the GID prefix */
    uint16_t qualifier;                /* little-endian */
    uint8_t kind;
    uint8_t port; /* equal for providers that drive the same port of the same adapter */
};

struct weft_udapl_offer {
    int count;
    struct weft_udapl_address addresses[WEFT_MOST_PORTS];
};

struct weft_udapl_pair {
    int lower, higher; /* indexes into the offers of the lower and the higher rank */
};

/* Fills in at most one pair for each port, and returns how many. */
int weft_udapl_pair_up(const struct weft_udapl_offer *lower, const struct weft_udapl_offer *higher,
                       struct weft_udapl_pair pairs[WEFT_MOST_PORTS]);

#endif
