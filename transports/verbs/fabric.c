#include "transports/verbs/fabric.h"

#include "runtime/clock.h"
#include "runtime/job.h"
#include "runtime/message.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    OUTAGE_MS = 5000, /* a port that comes back sooner keeps its links */
    RING_NAP_US = 200,
    /* A peer that has already left acknowledges nothing, and needs nothing. */
    FLUSH_NS = 5000000,
    PORT_PINNED_BYTES = 44 * 1024 /* its queues and one link's, where the adapter pins those */
};

/* Tried in turn, under a limit on locked memory. A buffer holds a power of two and its headers. */
static const struct weft_pool_size sizes[] = {
    {WEFT_MOST_BUFFERS, 8192 + 64}, {64, 8192 + 64}, {32, 4096 + 64}, {16, 1088}, {8, 1088}};

/* The two paths close in the reverse of the order in which they open. */
static struct weft_adapter *adapters[2 * WEFT_MOST_PORTS];
static unsigned adapter_count;

/* Listing */

static struct weft_port *add_port(struct weft_fabric *fabric)
{
    size_t count = (size_t)(fabric->ports_end - fabric->ports);
    fabric->ports = weft_realloc(fabric->ports, count + 1, sizeof *fabric->ports);
    fabric->ports_end = fabric->ports + count + 1;
    return &fabric->ports[count];
}

void weft_fabric_add_ports(struct weft_fabric *fabric, const struct ibv_device *device,
                           struct ibv_context *context)
{
    struct ibv_device_attr attributes;
    int error = context ? weft_verbs.ibv_query_device(context, &attributes) : errno;
    if (context && !error) {
        for (unsigned number = 1; number <= attributes.phys_port_cnt; number++)
            weft_port_probe(add_port(fabric), context, (uint8_t)number);
        return;
    }
    struct weft_port *port = add_port(fabric);
    *port = (struct weft_port){
        .rail = {.state = "unknown", .numa_node = -1}, .context = context, .number = 1};
    (void)snprintf(port->rail.name, sizeof port->rail.name, "%.40s", device->name);
    if (weft_rail_allowed(&port->rail))
        weft_port_refuse(port, WEFT_PORT_FAULTY, "it does not open: %s", strerror(error));
}

weft_status weft_fabric_survey(struct weft_fabric *fabric,
                               void (*show)(const struct weft_rail *rail))
{
    weft_status status = fabric->find_ports();
    for (const struct weft_port *port = fabric->ports; port != fabric->ports_end; port++)
        show(&port->rail);
    fabric->contacts.path->close();
    return status;
}

/* Both ends go through the pairs in the order of the lower rank's ports. */
weft_status weft_fabric_pair_up(struct weft_contact *contact)
{
    struct weft_fabric *fabric = weft_container_of(contact->all, struct weft_fabric, contacts);
    const struct weft_port_address *theirs = contact->addresses;
    for (int routed = 0; routed < 2 && !contact->calls; routed++)
        for (unsigned i = 0; i < WEFT_MOST_PORTS * WEFT_MOST_PORTS; i++) {
            unsigned lower = i / WEFT_MOST_PORTS, upper = (lower + i) % WEFT_MOST_PORTS;
            unsigned here = weft_job.rank < contact->rank ? lower : upper;
            unsigned there = weft_job.rank < contact->rank ? upper : lower;
            if (here < fabric->ports_end - fabric->ports && fabric->ports[here].adapter &&
                there < contact->address_bytes / sizeof *theirs &&
                weft_ports_match(&fabric->ports[here].address, &theirs[there], routed))
                weft_contact_add(contact, here, there, &fabric->ports[here].rail, &theirs[there]);
        }
    if (contact->calls)
        return WEFT_OK;
    return weft_fail(WEFT_ABSENT,
                     "no port here shares a kind, a subnet and a partition with one there");
}

/* Faults */

static void fail_links(struct weft_adapter *adapter, const struct weft_port *port,
                       const char *cause)
{
    weft_fail(WEFT_FAILED, "%s", cause);
    for (struct weft_list *node = adapter->links.next; node != &adapter->links; node = node->next) {
        struct weft_rc_link *link = weft_container_of(node, struct weft_rc_link, place);
        if (!port || weft_port_of(link->call) == port)
            weft_rc_link_fail(link);
    }
}

static void end_outage(struct weft_timer *timer)
{
    struct weft_port *port = weft_container_of(timer, struct weft_port, outage);
    fail_links(port->adapter, port, "the port went down");
}

static void port_changed(struct weft_adapter *adapter, int number, bool up)
{
    const struct weft_fabric *fabric = adapter->fabric;
    for (struct weft_port *port = fabric->ports; port != fabric->ports_end; port++) {
        if (port->adapter != adapter || port->number != number)
            continue;
        port->outage.fire = end_outage;
        if (up)
            weft_timer_stop(&port->outage);
        else
            weft_timer_start(&port->outage, OUTAGE_MS);
    }
}

