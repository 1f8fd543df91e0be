#include "transports/verbs/fabric.h"

#include "runtime/clock.h"
#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/message.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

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

/* Listing */

static struct weft_port *add_port(struct weft_fabric *fabric)
{
    fabric->ports = weft_realloc(fabric->ports, fabric->port_count + 1, sizeof *fabric->ports);
    return &fabric->ports[fabric->port_count++];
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
    *port = (struct weft_port){.rail = {.state = "unknown", .numa_node = -1}};
    (void)snprintf(port->rail.name, sizeof port->rail.name, "%.40s", device->name);
    if (weft_rail_allowed(&port->rail))
        weft_port_refuse(port, WEFT_PORT_FAULTY, "it does not open: %s", strerror(error));
}

void weft_fabric_show(const struct weft_fabric *fabric, void (*show)(const struct weft_rail *rail))
{
    for (unsigned i = 0; i < fabric->port_count; i++)
        show(&fabric->ports[i].rail);
}

/* Faults */

static void fail_links(struct weft_adapter *adapter, const struct weft_port *port,
                       const char *cause)
{
    weft_fail(WEFT_FAILED, "%s", cause);
    for (struct weft_list *node = adapter->links.next; node != &adapter->links; node = node->next) {
        struct weft_rc_link *link = weft_container_of(node, struct weft_rc_link, place);
        if (!port || link->port == port)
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
    for (unsigned i = 0; i < adapter->fabric->port_count; i++) {
        struct weft_port *port = &adapter->fabric->ports[i];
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
    for (unsigned i = 0; i < fabric->port_count; i++) {
        struct weft_port *port = &fabric->ports[i];
        weft_timer_stop(&port->outage);
        if (port->adapter && fabric->close_port)
            fabric->close_port(port);
        port->adapter = NULL;
    }
    while (fabric->adapter_count) {
        struct weft_adapter *adapter = fabric->adapters[--fabric->adapter_count];
        weft_watch(&adapter->fault_watch, 0);
        weft_adapter_close(adapter);
        free(adapter);
    }
}

static weft_status find_adapter(struct weft_fabric *fabric, struct weft_port *port,
                                struct weft_pool_size size)
{
    for (unsigned i = 0; i < fabric->adapter_count; i++)
        if (fabric->adapters[i]->context == port->context) {
            port->adapter = fabric->adapters[i];
            return WEFT_OK;
        }
    struct weft_adapter *adapter = weft_alloc(sizeof *adapter);
    weft_status status = weft_adapter_open(adapter, port->context, size);
    if (status != WEFT_OK) {
        free(adapter);
        return status;
    }
    adapter->fabric = fabric;
    adapter->fault_watch = (struct weft_watch){.fd = port->context->async_fd, .ready = take_faults};
    weft_set_nonblocking(port->context->async_fd);
    weft_watch(&adapter->fault_watch, EPOLLIN);
    port->adapter = fabric->adapters[fabric->adapter_count++] = adapter;
    return WEFT_OK;
}

static weft_status open_port(struct weft_fabric *fabric, struct weft_port *port,
                             struct weft_pool_size size)
{
    weft_status status = find_adapter(fabric, port, size);
    if (status == WEFT_OK && fabric->open_port)
        status = fabric->open_port(port);
    if (status != WEFT_OK)
        port->adapter = NULL;
    port->address.max_frame = htole32(size.buffer_bytes);
    return status;
}

/* Queue pairs and users' buffers need at least as much again. Asking the kernel is the only sure
 * test, since some processes are exempt from the limit on some adapters. */
static bool leaves_room(const struct weft_fabric *fabric)
{
    if (!fabric->adapter_count || weft_pin_limit() == SIZE_MAX)
        return true;
    size_t bytes = 0;
    for (unsigned i = 0; i < fabric->adapter_count; i++) {
        const struct weft_adapter *adapter = fabric->adapters[i];
        bytes += adapter->pool.bytes;
        if (!adapter->receives)
            bytes += (size_t)WEFT_PRIVATE_RECEIVES * adapter->size.buffer_bytes *
                     weft_min((size_t)weft_job.size - 1, 64);
    }
    struct weft_region trial = {0};
    bool fits = weft_region_open(&trial, fabric->adapters[0]->domain, bytes, 0);
    weft_region_close(&trial);
    return fits;
}

/* False if a smaller size should be tried. */
static bool open_ports(struct weft_fabric *fabric, struct weft_pool_size size, bool is_last)
{
    for (unsigned i = 0; i < fabric->port_count; i++) {
        struct weft_port *port = &fabric->ports[i];
        port->index = (uint8_t)i;
        if (!port->rail.usable)
            continue;
        weft_status status = open_port(fabric, port, size);
        if (status == WEFT_NO_MEMORY && (!is_last || weft_pin_limit() != SIZE_MAX))
            return false;
        if (status != WEFT_OK)
            weft_port_refuse(port, WEFT_PORT_FAULTY, "%s", weft_reason());
    }
    return is_last || leaves_room(fabric);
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
    for (unsigned i = 0; i < fabric->port_count; i++)
        if (fabric->ports[i].rail.usable)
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
    unsigned usable = 0, seen = 0;
    for (unsigned i = 0; i < fabric->port_count; i++)
        usable += fabric->ports[i].rail.usable;
    if (!usable)
        return;
    for (unsigned i = 0; i < fabric->port_count; i++)
        if (fabric->ports[i].rail.usable)
            fabric->ports[i].index = (uint8_t)((seen++ + (unsigned)weft_job.local_rank) % usable);
    qsort(fabric->ports, fabric->port_count, sizeof *fabric->ports, by_merit);
    for (unsigned i = WEFT_MOST_PORTS; i < usable; i++)
        weft_port_refuse(&fabric->ports[i], WEFT_PORT_UNWANTED, "there are enough nearer ports");
}

/* With no port in use, gives the reason for each; otherwise mentions the faulty ones. */
static weft_status account_for_ports(const struct weft_fabric *fabric)
{
    bool any_in_use = false, any_wanted = false;
    for (unsigned i = 0; i < fabric->port_count; i++) {
        any_in_use |= fabric->ports[i].adapter != NULL;
        any_wanted |= fabric->ports[i].trouble != WEFT_PORT_UNWANTED;
    }
    weft_status status = any_in_use ? WEFT_OK : any_wanted ? WEFT_FAILED : WEFT_ABSENT;
    weft_fail(status, "no port is usable");
    for (unsigned i = 0; i < fabric->port_count; i++) {
        const struct weft_port *port = &fabric->ports[i];
        if (!any_in_use)
            weft_fail(status, "%s%s %s: %s", weft_reason(), i ? ";" : ".", port->rail.name,
                      port->rail.note);
        else if (port->trouble == WEFT_PORT_FAULTY)
            weft_warn_once("%s is passed over: %s", port->rail.name, port->rail.note);
    }
    return status;
}

static weft_status publish(const struct weft_fabric *fabric)
{
    struct weft_port_address addresses[WEFT_MOST_PORTS] = {0};
    size_t count = 0;
    for (unsigned i = 0; i < fabric->port_count; i++)
        if (fabric->ports[i].adapter)
            addresses[(count = i + 1) - 1] = fabric->ports[i].address;
    return weft_job_publish(fabric->path->name, addresses, count * sizeof *addresses);
}

weft_status weft_fabric_open(struct weft_fabric *fabric)
{
    sort_ports(fabric);
    weft_status status = open_largest(fabric);
    if (status == WEFT_OK)
        status = account_for_ports(fabric);
    return status == WEFT_OK ? publish(fabric) : status;
}

void weft_fabric_close(struct weft_fabric *fabric)
{
    close_adapters(fabric);
    free(fabric->ports);
    fabric->ports = NULL;
    fabric->port_count = 0;
}

/* Waiting */

int weft_fabric_arm(struct weft_fabric *fabric)
{
    int limit = -1;
    weft_pin_sweep();
    for (unsigned i = 0; i < fabric->adapter_count; i++) {
        struct weft_adapter *adapter = fabric->adapters[i];
        adapter->armed = adapter->armed || ibv_req_notify_cq(adapter->completions, 0) == 0;
        /* A write into a ring raises no event. */
        if (adapter->ring_count || adapter->unsettled || !adapter->armed)
            limit = RING_NAP_US;
    }
    return limit;
}

bool weft_fabric_idle(struct weft_fabric *fabric)
{
    bool idle = true;
    if (!fabric->flush_deadline_ns)
        fabric->flush_deadline_ns = weft_now_ns() + FLUSH_NS;
    for (unsigned i = 0; i < fabric->adapter_count; i++) {
        struct weft_list *links = &fabric->adapters[i]->links;
        for (struct weft_list *node = links->next; node != links; node = node->next)
            idle &= weft_rc_link_flush(weft_container_of(node, struct weft_rc_link, place));
    }
    return idle || weft_now_ns() > fabric->flush_deadline_ns;
}
