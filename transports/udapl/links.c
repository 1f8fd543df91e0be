/* Frames are sends into posted receives; a chunk is an RDMA write, and then a send that says so. */
#include "transports/udapl/links.h"

#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/message.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    SLOTS = 32, /* each way */
    SLOT_BYTES = 4096 + 128,
    EAGER_LIMIT = 16384,
    REQUESTS = 2 * SLOTS, /* each send may follow a write */
    LINKS_A_QUEUE = 16
};

enum kind { FRAME, LANDED, ROOM };

/* Starts every send. One that finds no receive stalls for 655 ms under cma and is fatal on iWARP,
 * so each end tells the other of the receives that it has posted. */
struct prefix {
    uint8_t kind, room, unused[2];
    uint32_t chunk; /* of LANDED: opaque to the sender */
};

struct key {
    uint64_t address;
    uint32_t remote_key, chunk;
};

struct chunk_state {
    struct weft_list place;
    struct weft_pin *pin;
    uint32_t id; /* 0 for a push */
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
    uint32_t last_chunk;
    struct weft_list chunks;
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

static struct chunk_state *state_of(struct weft_chunk *chunk)
{
    return (struct chunk_state *)chunk->path_state;
}

static struct weft_chunk *chunk_at(struct weft_list *place)
{
    return weft_container_of(place, struct weft_chunk, path_state);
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

static weft_status hold(struct weft_udapl_link *link, struct weft_chunk *chunk, uint32_t id)
{
    struct chunk_state *state = state_of(chunk);
    weft_status status = weft_pin_acquire(&link->provider->pins, chunk, id != 0, &state->pin);
    if (status == WEFT_OK) {
        state->id = id;
        weft_list_append(&link->buffers->chunks, &state->place);
    } else if (weft_list_is_empty(&link->buffers->chunks)) {
        weft_warn_of_pin_limit();
    }
    return status;
}

static void withdraw(struct weft_link *link, struct weft_chunk *chunk)
{
    (void)link;
    weft_list_remove(&state_of(chunk)->place);
    weft_pin_release(state_of(chunk)->pin);
}

static void finish(struct weft_chunk *chunk, weft_status status)
{
    withdraw(NULL, chunk);
    chunk->done(chunk, status);
}

static weft_status expect(struct weft_link *base, struct weft_chunk *chunk)
{
    struct weft_udapl_link *link = link_of(base);
    if (link->stopped)
        return WEFT_AGAIN;
    uint32_t id = (link->buffers->last_chunk += 2) | 1;
    weft_status status = hold(link, chunk, id);
    if (status != WEFT_OK)
        return status;
    struct key key = {htole64((uintptr_t)chunk->memory), htole32(state_of(chunk)->pin->remote_key),
                      id};
    memcpy(chunk->key.bytes, &key, sizeof key);
    return WEFT_OK;
}

static weft_status push(struct weft_link *base, struct weft_chunk *chunk)
{
    struct weft_udapl_link *link = link_of(base);
    struct slot *slot = free_send(link, false);
    weft_status status = slot ? hold(link, chunk, 0) : WEFT_AGAIN;
    if (status != WEFT_OK)
        return status;
    struct key key;
    memcpy(&key, chunk->key.bytes, sizeof key);
    DAT_SEG_LENGTH bytes = (DAT_SEG_LENGTH)chunk->bytes;
    DAT_LMR_TRIPLET from = {(uintptr_t)chunk->memory, bytes, state_of(chunk)->pin->local_key};
    DAT_RMR_TRIPLET to = {le64toh(key.address), bytes, le32toh(key.remote_key)};
    /* The send's completion stands for both. */
    if (WEFT_DAT_TRY(dat_ep_post_rdma_write, link->endpoint, 1, &from,
                     (DAT_DTO_COOKIE){.as_ptr = slot}, &to,
                     DAT_COMPLETION_SUPPRESS_FLAG) != WEFT_OK) {
        weft_udapl_link_fail(link);
        return WEFT_OK;
    }
    slot->pushed = chunk;
    post_send(slot, (struct prefix){.kind = LANDED, .chunk = key.chunk}, 0);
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
                                              .withdraw = withdraw,
                                              .stop = stop};

static void bring_up(struct weft_udapl_link *link)
{
    link->up = true;
    weft_link_up(&link->link, link->rank);
}

static void finish_expected(struct weft_udapl_link *link, uint32_t id)
{
    struct weft_list *chunks = &link->buffers->chunks;
    for (struct weft_list *each = chunks->next; each != chunks; each = each->next)
        if (state_of(chunk_at(each))->id == id) {
            finish(chunk_at(each), WEFT_OK);
            return;
        }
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
        finish_expected(link, prefix.chunk);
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
        finish(chunk, WEFT_OK);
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
                  describe_fault(completion->status), link->provider->name, completion->status);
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

static void care_for(struct weft_udapl_link *link)
{
    if (link->failure && !link->stopped) {
        stop(&link->link);
        weft_fail(WEFT_FAILED, "%s", link->failure);
        link->lost(link);
    }
    if (!link->stopped)
        return;
    if (link->buffers) {
        while (!weft_list_is_empty(&link->buffers->chunks))
            finish(chunk_at(link->buffers->chunks.next), WEFT_FAILED);
    } else {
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

static weft_status find_queue(struct weft_udapl_provider *provider, struct weft_udapl_queue **found)
{
    int capacity = (int)weft_min(LINKS_A_QUEUE, (size_t)provider->max_events / (SLOTS + REQUESTS));
    for (*found = queues; *found; *found = (*found)->next)
        if ((*found)->provider == provider && (*found)->links < capacity)
            return WEFT_OK;
    DAT_EVD_HANDLE events;
    if (WEFT_DAT_TRY(dat_evd_create, provider->adapter, capacity * (SLOTS + REQUESTS),
                     provider->notifier, DAT_EVD_DTO_FLAG, &events) != WEFT_OK)
        return WEFT_FAILED;
    *found = weft_alloc(sizeof **found);
    **found = (struct weft_udapl_queue){.next = queues, .provider = provider, .events = events};
    queues = *found;
    return WEFT_OK;
}

weft_status weft_udapl_link_create(struct weft_udapl_provider *provider, int rank,
                                   struct weft_udapl_link **link)
{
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
    struct weft_udapl_queue *queue;
    DAT_EP_HANDLE endpoint;
    if (find_queue(provider, &queue) != WEFT_OK ||
        WEFT_DAT_TRY(dat_ep_create, provider->adapter, provider->zone, queue->events, queue->events,
                     provider->connections, &limits, &endpoint) != WEFT_OK)
        return WEFT_FAILED;
    queue->links++;
    *link = weft_alloc(sizeof **link);
    **link = (struct weft_udapl_link){.link = {.ops = &link_ops,
                                               .max_frame = SLOT_BYTES - sizeof(struct prefix),
                                               .max_chunk = max_chunk,
                                               .eager_limit = EAGER_LIMIT,
                                               .rail = &provider->rail},
                                      .provider = provider,
                                      .queue = queue,
                                      .endpoint = endpoint,
                                      .rank = rank};
    weft_list_append(&links, &(*link)->place);
    return WEFT_OK;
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
                             link->provider->rail.name, link->rank);
    errno = ENOMEM;
    weft_pin_fail(what);
    weft_die(EXIT_FAILURE, "%s", weft_reason());
}

void weft_udapl_link_receive(struct weft_udapl_link *link)
{
    struct weft_udapl_buffers *buffers = link->buffers = weft_alloc_zeroed(1, sizeof *buffers);
    weft_list_init(&buffers->chunks);
    buffers->memory =
        mmap(NULL, buffer_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffers->memory == MAP_FAILED)
        weft_die(EXIT_FAILURE, "no memory for a link to rank %d: %m", link->rank);
    madvise(buffers->memory, buffer_bytes, MADV_DONTFORK);
    DAT_LMR_HANDLE region;
    while (WEFT_DAT_TRY(dat_lmr_create, link->provider->adapter, DAT_MEM_TYPE_VIRTUAL,
                        (DAT_REGION_DESCRIPTION){.for_va = buffers->memory}, buffer_bytes,
                        link->provider->zone,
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

void weft_udapl_link_established(struct weft_udapl_link *link, bool speaks_first)
{
    if (link->failure || link->stopped)
        return;
    link->established = true;
    if (speaks_first)
        link->buffers->room_there = link->buffers->room_untold = SLOTS;
    tell_of_room(link);
    if (speaks_first)
        bring_up(link);
}

/* All at once: closing a provider waits for each endpoint in turn. */
void weft_udapl_links_disconnect(void)
{
    for (struct weft_list *each = links.next; each != &links; each = each->next)
        if (link_at(each)->established)
            weft_dat.dat_ep_disconnect(link_at(each)->endpoint, DAT_CLOSE_GRACEFUL_FLAG);
}

bool weft_udapl_links_have_ended(void)
{
    for (struct weft_list *each = links.next; each != &links; each = each->next)
        if (link_at(each)->up && !link_at(each)->ended)
            return false;
    return true;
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
