/* The rdmacm path: the verbs data path, connected through the connection manager. */
#include "runtime/message.h"
#include "transports/verbs/fabric.h"

#include <endian.h>
#include <errno.h>
#include <net/if.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>

// clang-format off
#define MANAGER_FUNCTIONS(X)                                                                       \
    X(rdma_get_devices) X(rdma_free_devices) X(rdma_create_event_channel)                          \
    X(rdma_destroy_event_channel) X(rdma_get_cm_event) X(rdma_ack_cm_event) X(rdma_event_str)      \
    X(rdma_create_id) X(rdma_destroy_id) X(rdma_set_option) X(rdma_bind_addr) X(rdma_listen)       \
    X(rdma_get_src_port) X(rdma_resolve_addr) X(rdma_resolve_route) X(rdma_create_qp)              \
    X(rdma_connect) X(rdma_accept) X(rdma_reject) X(rdma_notify) X(rdma_disconnect)
// clang-format on

enum { RESOLVE_MS = 3000, BACKLOG = 1024 };

/* Each try has a fresh id, whose context is the call. */
struct attempt {
    struct weft_rc_link rc;
    struct rdma_cm_id *id;
};

extern const struct weft_path weft_rdmacm_path;

static struct {
    MANAGER_FUNCTIONS(WEFT_LIBRARY_POINTER)
} manager;
static struct weft_fabric fabric;
static struct rdma_event_channel *channel;
static struct weft_watch channel_watch;

/* The rejection that means "use the link that I am making". */
static const char crossed[] = "crossed";

/* Attempts */

static void hang_up(struct weft_call *call)
{
    struct attempt *attempt = call->attempt;
    if (call->up)
        manager.rdma_disconnect(attempt->id);
    weft_rc_link_close(&attempt->rc);
    if (attempt->id) {
        attempt->id->qp = NULL;
        manager.rdma_destroy_id(attempt->id);
    }
    free(attempt);
}

/* Ends a link or a try, for weft_reason(). */
static void fail(struct weft_call *call, enum weft_setback setback)
{
    if (call->up) {
        weft_rc_link_fail(call->attempt);
        return;
    }
    hang_up(call);
    weft_call_failed(call, setback);
}

static void fail_to(struct weft_call *call, const char *what)
{
    weft_pin_fail(what);
    fail(call, WEFT_REFUSED);
}

static void dial(struct weft_call *call)
{
    const struct weft_port_address *peer = call->address;
    union weft_socket_address from = weft_socket_address(weft_port_of(call)->address.address, 0);
    union weft_socket_address to =
        weft_socket_address(peer->address, htobe16((uint16_t)le32toh(peer->service)));
    struct attempt *attempt = call->attempt = weft_alloc_zeroed(1, sizeof *attempt);
    if (manager.rdma_create_id(channel, &attempt->id, call, RDMA_PS_TCP) ||
        manager.rdma_resolve_addr(attempt->id, &from.any, &to.any, RESOLVE_MS))
        fail_to(call, "resolve its address");
}

/* Connecting */

static struct ibv_qp *make_queue_pair(struct weft_rc_link *link, struct ibv_qp_init_attr *wanted)
{
    struct rdma_cm_id *id = weft_container_of(link, struct attempt, rc)->id;
    return manager.rdma_create_qp(id, link->adapter->domain, wanted) ? NULL : id->qp;
}

/* The connection manager's own choice stalls a sender for 655 ms. */
static void shorten_busy_timer(const struct attempt *attempt)
{
    struct ibv_qp_attr attributes = {.min_rnr_timer = WEFT_BUSY_TIMER_CODE};
    if (weft_port_of(attempt->rc.call)->address.kind != WEFT_IWARP)
        weft_verbs.ibv_modify_qp(attempt->rc.queue_pair, &attributes, IBV_QP_MIN_RNR_TIMER);
}

/* Connects, or accepts the request that `answers` came with. */
static void shake_hands(struct weft_call *call, const struct weft_hello *answers)
{
    struct attempt *attempt = call->attempt;
    if (weft_rc_link_open(&attempt->rc, call, make_queue_pair) != WEFT_OK) {
        if (answers)
            weft_warn_once("an rdmacm connection could not be made: %s", weft_reason());
        fail(call, WEFT_REFUSED);
        return;
    }
    uint8_t timeout = WEFT_ACK_TIMEOUT_CODE;
    manager.rdma_set_option(attempt->id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1);
    weft_call_seal(call, answers);
    struct rdma_conn_param terms = {.private_data = &call->hello,
                                    .private_data_len = sizeof call->hello,
                                    .responder_resources = 1,
                                    .initiator_depth = 1,
                                    .retry_count = WEFT_RETRIES,
                                    .rnr_retry_count = WEFT_BUSY_RETRIES};
    if ((answers ? manager.rdma_accept : manager.rdma_connect)(attempt->id, &terms))
        fail_to(call, "connect");
    else if (answers)
        shorten_busy_timer(attempt);
}

