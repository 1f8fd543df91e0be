/* Regions, queues and queue pairs. Queues have exactly the size asked for, and like regions they
 * count against the locked-memory limit. */
#include "test/doubles/verbs/model.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { PAGE = 4096, COMPLETION_BYTES = 64, REQUEST_BYTES = 256, RECEIVE_BYTES = 32 };

void (*verbs_double_observer)(bool posting);

struct route {
    struct ibv_ah verbs;
    struct ibv_ah_attr attributes;
};

static size_t pinned_pages;

static size_t pages_of(uintptr_t start, size_t bytes)
{
    return (start % PAGE + bytes + PAGE - 1) / PAGE;
}

/* A zeroed object that pins that many pages, or NULL. */
static void *make(struct ibv_context *context, size_t bytes, size_t pages)
{
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (context_of(context)->device->ports->limited && pages &&
        pinned_pages + pages > limit.rlim_cur / PAGE) {
        errno = ENOMEM;
        return NULL;
    }
    pinned_pages += pages;
    context_of(context)->objects++;
    return calloc(1, bytes);
}

static int destroy(struct ibv_context *context, void *object, size_t pages)
{
    pinned_pages -= pages;
    context_of(context)->objects--;
    free(object);
    return 0;
}

static void *refuse(int error)
{
    errno = error;
    return NULL;
}

/* Memory */

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    LOCKED;
    struct ibv_pd *domain = make(context, sizeof *domain, 0);
    domain->context = context;
    return domain;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    LOCKED;
    return destroy(pd->context, pd, 0);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access)
{
    static uint32_t keys;
    RULE(iova == (uintptr_t)addr && length, "a region is named by its addresses");
    if ((access & IBV_ACCESS_REMOTE_WRITE) && !(access & IBV_ACCESS_LOCAL_WRITE))
        return refuse(EINVAL);
    size_t pages = pages_of(iova, length);
    if (madvise((char *)addr - iova % PAGE, pages * PAGE,
                access & IBV_ACCESS_LOCAL_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ))
        return refuse(EFAULT);
    LOCKED;
    struct region *region = make(pd->context, sizeof *region, pages);
    if (!region)
        return NULL;
    keys += 2;
    *region = (struct region){.verbs = {pd->context, pd, addr, length, 0, keys, keys + 1},
                              .access = access,
                              .next = model.regions};
    model.regions = region;
    context_of(pd->context)->counts.registrations++;
    return &region->verbs;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    LOCKED;
    struct region **entry = &model.regions;
    while (&(*entry)->verbs != mr)
        entry = &(*entry)->next;
    *entry = (*entry)->next;
    return destroy(mr->context, mr, pages_of((uintptr_t)mr->addr, mr->length));
}

char *memory_at(struct ibv_pd *domain, uint32_t key, uint64_t address, size_t bytes,
                unsigned access, bool *relaxed)
{
    const struct region *region = model.regions;
    while (region &&
           key != (access & IBV_ACCESS_REMOTE_WRITE ? region->verbs.rkey : region->verbs.lkey))
        region = region->next;
    RULE(region && region->verbs.pd == domain, "a key is of a live region of the same domain");
    RULE((region->access & access) == access, "a region has the rights that its use needs");
    uint64_t offset = address - (uintptr_t)region->verbs.addr;
    RULE(offset <= region->verbs.length && bytes <= region->verbs.length - offset,
         "a transfer stays inside its region");
    if (relaxed)
        *relaxed = region->access & IBV_ACCESS_RELAXED_ORDERING;
    return (char *)region->verbs.addr + offset;
}

