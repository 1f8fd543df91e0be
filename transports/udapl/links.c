/* Frames are sends into posted receives; a chunk is an RDMA write, and then a send that says so. */
#include "transports/udapl/links.h"

#include "runtime/clock.h"
#include "runtime/message.h"
#include "transports/engine/pinned_chunk.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    SLOTS = 32, /* each way */
    SLOT_BYTES = 4096 + 128,
    EAGER_LIMIT = 16384,
    REQUESTS = 2 * SLOTS, /* each send may follow a write */
    LINKS_A_QUEUE = 16,
    UNANSWERED_SECONDS = 10 /* a request that takes this long to fail was not refused */
};

enum kind { FRAME, LANDED, ROOM };

/* Starts every send. One that finds no receive stalls for 655 ms under cma and is fatal on iWARP,
 * so each end tells the other of the receives that it has posted. */
struct prefix {
    uint8_t kind, room, unused[2];
    uint32_t ticket; /* of LANDED */
};

/* What a completion's cookie points to. */
struct slot {
    struct weft_udapl_link *link;
    struct prefix *memory;
    bool receives;
    struct weft_chunk *pushed;
};

struct weft_udapl_buffers {
    char *memory;
    DAT_LMR_CONTEXT key;
    unsigned sends_posted, sends_done;
    unsigned room_there;  /* receives that the other end has free */
    unsigned room_untold; /* receives posted here since the last send */
    struct slot receives[SLOTS], sends[SLOTS];
};

/* An overrun queue is lost and not every adapter can resize one, so each serves a few links. */
struct weft_udapl_queue {
    struct weft_udapl_queue *next;
    struct weft_udapl_provider *provider;
    DAT_EVD_HANDLE events;
    int links;
};

static const size_t buffer_bytes = (size_t)2 * SLOTS * SLOT_BYTES;
static struct weft_list links = {&links, &links};
static struct weft_udapl_queue *queues;
static bool links_need_care;

static struct weft_udapl_link *link_of(struct weft_link *link)
{
    return weft_container_of(link, struct weft_udapl_link, link);
}

static struct weft_udapl_link *link_at(struct weft_list *place)
{
    return weft_container_of(place, struct weft_udapl_link, place);
}

void weft_udapl_link_fail(struct weft_udapl_link *link)
{
    if (link->failure || link->stopped)
        return;
    link->failure = weft_format("%s", weft_reason());
    link->established = false;
    links_need_care = true;
}

static DAT_LMR_TRIPLET segment_of(const struct slot *slot, size_t bytes)
{
    return (DAT_LMR_TRIPLET){(uintptr_t)slot->memory, (DAT_SEG_LENGTH)bytes,
                             slot->link->buffers->key};
}

static void post_receive(struct slot *slot)
{
    DAT_LMR_TRIPLET segment = segment_of(slot, SLOT_BYTES);
    if (WEFT_DAT_TRY(dat_ep_post_recv, slot->link->endpoint, 1, &segment,
                     (DAT_DTO_COOKIE){.as_ptr = slot}, DAT_COMPLETION_DEFAULT_FLAG) != WEFT_OK)
        weft_udapl_link_fail(slot->link);
}

/* The other end's last receive is kept for telling it of room, or both ends could run out. */
static struct slot *free_send(struct weft_udapl_link *link, bool tells_of_room)
{
    struct weft_udapl_buffers *buffers = link->buffers;
    if (!link->established || buffers->room_there < (tells_of_room ? 1U : 2U) ||
        buffers->sends_posted - buffers->sends_done == SLOTS)
        return NULL;
    return &buffers->sends[buffers->sends_posted % SLOTS];
}

static void post_send(struct slot *slot, struct prefix prefix, size_t frame_bytes)
{
    struct weft_udapl_buffers *buffers = slot->link->buffers;
    prefix.room = (uint8_t)buffers->room_untold;
    *slot->memory = prefix;
    buffers->room_untold = 0;
    buffers->room_there--;
    buffers->sends_posted++;
    DAT_LMR_TRIPLET segment = segment_of(slot, sizeof prefix + frame_bytes);
    if (WEFT_DAT_TRY(dat_ep_post_send, slot->link->endpoint, 1, &segment,
                     (DAT_DTO_COOKIE){.as_ptr = slot}, DAT_COMPLETION_DEFAULT_FLAG) != WEFT_OK)
        weft_udapl_link_fail(slot->link);
}

static void tell_of_room(struct weft_udapl_link *link)
{
    struct slot *slot = link->buffers->room_untold >= SLOTS / 2 ? free_send(link, true) : NULL;
    if (slot)
        post_send(slot, (struct prefix){.kind = ROOM}, 0);
}