static void take_fault(struct weft_adapter *adapter, const struct ibv_async_event *event)
{
    const char *name = weft_verbs.ibv_event_type_str(event->event_type);
    switch (event->event_type) {
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
        port_changed(adapter, event->element.port_num, event->event_type == IBV_EVENT_PORT_ACTIVE);
        break;
    case IBV_EVENT_COMM_EST:
        if (adapter->fabric->data_came_early && event->element.qp->qp_context)
            adapter->fabric->data_came_early(event->element.qp->qp_context);
        break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        weft_fail(WEFT_FAILED, "the adapter reports: %s", name);
        if (event->element.qp->qp_context)
            weft_rc_link_fail(event->element.qp->qp_context);
        break;
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_DEVICE_FATAL:
        fail_links(adapter, NULL, name);
        break;
    default:
        break;
    }
}

static void take_faults(struct weft_watch *watch)
{
    struct weft_adapter *adapter = weft_container_of(watch, struct weft_adapter, fault_watch);
    struct ibv_async_event event;
    while (weft_verbs.ibv_get_async_event(adapter->context, &event) == 0) {
        take_fault(adapter, &event);
        weft_verbs.ibv_ack_async_event(&event);
    }
    if (errno != EAGAIN && errno != EINTR) {
        fail_links(adapter, NULL, "the adapter has gone");
        weft_watch(&adapter->fault_watch, 0);
        weft_watch(&adapter->channel_watch, 0);
    }
}

/* Opening */

static void close_adapters(struct weft_fabric *fabric)
{
    for (struct weft_port *port = fabric->ports; port != fabric->ports_end; port++) {
        weft_timer_stop(&port->outage);
        if (port->adapter && fabric->close_port)
            fabric->close_port(port);
        port->adapter = NULL;
    }
    while (adapter_count && adapters[adapter_count - 1]->fabric == fabric) {
        weft_watch(&adapters[--adapter_count]->fault_watch, 0);
        weft_adapter_close(adapters[adapter_count]);
    }
}

static weft_status find_adapter(struct weft_fabric *fabric, struct weft_port *port,
                                struct weft_pool_size size)
{
    for (unsigned i = 0; i < adapter_count; i++)
        if (adapters[i]->context == port->context) {
            port->adapter = adapters[i];
            return WEFT_OK;
        }
    weft_status status = weft_adapter_open(port->context, size, &port->adapter);
    if (status != WEFT_OK)
        return status;
    struct weft_adapter *adapter = adapters[adapter_count++] = port->adapter;
    adapter->fabric = fabric;
    weft_watch_events(&adapter->fault_watch, port->context->async_fd, take_faults);
    return WEFT_OK;
}

/* Queue pairs and users' buffers need at least as much again. Asking the kernel is the only sure
 * test, since some processes are exempt from the limit on some adapters. */
static bool leaves_room(void)
{
    if (!adapter_count || weft_pin_limit() == SIZE_MAX)
        return true;
    size_t bytes = 0;
    for (unsigned i = 0; i < adapter_count; i++) {
        const struct weft_adapter *adapter = adapters[i];
        bytes += adapter->pool.bytes;
        if (!adapter->receives)
            bytes += (size_t)WEFT_PRIVATE_RECEIVES * adapter->size.buffer_bytes *
                     weft_min((size_t)weft_job.size - 1, 64);
    }
    struct weft_region trial = {0};
    bool fits = weft_region_open(&trial, adapters[0]->domain, bytes, 0);
    weft_region_close(&trial);
    return fits;
}

/* False if a smaller size should be tried. */
static bool open_ports(struct weft_fabric *fabric, struct weft_pool_size size, bool is_last)
{
    for (struct weft_port *port = fabric->ports; port != fabric->ports_end; port++) {
        if (!port->rail.usable)
            continue;
        port->index = (uint8_t)(port - fabric->ports);
        port->address.max_frame = htole32(size.buffer_bytes);
        weft_status status = find_adapter(fabric, port, size);
        if (status == WEFT_OK && fabric->open_port)
            status = fabric->open_port(port);
        if (status != WEFT_OK)
            port->adapter = NULL;
        if (status == WEFT_NO_MEMORY && (!is_last || weft_pin_limit() != SIZE_MAX))
            return false;
        if (status != WEFT_OK)
            weft_port_refuse(port, WEFT_PORT_FAULTY, "%s", weft_reason());
    }
    return is_last || leaves_room();
}

static weft_status open_largest(struct weft_fabric *fabric)
{
    const struct weft_pool_size *last = &sizes[weft_countof(sizes) - 1];
    for (const struct weft_pool_size *size = sizes; size <= last; size++) {
        if (open_ports(fabric, *size, size == last)) {
            if (size != sizes)
                weft_warn_of_pin_limit();
            return WEFT_OK;
        }
        close_adapters(fabric);
    }
    size_t need = 0;
    for (struct weft_port *port = fabric->ports; port != fabric->ports_end; port++)
        if (port->rail.usable)
            need += weft_round_up((size_t)last->buffers * 3 / 2 * last->buffer_bytes, 4096) +
                    PORT_PINNED_BYTES;
    char what[64];
    (void)snprintf(what, sizeof what, "pin the least that it needs, about %zu KiB", need / 1024);
    errno = ENOMEM;
    return weft_pin_fail(what);
}