/* Completions */

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    LOCKED;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return NULL;
    struct channel *channel = make(context, sizeof *channel, 0);
    *channel = (struct channel){.verbs = {.context = context, .fd = ends[0]}, .pipe = ends[1]};
    return &channel->verbs;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    LOCKED;
    close(channel->fd);
    close(((struct channel *)channel)->pipe);
    return destroy(channel->context, channel, 0);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    LOCKED;
    if (context_of(context)->device->ports->no_queues)
        return refuse(EIO);
    if (cqe < 1 || cqe > 16383 || comp_vector)
        return refuse(EINVAL);
    struct completions *queue =
        make(context, sizeof *queue, pages_of(0, (size_t)cqe * COMPLETION_BYTES));
    if (!queue)
        return NULL;
    queue->verbs = (struct ibv_cq){
        .context = context, .channel = channel, .cq_context = cq_context, .cqe = cqe};
    queue->entries = calloc((size_t)cqe, sizeof *queue->entries);
    return &queue->verbs;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    LOCKED;
    struct completions *queue = (struct completions *)cq;
    RULE(!queue->unacknowledged, "a completion queue's events are acknowledged before its end");
    for (unsigned i = 0; i < model.queue_pair_count; i++)
        RULE(!model.queue_pairs[i] || model.queue_pairs[i]->verbs.send_cq != cq,
             "a completion queue outlives its queue pairs");
    free(queue->entries);
    return destroy(cq->context, queue, pages_of(0, (size_t)cq->cqe * COMPLETION_BYTES));
}

void complete(struct ibv_cq *queue, struct completion completion)
{
    struct completions *own = (struct completions *)queue;
    RULE(own->count < (unsigned)queue->cqe, "a completion queue never overruns");
    if (completion.verbs.status != IBV_WC_SUCCESS) {
        completion.verbs.opcode = random_below(2) ? IBV_WC_RECV : IBV_WC_SEND;
        completion.verbs.byte_len = random_below(256);
    }
    own->entries[(own->first + own->count++) % (unsigned)queue->cqe] = completion;
    if (own->armed)
        RULE(write(((struct channel *)queue->channel)->pipe, &queue, sizeof(struct ibv_cq *)) > 0,
             "completion events are read");
    own->armed = false;
}

static int take_completions(struct completions *queue, int most, struct ibv_wc *taken)
{
    LOCKED;
    wire_step();
    int count = 0;
    for (; count < most && queue->count; count++, queue->count--) {
        const struct completion *entry = &queue->entries[queue->first];
        queue->first = (queue->first + 1) % (unsigned)queue->verbs.cqe;
        taken[count] = entry->verbs;
        if (entry->sender)
            entry->sender->freed = entry->frees;
    }
    return count;
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *taken)
{
    int count = take_completions((struct completions *)cq, most, taken);
    if (verbs_double_observer && count && taken[count - 1].opcode == IBV_WC_RECV)
        verbs_double_observer(false);
    return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    LOCKED;
    RULE(cq->channel && !solicited_only, "only a queue with a channel is armed");
    ((struct completions *)cq)->armed = true;
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    if (read(channel->fd, (void *)cq, sizeof(struct ibv_cq *)) < 0)
        return -1;
    LOCKED;
    ((struct completions *)*cq)->unacknowledged++;
    *cq_context = (*cq)->cq_context;
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned nevents)
{
    LOCKED;
    ((struct completions *)cq)->unacknowledged -= nevents;
}

/* Receives */

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    LOCKED;
    unsigned capacity = srq_init_attr->attr.max_wr;
    struct receives *queue =
        make(pd->context, sizeof *queue, pages_of(0, (size_t)capacity * RECEIVE_BYTES));
    if (!queue)
        return NULL;
    *queue = (struct receives){.verbs = {.context = pd->context, .pd = pd},
                               .entries = calloc(capacity, sizeof *queue->entries),
                               .capacity = capacity};
    return &queue->verbs;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    LOCKED;
    struct receives *queue = (struct receives *)srq;
    free(queue->entries);
    return destroy(srq->context, queue, pages_of(0, (size_t)queue->capacity * RECEIVE_BYTES));
}