static void *reserve(struct weft_link *link, size_t bytes)
{
    (void)bytes;
    struct slot *slot = free_send(link_of(link), false);
    return slot ? slot->memory + 1 : NULL;
}

static void commit(struct weft_link *link, void *frame, size_t bytes)
{
    (void)frame;
    struct weft_udapl_buffers *buffers = link_of(link)->buffers;
    post_send(&buffers->sends[buffers->sends_posted % SLOTS], (struct prefix){.kind = FRAME},
              bytes);
}

static weft_status expect(struct weft_link *base, struct weft_chunk *chunk)
{
    struct weft_udapl_link *link = link_of(base);
    return link->stopped ? WEFT_AGAIN
                         : weft_chunk_expect(link->call, &link->queue->provider->pins, chunk);
}

static weft_status push(struct weft_link *base, struct weft_chunk *chunk)
{
    struct weft_udapl_link *link = link_of(base);
    struct slot *slot = free_send(link, false);
    struct weft_target target;
    DAT_LMR_TRIPLET from = {(uintptr_t)chunk->memory, (DAT_SEG_LENGTH)chunk->bytes, 0};
    weft_status status = slot ? weft_chunk_push(link->call, &link->queue->provider->pins, chunk,
                                                &from.lmr_context, &target)
                              : WEFT_AGAIN;
    if (status != WEFT_OK)
        return status;
    DAT_RMR_TRIPLET to = {le64toh(target.address), from.segment_length, le32toh(target.key)};
    /* The send's completion stands for both. */
    if (WEFT_DAT_TRY(dat_ep_post_rdma_write, link->endpoint, 1, &from,
                     (DAT_DTO_COOKIE){.as_ptr = slot}, &to,
                     DAT_COMPLETION_SUPPRESS_FLAG) != WEFT_OK) {
        weft_udapl_link_fail(link);
        return WEFT_OK;
    }
    slot->pushed = chunk;
    post_send(slot, (struct prefix){.kind = LANDED, .ticket = target.ticket}, 0);
    return WEFT_OK;
}

/* The endpoint stays until the end: its provider reads it for completions that are still queued.
 * Either kind of disconnect stops it at once; the abrupt kind also races the provider's thread. */
static void stop(struct weft_link *base)
{
    struct weft_udapl_link *link = link_of(base);
    if (link->stopped)
        return;
    link->stopped = true;
    link->established = false;
    links_need_care = true;
    weft_dat.dat_ep_disconnect(link->endpoint, DAT_CLOSE_GRACEFUL_FLAG);
}

static const struct weft_link_ops link_ops = {.reserve = reserve,
                                              .commit = commit,
                                              .expect = expect,
                                              .push = push,
                                              .withdraw = weft_chunk_withdraw,
                                              .stop = stop};

static void bring_up(struct weft_udapl_link *link)
{
    link->up = true;
    weft_call_up(link->call, &link->link);
}

static void received(struct slot *slot, size_t bytes)
{
    struct weft_udapl_link *link = slot->link;
    struct prefix prefix = *slot->memory;
    link->buffers->room_there += prefix.room;
    if (weft_unlikely(!link->up))
        bring_up(link);
    if (prefix.kind == FRAME && bytes > sizeof prefix)
        weft_frame_arrived(&link->link, slot->memory + 1, bytes - sizeof prefix);
    else if (prefix.kind == LANDED)
        weft_chunk_landed(link->call, prefix.ticket);
    if (link->stopped || link->failure)
        return;
    post_receive(slot);
    link->buffers->room_untold++;
}

static void sent(struct slot *slot)
{
    struct weft_chunk *chunk = slot->pushed;
    slot->pushed = NULL;
    slot->link->buffers->sends_done++;
    if (chunk)
        weft_chunk_finish(chunk, WEFT_OK);
}

static const char *describe_fault(DAT_DTO_COMPLETION_STATUS status)
{
    switch (status) {
    case DAT_DTO_ERR_FLUSHED:
        return "the connection was closed";
    case DAT_DTO_ERR_TRANSPORT:
    case DAT_DTO_ERR_RECEIVER_NOT_READY:
        return "the other end stopped answering";
    case DAT_DTO_ERR_LOCAL_PROTECTION:
    case DAT_DTO_ERR_REMOTE_ACCESS:
        return "an adapter refused access to memory";
    default:
        return "a transfer failed";
    }
}

