/* What all links of one adapter share: a protection domain, one completion queue, one receive
 * queue and a fixed set of pinned buffers. */
#ifndef WEFT_VERBS_ADAPTER_H
#define WEFT_VERBS_ADAPTER_H

#include "transports/engine/pin_cache.h"
#include "transports/verbs/library.h"

enum {
    WEFT_MOST_INLINE = 216,
    WEFT_MOST_BUFFERS = 256,
    WEFT_MOST_RINGS = 16,
    WEFT_PRIVATE_RECEIVES = 16,
    WEFT_LINK_BUCKETS = 256
};

/* Pinned memory of Weft's own. */
struct weft_region {
    char *start;
    size_t bytes;
    struct ibv_mr *registration;
};

/* How much an adapter pins for messages. */
struct weft_pool_size {
    unsigned buffers; /* to receive into; half as many again serve sends */
    unsigned buffer_bytes;
};

struct weft_adapter {
    struct ibv_cq *completions;
    int spare_requests; /* how many more the completion queue has room for */
    unsigned free_count, spent_count, ring_count, busy_rounds;
    uint32_t pool_key;
    bool unsettled; /* some link has work left for the next progress */
    bool armed;
    struct weft_rc_link *rings[WEFT_MOST_RINGS];
    _Alignas(8) char scratch[WEFT_MOST_INLINE]; /* where inline messages are written */
    char *free_buffers[WEFT_MOST_BUFFERS / 2];
    uint64_t spent[WEFT_MOST_BUFFERS]; /* receive buffers that wait to be posted again */
    struct weft_rc_link *by_queue_pair[WEFT_LINK_BUCKETS];

    struct ibv_context *context;
    struct ibv_pd *domain;
    struct ibv_srq *receives; /* NULL where each link needs receives of its own */
    struct ibv_comp_channel *channel;
    struct weft_watch channel_watch, fault_watch;
    struct weft_pin_domain pins;
    struct weft_pool_size size;
    struct weft_region pool;
    unsigned inline_bytes; /* the most that may yet be granted */
    struct weft_list links;
    struct weft_fabric *fabric;
};

/* Fails with WEFT_NO_MEMORY if a smaller size might do. On failure holds nothing. */
weft_status weft_adapter_open(struct ibv_context *context, struct weft_pool_size size,
                              struct weft_adapter **opened);
void weft_adapter_close(struct weft_adapter *adapter);

/* Posts the spent receive buffers again. */
void weft_adapter_refill(struct weft_adapter *adapter);

/* Leaves the cause in errno when it fails. */
bool weft_region_open(struct weft_region *region, struct ibv_pd *domain, size_t bytes,
                      unsigned access);
void weft_region_close(struct weft_region *region);

/* The libraries' event descriptors block unless told otherwise. */
void weft_set_nonblocking(int fd);
void weft_watch_events(struct weft_watch *watch, int fd, void (*ready)(struct weft_watch *watch));

#endif