static int add_receives(struct receives *queue, struct ibv_recv_wr *each, struct ibv_recv_wr **bad)
{
    for (; each; each = each->next) {
        *bad = each;
        RULE(each->num_sge == 1 && queue->count < queue->capacity, "a receive fits its queue");
        queue->entries[(queue->first + queue->count++) % queue->capacity] =
            (struct receive){each->wr_id, each->sg_list[0]};
    }
    return 0;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *first, struct ibv_recv_wr **bad)
{
    LOCKED;
    return add_receives((struct receives *)srq, first, bad);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *first, struct ibv_recv_wr **bad)
{
    LOCKED;
    RULE(qp->state != IBV_QPS_RESET && !qp->srq, "receives go to a started queue of its own");
    return add_receives(&((struct queue_pair *)qp)->own, first, bad);
}

/* Sends */

static bool leads_somewhere(const struct port *port, const struct ibv_ah_attr *route)
{
    struct ibv_gid_entry entry;
    return route->is_global ? gid_at(port, route->grh.sgid_index, &entry)
                            : !port->roce && !port->route_header;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    LOCKED;
    if (!leads_somewhere(&context_of(pd->context)->device->ports[attr->port_num - 1], attr))
        return refuse(EINVAL);
    struct route *route = make(pd->context, sizeof *route, 0);
    *route = (struct route){.verbs = {.context = pd->context, .pd = pd}, .attributes = *attr};
    return &route->verbs;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    LOCKED;
    return destroy(ah->context, ah, 0);
}

/* Of both ends of the data, which is enough to notice a buffer's reuse. */
static uint64_t digest_of(const struct queue_pair *pair, const struct request *request)
{
    if (request->verbs.send_flags & IBV_SEND_INLINE)
        return 0;
    uint32_t bytes = request->piece.length;
    const char *data =
        memory_at(pair->verbs.pd, request->piece.lkey, request->piece.addr, bytes, 0, NULL);
    uint64_t digest = 0;
    for (uint32_t i = 0; i < bytes && i < 64; i++)
        digest = (digest * 31 + (uint8_t)data[i]) * 31 + (uint8_t)data[bytes - 1 - i];
    return digest;
}

void complete_request(struct queue_pair *pair, enum ibv_wc_status status)
{
    const struct request *request = &pair->requests[pair->completed++ % pair->cap.max_send_wr];
    RULE(status != IBV_WC_SUCCESS || request->digest == digest_of(pair, request),
         "a buffer stays as it is until its request completes");
    if (status != IBV_WC_SUCCESS || request->verbs.send_flags & IBV_SEND_SIGNALED)
        complete(pair->verbs.send_cq, (struct completion){.verbs = {.wr_id = request->verbs.wr_id,
                                                                    .status = status,
                                                                    .qp_num = pair->verbs.qp_num},
                                                          .sender = pair,
                                                          .frees = pair->completed});
}

static void flush_receive(struct queue_pair *pair, uint64_t id)
{
    complete(pair->verbs.recv_cq, (struct completion){.verbs = {.wr_id = id,
                                                                .status = IBV_WC_WR_FLUSH_ERR,
                                                                .qp_num = pair->verbs.qp_num}});
}

void fail_queue_pair(struct queue_pair *pair, enum ibv_wc_status status)
{
    if (pair->verbs.state != IBV_QPS_ERR && pair->id && pair->port->iwarp)
        manager_lose(pair);
    pair->verbs.state = IBV_QPS_ERR;
    for (; pair->completed != pair->posted; status = IBV_WC_WR_FLUSH_ERR)
        complete_request(pair, status);
    if (pair->is_arriving)
        flush_receive(pair, pair->arriving.id);
    pair->is_arriving = false;
    for (struct receives *own = &pair->own; own->count; own->count--)
        flush_receive(pair, own->entries[own->first++ % own->capacity].id);
}

