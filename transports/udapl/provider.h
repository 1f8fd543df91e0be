/* One open provider: an adapter's port, and this rank's listener on it. */
#ifndef WEFT_UDAPL_PROVIDER_H
#define WEFT_UDAPL_PROVIDER_H

#include "transports/engine/pin_cache.h"
#include "transports/udapl/library.h"
#include "transports/udapl/pairing.h"

#include <stdatomic.h>

struct weft_udapl_provider {
    char name[DAT_NAME_MAX_LENGTH];
    struct weft_rail rail;
    struct weft_udapl_address address;
    size_t max_rdma;
    DAT_COUNT max_events;
    DAT_IA_HANDLE adapter;
    DAT_EVD_HANDLE faults;

    /* From weft_udapl_listen on. */
    DAT_PZ_HANDLE zone;
    DAT_CNO_HANDLE notifier;
    DAT_EVD_HANDLE requests, connections;
    struct weft_pin_domain pins;
    struct weft_watch doorbell;
    atomic_bool rung; /* by the provider's thread: an enabled queue has an event */
};

/* Opens and describes a provider, which may turn out not to be usable; or gives NULL and a reason.
 */
struct weft_udapl_provider *weft_udapl_open(DAT_PROVIDER_INFO *entry);

/* Takes a connection qualifier that no other process has. */
weft_status weft_udapl_listen(struct weft_udapl_provider *provider);

/* After `rung`, and before the queues are read: lets the next event ring again. */
void weft_udapl_rearm(struct weft_udapl_provider *provider);

/* Frees the provider, with its endpoints, queues and registrations. */
void weft_udapl_close(struct weft_udapl_provider *provider);

#endif