static void completed(const DAT_DTO_COMPLETION_EVENT_DATA *completion)
{
    struct slot *slot = completion->user_cookie.as_ptr;
    struct weft_udapl_link *link = slot->link;
    if (link->stopped)
        return;
    if (weft_unlikely(completion->status != DAT_DTO_SUCCESS)) {
        weft_fail(WEFT_FAILED, "%s (uDAPL provider %s, completion status %d)",
                  describe_fault(completion->status), link->queue->provider->name,
                  completion->status);
        weft_udapl_link_fail(link);
        return;
    }
    if (slot->receives)
        received(slot, completion->transfered_length);
    else
        sent(slot);
    tell_of_room(link);
}

static bool drain_queues(void)
{
    bool any = false;
    DAT_EVENT event;
    for (struct weft_udapl_queue *queue = queues; queue; queue = queue->next)
        /* No more than the queue holds, so that a steady stream cannot keep the rank here. */
        for (int left = queue->links * (SLOTS + REQUESTS);
             left > 0 && weft_dat.dat_evd_dequeue(queue->events, &event) == DAT_SUCCESS; left--) {
            completed(&event.event_data.dto_completion_event_data);
            any = true;
        }
    return any;
}

static void free_link(struct weft_udapl_link *link)
{
    if (link->buffers)
        munmap(link->buffers->memory, buffer_bytes);
    weft_list_remove(&link->place);
    free(link->buffers);
    free(link->failure);
    free(link);
}

static void end_try(struct weft_call *call, const char *cause, enum weft_setback setback)
{
    weft_fail(WEFT_FAILED,
              "the uDAPL provider %s cannot connect: %s.\n"
              "Check the fabric with dtest, or name other providers in WEFT_DAT_PROVIDERS.",
              weft_udapl_provider_of(call)->name, cause);
    weft_call_failed(call, setback);
}

static void care_for(struct weft_udapl_link *link)
{
    if (link->failure && !link->stopped) {
        stop(&link->link);
        bool is_late = weft_now_ns() - link->made_ns > UNANSWERED_SECONDS * 1000000000ULL;
        weft_fail(WEFT_FAILED, "%s", link->failure);
        if (link->up)
            weft_link_down(&link->link);
        else if (link->call->attempt == link)
            end_try(link->call, link->failure,
                    is_late          ? WEFT_UNANSWERED
                    : link->rejected ? WEFT_CROSSED
                                     : WEFT_REFUSED);
    }
    if (link->stopped && link->up)
        weft_chunks_fail(link->call);
    if (link->stopped && !link->live && !link->buffers) {
        weft_dat.dat_ep_free(link->endpoint);
        link->queue->links--;
        free_link(link);
    }
}

bool weft_udapl_links_progress(void)
{
    bool any = drain_queues();
    if (weft_likely(!links_need_care))
        return any;
    /* A rank that closes its links has said goodbye first, perhaps on another of them. */
    drain_queues();
    links_need_care = false;
    for (struct weft_list *each = links.next, *next; each != &links; each = next) {
        next = each->next;
        care_for(link_at(each));
    }
    return true;
}

void weft_udapl_links_arm(bool sleeping)
{
    for (struct weft_udapl_queue *queue = queues; queue; queue = queue->next)
        (sleeping ? weft_dat.dat_evd_enable : weft_dat.dat_evd_disable)(queue->events);
}

bool weft_udapl_links_idle(void)
{
    for (struct weft_list *each = links.next; each != &links; each = each->next) {
        const struct weft_udapl_link *link = link_at(each);
        if (link->established && link->buffers->sends_posted != link->buffers->sends_done)
            return false;
    }
    return true;
}

static struct weft_udapl_queue *find_queue(struct weft_udapl_provider *provider)
{
    int capacity = (int)weft_min(LINKS_A_QUEUE, (size_t)provider->max_events / (SLOTS + REQUESTS));
    for (struct weft_udapl_queue *queue = queues; queue; queue = queue->next)
        if (queue->provider == provider && queue->links < capacity)
            return queue;
    struct weft_udapl_queue queue = {.next = queues, .provider = provider};
    if (WEFT_DAT_TRY(dat_evd_create, provider->adapter, capacity * (SLOTS + REQUESTS),
                     provider->notifier, DAT_EVD_DTO_FLAG, &queue.events) != WEFT_OK)
        return NULL;
    return queues = weft_copy(&queue, sizeof queue);
}