static void add_request(struct queue_pair *pair, const struct ibv_send_wr *posted)
{
    bool is_write = posted->opcode == IBV_WR_RDMA_WRITE;
    bool is_inline = posted->send_flags & IBV_SEND_INLINE;
    uint32_t bytes = posted->sg_list->length;
    RULE(pair->verbs.state >= IBV_QPS_RTS, "sends wait until the queue pair is ready");
    RULE(pair->posted - pair->freed < pair->cap.max_send_wr,
         "a send slot comes back only when a signalled completion is polled");
    RULE(posted->num_sge == 1 && (is_write || posted->opcode == IBV_WR_SEND),
         "the double knows sends and writes of one piece");
    RULE(bytes <= (uint32_t)pair->port->max_message, "a request keeps to the port's limit");
    RULE(!is_inline || bytes <= pair->cap.max_inline_data, "inline data keeps to what was granted");
    RULE(!pair->port->iwarp || !pair->passive || pair->has_received,
         "on iWARP the connecting side sends first");

    struct request *request = &pair->requests[pair->posted++ % pair->cap.max_send_wr];
    request->verbs = *posted;
    request->piece = *posted->sg_list;
    request->route = pair->verbs.qp_type == IBV_QPT_UD
                         ? ((struct route *)posted->wr.ud.ah)->attributes
                         : pair->attributes.ah_attr;
    request->first_packet = pair->next_packet;
    request->backwards = is_write && !pair->peer_is_ordered;
    request->packets = bytes / PACKET_BYTES + 1 + request->backwards;
    pair->next_packet += request->packets;
    request->digest = digest_of(pair, request);
    if (is_inline) // NOLINTNEXTLINE(performance-no-int-to-ptr)
        memcpy(request->inlined, (const void *)(uintptr_t)request->piece.addr, bytes);
    if (pair->verbs.state == IBV_QPS_ERR)
        fail_queue_pair(pair, IBV_WC_WR_FLUSH_ERR);
    if (pair->verbs.qp_type == IBV_QPT_UD)
        return;
    struct context *context = context_of(pair->verbs.context);
    context->counts.sends += !is_write;
    context->counts.small_writes += is_write && bytes <= 256;
    context->counts.inlined += is_inline;
    context->counts.signalled += (posted->send_flags & IBV_SEND_SIGNALED) != 0;
    context->counts.written += is_write ? bytes : 0;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *each, struct ibv_send_wr **bad)
{
    if (verbs_double_observer)
        verbs_double_observer(true);
    LOCKED;
    for (*bad = NULL; each; each = each->next)
        add_request((struct queue_pair *)qp, each);
    return 0;
}

const struct ibv_context_ops context_ops = {.poll_cq = poll_cq,
                                            .req_notify_cq = req_notify_cq,
                                            .post_srq_recv = post_srq_recv,
                                            .post_recv = post_recv,
                                            .post_send = post_send};

/* Queue pairs */