/* Usable, near and fast ones first. Among equals, each rank of a node starts with another. */
static int by_merit(const void *one, const void *other)
{
    const struct weft_port *a = one, *b = other;
    if (a->rail.usable != b->rail.usable)
        return b->rail.usable - a->rail.usable;
    if (a->distance != b->distance)
        return a->distance - b->distance;
    if (a->rail.megabits != b->rail.megabits)
        return a->rail.megabits > b->rail.megabits ? -1 : 1;
    return a->index - b->index;
}

static void sort_ports(struct weft_fabric *fabric)
{
    unsigned usable = 0, turn = (unsigned)weft_job.local_rank;
    for (struct weft_port *port = fabric->ports; port != fabric->ports_end; port++)
        usable += port->rail.usable;
    for (struct weft_port *port = fabric->ports; port != fabric->ports_end; port++)
        port->index = port->rail.usable ? (uint8_t)(turn++ % usable) : 0;
    qsort(fabric->ports, (size_t)(fabric->ports_end - fabric->ports), sizeof *fabric->ports,
          by_merit);
    for (unsigned i = WEFT_MOST_PORTS; i < usable; i++)
        weft_port_refuse(&fabric->ports[i], WEFT_PORT_UNWANTED, "there are enough nearer ports");
}

/* Mentions the faulty ports; with no port in use, gives the reason for each. */
static weft_status publish_ports(const struct weft_fabric *fabric)
{
    struct weft_port_address addresses[WEFT_MOST_PORTS] = {0};
    size_t count = 0;
    weft_status status = weft_fail(WEFT_ABSENT, "no port is usable");
    for (struct weft_port *port = fabric->ports; port != fabric->ports_end; port++) {
        if (port->adapter) {
            addresses[port->index] = port->address;
            count = port->index + 1U;
        }
        status = weft_fail(port->trouble == WEFT_PORT_UNWANTED ? status : WEFT_FAILED,
                           "%s%s %s: %s", weft_reason(), port == fabric->ports ? "." : ";",
                           port->rail.name, port->rail.note);
    }
    if (!count)
        return status;
    for (struct weft_port *port = fabric->ports; port != fabric->ports_end; port++)
        if (port->trouble == WEFT_PORT_FAULTY)
            weft_warn_once("%s is passed over: %s", port->rail.name, port->rail.note);
    return weft_job_publish(fabric->contacts.path->name, addresses, count * sizeof *addresses);
}

weft_status weft_fabric_open(struct weft_fabric *fabric)
{
    weft_status status = fabric->find_ports();
    if (status == WEFT_OK) {
        sort_ports(fabric);
        status = open_largest(fabric);
    }
    if (status == WEFT_OK)
        status = publish_ports(fabric);
    if (status != WEFT_OK)
        fabric->contacts.path->close();
    return status;
}

void weft_fabric_close(struct weft_fabric *fabric)
{
    weft_contacts_close(&fabric->contacts);
    close_adapters(fabric);
    for (struct weft_port *port = fabric->ports; port != fabric->ports_end; port++)
        fabric->release_port(port);
    free(fabric->ports);
    fabric->ports = fabric->ports_end = NULL;
}

/* Progress */

/* Ends with the first adapter that has news, and starts with the next one next time. */
bool weft_fabric_progress(void)
{
    static unsigned turn;
    for (unsigned left = adapter_count; left > 0; left--) {
        turn = (turn ? turn : adapter_count) - 1;
        if (weft_rc_progress(adapters[turn]))
            return true;
    }
    return false;
}

int weft_fabric_arm(void)
{
    int limit = -1;
    weft_pin_sweep();
    for (unsigned i = 0; i < adapter_count; i++) {
        struct weft_adapter *adapter = adapters[i];
        adapter->armed = adapter->armed || ibv_req_notify_cq(adapter->completions, 0) == 0;
        /* A write into a ring raises no event. */
        if (adapter->ring_count || adapter->unsettled || !adapter->armed)
            limit = RING_NAP_US;
    }
    return limit;
}

bool weft_fabric_idle(void)
{
    static uint64_t deadline_ns;
    bool idle = true;
    if (!deadline_ns)
        deadline_ns = weft_now_ns() + FLUSH_NS;
    for (unsigned i = 0; i < adapter_count; i++) {
        struct weft_list *links = &adapters[i]->links;
        for (struct weft_list *node = links->next; node != links; node = node->next)
            idle &= weft_rc_link_flush(weft_container_of(node, struct weft_rc_link, place));
    }
    return idle || weft_now_ns() > deadline_ns;
}