static void take_request(struct rdma_cm_id *id, const struct weft_hello *hello)
{
    struct weft_call *call = weft_call_asked_for(&fabric.contacts, hello);
    bool is_known = call && id->verbs == weft_port_of(call)->context;
    if (!is_known || !weft_call_accept(call)) {
        manager.rdma_reject(id, crossed, is_known ? sizeof crossed : 0);
        manager.rdma_destroy_id(id);
        return;
    }
    if (call->attempt)
        hang_up(call);
    struct attempt *attempt = call->attempt = weft_alloc_zeroed(1, sizeof *attempt);
    attempt->id = id;
    id->context = call;
    shake_hands(call, hello);
}

static void take_answer(struct weft_call *call, const struct weft_hello *hello)
{
    struct attempt *attempt = call->attempt;
    bool is_stranger = weft_hello_sender(hello, &call->hello) < 0;
    if (is_stranger || attempt->rc.state == WEFT_LINK_STOPPED) {
        weft_fail(WEFT_FAILED,
                  is_stranger ? "what answers there is not of this job" : "its queue pair failed");
        fail(call, WEFT_REFUSED);
        return;
    }
    shorten_busy_timer(attempt);
    weft_rc_link_up(&attempt->rc);
}

static void take_failure(struct weft_call *call, const struct rdma_cm_event *event,
                         const struct weft_hello *data)
{
    if (event->event == RDMA_CM_EVENT_DISCONNECTED)
        weft_fail(WEFT_FAILED, "the connection was broken");
    else
        weft_fail(WEFT_FAILED, "the connection manager reports %s, status %d",
                  manager.rdma_event_str(event->event), event->status);
    if (event->event != RDMA_CM_EVENT_ADDR_ERROR && event->event != RDMA_CM_EVENT_ROUTE_ERROR &&
        event->status == -ETIMEDOUT)
        fail(call, WEFT_UNANSWERED);
    else
        fail(call, memcmp(data, crossed, sizeof crossed) == 0 ? WEFT_CROSSED : WEFT_REFUSED);
}

static void take_event(const struct rdma_cm_event *event, const struct weft_hello *data)
{
    struct weft_call *call = event->id->context;
    switch (event->event) {
    case RDMA_CM_EVENT_CONNECT_REQUEST:
        take_request(event->id, data);
        break;
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        if (manager.rdma_resolve_route(event->id, RESOLVE_MS))
            fail_to(call, "resolve its route");
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        shake_hands(call, NULL);
        break;
    case RDMA_CM_EVENT_ESTABLISHED:
        /* The passive end comes up with the first message: on iWARP it must not send before. */
        if (call->dialing)
            take_answer(call, data);
        break;
    case RDMA_CM_EVENT_ADDR_CHANGE:
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
        break;
    default:
        if (call) /* a listener has none */
            take_failure(call, event, data);
    }
}

/* An event is acknowledged before it is handled, because until then its id cannot be destroyed. */
static void take_events(struct weft_watch *watch)
{
    (void)watch;
    for (struct rdma_cm_event *taken; manager.rdma_get_cm_event(channel, &taken) == 0;) {
        struct rdma_cm_event event = *taken;
        struct weft_hello data = {0};
        if (event.param.conn.private_data)
            memcpy(&data, event.param.conn.private_data,
                   weft_min(event.param.conn.private_data_len, sizeof data));
        manager.rdma_ack_cm_event(taken);
        take_event(&event, &data);
    }
}

static void data_came_early(struct weft_rc_link *link)
{
    manager.rdma_notify(weft_container_of(link, struct attempt, rc)->id, IBV_EVENT_COMM_EST);
}

/* Ports */

static struct weft_port *port_awaiting(const struct rdma_cm_id *id)
{
    for (struct weft_port *port = fabric.ports; port != fabric.ports_end; port++)
        if (port->rail.usable && !port->door && port->context == id->verbs &&
            port->number == id->port_num)
            return port;
    return NULL;
}