static size_t pages_for(const struct ibv_qp_cap *cap)
{
    return pages_of(0, (size_t)cap->max_send_wr * REQUEST_BYTES +
                           (size_t)cap->max_recv_wr * RECEIVE_BYTES);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    LOCKED;
    const struct port *port = context_of(pd->context)->device->ports;
    struct ibv_qp_cap *cap = &qp_init_attr->cap;
    /* Omni-Path's driver grants nothing, whatever is asked. */
    if (!port->max_inline)
        cap->max_inline_data = 0;
    if (cap->max_inline_data > (unsigned)port->max_inline || cap->max_send_sge > 1 ||
        (port->iwarp && qp_init_attr->qp_type != IBV_QPT_RC))
        return refuse(EINVAL);
    RULE(model.queue_pair_count < MOST_QUEUE_PAIRS, "a process makes a bounded number of pairs");
    struct queue_pair *pair = make(pd->context, sizeof *pair, pages_for(cap));
    if (!pair)
        return NULL;
    pair->verbs = (struct ibv_qp){.context = pd->context,
                                  .qp_context = qp_init_attr->qp_context,
                                  .pd = pd,
                                  .send_cq = qp_init_attr->send_cq,
                                  .recv_cq = qp_init_attr->recv_cq,
                                  .srq = qp_init_attr->srq,
                                  .qp_num = model.slot * MOST_QUEUE_PAIRS + model.queue_pair_count,
                                  .qp_type = qp_init_attr->qp_type};
    pair->cap = *cap;
    pair->requests = calloc(cap->max_send_wr, sizeof *pair->requests);
    pair->own.capacity = cap->max_recv_wr;
    pair->own.entries = calloc(cap->max_recv_wr + 1, sizeof *pair->own.entries);
    pair->receives = qp_init_attr->srq ? (struct receives *)qp_init_attr->srq : &pair->own;
    model.queue_pairs[model.queue_pair_count++] = pair;
    return &pair->verbs;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    LOCKED;
    struct queue_pair *pair = (struct queue_pair *)qp;
    RULE(!pair->unacknowledged, "a queue pair's events are acknowledged before its end");
    struct completions *queue = (struct completions *)qp->send_cq;
    for (int i = 0; i < queue->verbs.cqe; i++)
        if (queue->entries[i].sender == pair)
            queue->entries[i].sender = NULL;
    model.queue_pairs[qp->qp_num % MOST_QUEUE_PAIRS] = NULL;
    free(pair->requests);
    free(pair->own.entries);
    return destroy(qp->context, pair, pages_for(&pair->cap));
}

/* Each step takes its whole mask and nothing else. */
static int mask_for(const struct ibv_qp *qp, enum ibv_qp_state state)
{
    bool reliable = qp->qp_type == IBV_QPT_RC;
    if (state != qp->state + 1)
        return -1;
    if (state == IBV_QPS_INIT)
        return IBV_QP_PKEY_INDEX | IBV_QP_PORT | (reliable ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
    if (state == IBV_QPS_RTR)
        return reliable * (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    return IBV_QP_SQ_PSN | reliable * (IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                       IBV_QP_RNR_RETRY);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    LOCKED;
    struct queue_pair *pair = (struct queue_pair *)qp;
    struct ibv_qp_attr *own = &pair->attributes;
    if (attr_mask == IBV_QP_STATE && attr->qp_state == IBV_QPS_ERR) {
        fail_queue_pair(pair, IBV_WC_WR_FLUSH_ERR);
        return 0;
    }
    if (attr_mask == IBV_QP_MIN_RNR_TIMER && qp->state == IBV_QPS_RTS) {
        own->min_rnr_timer = attr->min_rnr_timer;
        return 0;
    }
    if (attr_mask != (IBV_QP_STATE | mask_for(qp, attr->qp_state)))
        return EINVAL;
    if (attr->qp_state == IBV_QPS_INIT) {
        *own = *attr;
        pair->port = &context_of(qp->context)->device->ports[attr->port_num - 1];
    } else if (attr_mask & IBV_QP_AV) {
        if (pair->port->iwarp || (int)attr->path_mtu > pair->port->mtu ||
            attr->ah_attr.port_num != own->port_num || attr->max_dest_rd_atomic > 1 ||
            !leads_somewhere(pair->port, &attr->ah_attr))
            return EINVAL;
        own->ah_attr = attr->ah_attr;
        own->path_mtu = attr->path_mtu;
        own->dest_qp_num = attr->dest_qp_num;
        own->min_rnr_timer = attr->min_rnr_timer;
        pair->expected = attr->rq_psn;
    } else if (attr_mask & IBV_QP_TIMEOUT) {
        RULE(attr->timeout && attr->rnr_retry == 7,
             "a dead peer is noticed, and a busy one is not");
        own->retry_cnt = attr->retry_cnt;
        pair->next_packet = pair->transmitted = pair->acknowledged = attr->sq_psn;
    }
    qp->state = attr->qp_state;
    return 0;
}

int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
    LOCKED;
    return op == IBV_WR_RDMA_WRITE && !flags && qp->state == IBV_QPS_RTS &&
           ((struct queue_pair *)qp)->port->ordered;
}