struct weft_udapl_link *weft_udapl_link_create(struct weft_call *call)
{
    struct weft_udapl_provider *provider = weft_udapl_provider_of(call);
    size_t max_chunk = weft_min(WEFT_PIN_CHUNK_BYTES, provider->max_rdma);
    const DAT_EP_ATTR limits = {.service_type = DAT_SERVICE_TYPE_RC,
                                .max_message_size = SLOT_BYTES,
                                .max_rdma_size = (DAT_SEG_LENGTH)max_chunk,
                                .max_recv_dtos = SLOTS,
                                .max_request_dtos = REQUESTS,
                                .max_recv_iov = 1,
                                .max_request_iov = 1,
                                .max_rdma_write_iov = 1,
                                /* iWARP may read while it connects. */
                                .max_rdma_read_in = 1,
                                .max_rdma_read_out = 1,
                                .max_rdma_read_iov = 1};
    struct weft_udapl_link link = {.link = {.ops = &link_ops,
                                            .max_frame = SLOT_BYTES - sizeof(struct prefix),
                                            .max_chunk = max_chunk,
                                            .eager_limit = EAGER_LIMIT},
                                   .call = call,
                                   .queue = find_queue(provider),
                                   .made_ns = weft_now_ns()};
    if (!link.queue || WEFT_DAT_TRY(dat_ep_create, provider->adapter, provider->zone,
                                    link.queue->events, link.queue->events, provider->connections,
                                    &limits, &link.endpoint) != WEFT_OK) {
        end_try(call, weft_reason(), WEFT_REFUSED);
        return NULL;
    }
    link.queue->links++;
    struct weft_udapl_link *made = call->attempt = weft_copy(&link, sizeof link);
    weft_list_append(&links, &made->place);
    return made;
}

struct weft_udapl_link *weft_udapl_link_of(DAT_EP_HANDLE endpoint)
{
    for (struct weft_list *each = links.previous; each != &links; each = each->previous)
        if (link_at(each)->endpoint == endpoint)
            return link_at(each);
    return NULL;
}

static _Noreturn void die_for_pinning(const struct weft_udapl_link *link)
{
    char *what = weft_format("pin %zu KiB more on %s, to talk to rank %d", buffer_bytes / 1024,
                             link->call->rail->name, link->call->contact->rank);
    errno = ENOMEM;
    weft_pin_fail(what);
    weft_die(EXIT_FAILURE, "%s", weft_reason());
}

void weft_udapl_link_receive(struct weft_udapl_link *link)
{
    struct weft_udapl_buffers *buffers = link->buffers = weft_alloc_zeroed(1, sizeof *buffers);
    buffers->memory =
        mmap(NULL, buffer_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffers->memory == MAP_FAILED)
        weft_die(EXIT_FAILURE, "no memory for a link to rank %d: %m", link->call->contact->rank);
    madvise(buffers->memory, buffer_bytes, MADV_DONTFORK);
    DAT_LMR_HANDLE region;
    while (WEFT_DAT_TRY(dat_lmr_create, link->queue->provider->adapter, DAT_MEM_TYPE_VIRTUAL,
                        (DAT_REGION_DESCRIPTION){.for_va = buffers->memory}, buffer_bytes,
                        link->queue->provider->zone,
                        DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
                        DAT_VA_TYPE_VA, &region, &buffers->key, NULL, NULL, NULL) != WEFT_OK)
        if (!weft_pin_evict())
            die_for_pinning(link);
    for (size_t i = 0; i < SLOTS; i++) {
        char *memory = buffers->memory + i * SLOT_BYTES;
        buffers->sends[i] = (struct slot){link, (void *)(memory + buffer_bytes / 2), false, NULL};
        buffers->receives[i] = (struct slot){link, (void *)memory, true, NULL};
        post_receive(&buffers->receives[i]);
    }
}

void weft_udapl_link_established(struct weft_udapl_link *link)
{
    if (link->call->dialing)
        weft_udapl_link_receive(link);
    if (link->failure)
        return;
    link->established = true;
    if (link->call->dialing)
        link->buffers->room_there = link->buffers->room_untold = SLOTS;
    tell_of_room(link);
    if (link->call->dialing)
        bring_up(link);
}

bool weft_udapl_links_end(void)
{
    bool any_live = false;
    for (struct weft_list *each = links.next; each != &links; each = each->next) {
        struct weft_udapl_link *link = link_at(each);
        if (link->established || link->failure)
            stop(&link->link);
        any_live |= link->live;
    }
    return !any_live;
}

void weft_udapl_links_free(void)
{
    for (struct weft_list *each = links.next, *next; each != &links; each = next) {
        next = each->next;
        free_link(link_at(each));
    }
    while (queues) {
        struct weft_udapl_queue *next = queues->next;
        free(queues);
        queues = next;
    }
}