/* Binding to an address is how one learns which port it belongs to. */
static void listen_on(const struct ifaddrs *interface)
{
    struct rdma_cm_id *id;
    if (!weft_has_global_ip(interface) ||
        (interface->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP ||
        manager.rdma_create_id(channel, &id, NULL, RDMA_PS_TCP))
        return;
    struct in6_addr ip = weft_ip_of(interface->ifa_addr);
    union weft_socket_address address = weft_socket_address(ip, 0);
    struct weft_port *port = manager.rdma_bind_addr(id, &address.any) ? NULL : port_awaiting(id);
    if (!port || manager.rdma_listen(id, BACKLOG)) {
        manager.rdma_destroy_id(id);
        return;
    }
    port->door = id;
    port->address.address = ip;
    port->address.subnet_bits = weft_subnet_bits(ip);
    port->address.service = htole32(be16toh(manager.rdma_get_src_port(id)));
    weft_port_describe(port);
}

static void listen_on_ports(void)
{
    struct ifaddrs *all = NULL;
    (void)getifaddrs(&all);
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        listen_on(each); /* the kernel lists IPv4 first */
    freeifaddrs(all);
    for (struct weft_port *port = fabric.ports; port != fabric.ports_end; port++)
        if (port->rail.usable && !port->door)
            weft_port_refuse(port, WEFT_PORT_IDLE, "it has no IP address (on InfiniBand: IPoIB)");
}

static weft_status find_ports(void)
{
    weft_status status = weft_verbs_load();
    if (status != WEFT_OK)
        return status;
    /* Without its adapters this library prints complaints of its own. */
    bool named = weft_path_was_named(&weft_rdmacm_path), wanted = false;
    struct ibv_device **devices = weft_verbs.ibv_get_device_list(NULL);
    for (struct ibv_device **device = devices; device && *device; device++)
        wanted |= named || (*device)->transport_type == IBV_TRANSPORT_IWARP;
    bool any = devices && *devices;
    if (devices)
        weft_verbs.ibv_free_device_list(devices);
    if (!any && named)
        return weft_verbs_explain_absence();
    if (!wanted)
        return weft_fail(WEFT_ABSENT,
                         "there is no iWARP adapter, and --transports does not name it");
    if (weft_library_open("librdmacm.so.1", RTLD_LOCAL, MANAGER_FUNCTIONS(WEFT_LIBRARY_NAME),
                          &manager) != WEFT_OK)
        return WEFT_FAILED;
    if (!(channel = manager.rdma_create_event_channel()))
        return weft_fail(WEFT_FAILED, "cannot open the connection manager: %s. Load rdma_ucm",
                         strerror(errno));
    struct ibv_context **contexts = manager.rdma_get_devices(NULL);
    for (struct ibv_context **context = contexts; context && *context; context++)
        if (named || (*context)->device->transport_type == IBV_TRANSPORT_IWARP)
            weft_fabric_add_ports(&fabric, (*context)->device, *context);
    if (contexts)
        manager.rdma_free_devices(contexts);
    listen_on_ports();
    return fabric.ports ? WEFT_OK : weft_fail(WEFT_FAILED, "no adapter opens");
}

static void release_port(struct weft_port *port)
{
    if (port->door)
        manager.rdma_destroy_id(port->door);
}

/* The path */

static struct weft_fabric fabric = {.contacts = {.path = &weft_rdmacm_path,
                                                 .pair_up = weft_fabric_pair_up,
                                                 .advance = weft_contact_dial,
                                                 .dial = dial,
                                                 .hang_up = hang_up},
                                    .find_ports = find_ports,
                                    .release_port = release_port,
                                    .data_came_early = data_came_early};

static weft_status rdmacm_survey(void (*show)(const struct weft_rail *rail))
{
    return weft_fabric_survey(&fabric, show);
}

static weft_status rdmacm_open(void)
{
    weft_status status = weft_fabric_open(&fabric);
    if (status == WEFT_OK)
        weft_watch_events(&channel_watch, channel->fd, take_events);
    return status;
}

static weft_status rdmacm_connect(int rank)
{
    return weft_contacts_connect(&fabric.contacts, rank);
}

static void rdmacm_close(void)
{
    weft_fabric_close(&fabric);
    if (channel_watch.ready)
        weft_watch(&channel_watch, 0);
    if (channel)
        manager.rdma_destroy_event_channel(channel);
    channel = NULL;
}

const struct weft_path weft_rdmacm_path = {.name = "rdmacm",
                                           .survey = rdmacm_survey,
                                           .open = rdmacm_open,
                                           .connect = rdmacm_connect,
                                           .progress = weft_fabric_progress,
                                           .arm = weft_fabric_arm,
                                           .idle = weft_fabric_idle,
                                           .close = rdmacm_close};
