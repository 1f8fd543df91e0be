#include "transports/verbs/adapter.h"

#include "runtime/job.h"
#include "runtime/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>

void weft_set_nonblocking(int fd)
{
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

void weft_watch_events(struct weft_watch *watch, int fd, void (*ready)(struct weft_watch *watch))
{
    weft_set_nonblocking(fd);
    *watch = (struct weft_watch){fd, ready};
    weft_watch(watch, EPOLLIN);
}

static struct ibv_mr *register_memory(struct ibv_pd *domain, char *start, size_t bytes,
                                      unsigned access)
{
    return weft_verbs.ibv_reg_mr_iova2(domain, start, bytes, (uintptr_t)start, access);
}

bool weft_region_open(struct weft_region *region, struct ibv_pd *domain, size_t bytes,
                      unsigned access)
{
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return false;
    /* Or fork would copy every page at once, for a child that has no use for them. */
    madvise(start, bytes, MADV_DONTFORK);
    *region = (struct weft_region){.start = start, .bytes = bytes};
    while (!(region->registration =
                 register_memory(domain, start, bytes, access | IBV_ACCESS_LOCAL_WRITE))) {
        int error = errno;
        if (error == ENOMEM && weft_pin_evict())
            continue;
        weft_region_close(region);
        errno = error;
        return false;
    }
    return true;
}

void weft_region_close(struct weft_region *region)
{
    if (region->registration)
        weft_verbs.ibv_dereg_mr(region->registration);
    if (region->start)
        munmap(region->start, region->bytes);
    *region = (struct weft_region){0};
}

/* A chunk is announced by a later send on its queue pair, so its bytes may land in any order. */
static weft_status pin_pages(struct weft_pin_domain *pins, struct weft_pin *pin)
{
    struct weft_adapter *adapter = weft_container_of(pins, struct weft_adapter, pins);
    unsigned access = IBV_ACCESS_RELAXED_ORDERING |
                      (pin->writable ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : 0);
    struct ibv_mr *registration = register_memory(adapter->domain, pin->start, pin->bytes, access);
    if (!registration)
        return errno == ENOMEM ? WEFT_NO_MEMORY : WEFT_FAILED;
    pin->handle = registration;
    pin->local_key = registration->lkey;
    pin->remote_key = registration->rkey;
    return WEFT_OK;
}

static void unpin_pages(struct weft_pin_domain *pins, struct weft_pin *pin)
{
    (void)pins;
    weft_verbs.ibv_dereg_mr(pin->handle);
}

void weft_adapter_refill(struct weft_adapter *adapter)
{
    enum { BATCH = 32 };
    struct ibv_recv_wr requests[BATCH], *refused;
    struct ibv_sge pieces[BATCH];
    while (adapter->spent_count) {
        unsigned count = (unsigned)weft_min(adapter->spent_count, BATCH);
        for (unsigned i = 0; i < count; i++) {
            uint64_t buffer = adapter->spent[adapter->spent_count - 1 - i];
            pieces[i] = (struct ibv_sge){buffer, adapter->size.buffer_bytes, adapter->pool_key};
            requests[i] = (struct ibv_recv_wr){.wr_id = buffer,
                                               .next = i + 1 < count ? &requests[i + 1] : NULL,
                                               .sg_list = &pieces[i],
                                               .num_sge = 1};
        }
        if (ibv_post_srq_recv(adapter->receives, requests, &refused)) {
            adapter->spent_count -= (unsigned)(refused - requests);
            return;
        }
        adapter->spent_count -= count;
    }
}

static void take_notices(struct weft_watch *watch)
{
    struct weft_adapter *adapter = weft_container_of(watch, struct weft_adapter, channel_watch);
    struct ibv_cq *queue;
    void *unused;
    while (weft_verbs.ibv_get_cq_event(adapter->channel, &queue, &unused) == 0)
        weft_verbs.ibv_ack_cq_events(queue, 1);
    adapter->armed = false;
}

static weft_status open_pool(struct weft_adapter *adapter)
{
    unsigned receives = adapter->receives ? adapter->size.buffers : 0;
    unsigned sends = adapter->size.buffers / 2;
    if (!weft_region_open(&adapter->pool, adapter->domain,
                          (size_t)(receives + sends) * adapter->size.buffer_bytes, 0))
        return weft_pin_fail("pin buffers");
    adapter->pool_key = adapter->pool.registration->lkey;
    for (size_t i = 0; i < receives; i++)
        adapter->spent[adapter->spent_count++] =
            (uintptr_t)adapter->pool.start + i * adapter->size.buffer_bytes;
    for (size_t i = 0; i < sends; i++)
        adapter->free_buffers[adapter->free_count++] =
            adapter->pool.start + (receives + i) * adapter->size.buffer_bytes;
    weft_adapter_refill(adapter);
    return adapter->spent_count ? weft_fail(WEFT_FAILED, "cannot post receives") : WEFT_OK;
}

static weft_status open_queues(struct weft_adapter *adapter)
{
    struct ibv_device_attr limits;
    if ((errno = weft_verbs.ibv_query_device(adapter->context, &limits)))
        return weft_pin_fail("query it");
    if (!(adapter->domain = weft_verbs.ibv_alloc_pd(adapter->context)))
        return weft_pin_fail("allocate a protection domain");
    if (!(adapter->channel = weft_verbs.ibv_create_comp_channel(adapter->context)))
        return weft_pin_fail("create a completion channel");
    weft_watch_events(&adapter->channel_watch, adapter->channel->fd, take_notices);

    /* iWARP ends a connection that finds no receive, and a shared queue can promise none. */
    int buffers = (int)adapter->size.buffers;
    bool shares = adapter->context->device->transport_type != IBV_TRANSPORT_IWARP &&
                  limits.max_srq > 0 && limits.max_srq_wr >= buffers;
    size_t requests = 4 * (size_t)buffers;
    if (!shares)
        requests += 2 * (size_t)WEFT_PRIVATE_RECEIVES * (size_t)weft_job.size;
    /* Twice over, for the flushed requests of a stopped link, whose share is given back at once. */
    int entries = (int)weft_min(2 * requests + (size_t)buffers, (size_t)limits.max_cqe);
    adapter->spare_requests = (entries - buffers) / 2;
    adapter->completions =
        weft_verbs.ibv_create_cq(adapter->context, entries, NULL, adapter->channel, 0);
    if (!adapter->completions)
        return weft_pin_fail("create a completion queue");
    struct ibv_srq_init_attr shared = {.attr = {.max_wr = (uint32_t)buffers, .max_sge = 1}};
    if (shares && !(adapter->receives = weft_verbs.ibv_create_srq(adapter->domain, &shared)))
        return weft_pin_fail("create a receive queue");
    return open_pool(adapter);
}

weft_status weft_adapter_open(struct ibv_context *context, struct weft_pool_size size,
                              struct weft_adapter **opened)
{
    struct weft_adapter *adapter = weft_alloc(sizeof *adapter);
    *adapter = (struct weft_adapter){.context = context,
                                     .size = size,
                                     .inline_bytes = WEFT_MOST_INLINE,
                                     .pins = {.pin = pin_pages, .unpin = unpin_pages}};
    weft_list_init(&adapter->links);
    weft_status status = open_queues(adapter);
    if (status == WEFT_OK)
        *opened = adapter;
    else
        weft_adapter_close(adapter);
    return status;
}

void weft_adapter_close(struct weft_adapter *adapter)
{
    if (adapter->channel)
        weft_watch(&adapter->channel_watch, 0);
    weft_pin_domain_close(&adapter->pins);
    if (adapter->receives)
        weft_verbs.ibv_destroy_srq(adapter->receives);
    weft_region_close(&adapter->pool);
    if (adapter->completions)
        weft_verbs.ibv_destroy_cq(adapter->completions);
    if (adapter->channel)
        weft_verbs.ibv_destroy_comp_channel(adapter->channel);
    if (adapter->domain)
        weft_verbs.ibv_dealloc_pd(adapter->domain);
    free(adapter);
}
