/* The rdmacm path: the verbs data path, connected through the connection manager. Of two crossed
 * requests the lower rank's wins. A caller retries whatever fails, on a fresh id. */
#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "transports/verbs/pairing.h"

#include <endian.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <sys/epoll.h>

// clang-format off
#define MANAGER_FUNCTIONS(X)                                                                       \
    X(rdma_get_devices) X(rdma_free_devices) X(rdma_create_event_channel)                          \
    X(rdma_destroy_event_channel) X(rdma_get_cm_event) X(rdma_ack_cm_event) X(rdma_event_str)      \
    X(rdma_create_id) X(rdma_destroy_id) X(rdma_set_option) X(rdma_bind_addr) X(rdma_listen)       \
    X(rdma_get_src_port) X(rdma_resolve_addr) X(rdma_resolve_route) X(rdma_create_qp)              \
    X(rdma_connect) X(rdma_accept) X(rdma_reject) X(rdma_notify) X(rdma_disconnect)
// clang-format on

enum { RESOLVE_MS = 3000, RETRY_MS = 200, MOST_FAILURES = 4, BACKLOG = 1024 };

/* The work on one pair of ports. */
struct attempt {
    struct weft_rc_link rc;
    struct contact *contact;
    struct weft_pair pair;
    struct rdma_cm_id *id; /* NULL between tries */
    struct weft_hello hello;
    bool passive;
    unsigned failures;
    struct weft_timer retry;
    struct attempt *next;
};

struct contact {
    struct weft_pairing pairing;
    struct attempt *attempts;
    bool calling;
};

extern const struct weft_path weft_rdmacm_path;
static void data_came_early(struct weft_rc_link *link);

static struct {
    MANAGER_FUNCTIONS(WEFT_LIBRARY_POINTER)
} manager;
static struct weft_fabric fabric = {.path = &weft_rdmacm_path, .data_came_early = data_came_early};
static struct rdma_event_channel *channel;
static struct weft_watch channel_watch;
static struct contact **contacts; /* by rank */

/* The rejection that means "use the link that I am making". */
static const char crossed[] = "crossed";

/* Attempts */

static void drop_id(struct attempt *attempt)
{
    if (attempt->rc.was_up)
        manager.rdma_disconnect(attempt->id);
    weft_rc_link_close(&attempt->rc);
    if (attempt->id) {
        attempt->id->qp = NULL;
        manager.rdma_destroy_id(attempt->id);
    }
    attempt->id = NULL;
    attempt->rc = (struct weft_rc_link){0};
}

static bool any_link_was_up(const struct contact *contact)
{
    const struct attempt *attempt = contact->attempts;
    while (attempt && !attempt->rc.was_up)
        attempt = attempt->next;
    return attempt;
}

static void try_again(struct weft_timer *timer);

static struct attempt *attempt_for(struct contact *contact, struct weft_pair pair)
{
    struct attempt *attempt = contact->attempts;
    while (attempt && (attempt->pair.here != pair.here || attempt->pair.there != pair.there))
        attempt = attempt->next;
    if (!attempt) {
        attempt = weft_alloc(sizeof *attempt);
        *attempt = (struct attempt){
            .contact = contact, .pair = pair, .retry.fire = try_again, .next = contact->attempts};
        contact->attempts = attempt;
    }
    weft_pair_add(&contact->pairing.chosen, pair);
    return attempt;
}

static void choose_pairs(struct contact *contact)
{
    struct weft_pair pair;
    for (unsigned unused_ports = 2; unused_ports > 0; unused_ports--)
        while (
            weft_pairing_find(&contact->pairing, &contact->pairing.possible, unused_ports, &pair))
            weft_timer_start(&attempt_for(contact, pair)->retry, 0);
}

static void give_up_pair(struct attempt *attempt)
{
    struct contact *contact = attempt->contact;
    static const struct weft_pair_set none;
    weft_pair_remove(&contact->pairing.possible, attempt->pair);
    weft_pair_remove(&contact->pairing.chosen, attempt->pair);
    choose_pairs(contact);
    if (memcmp(&contact->pairing.chosen, &none, sizeof none) == 0)
        weft_path_unreachable(&weft_rdmacm_path, contact->pairing.rank);
    else if (weft_pairing_unused_ports(&contact->pairing, attempt->pair))
        weft_pairing_pass_over(&contact->pairing, attempt->pair);
}

/* Ends a try for weft_reason(). One that is not `held_against` the pair is repeated without end. */
static void fail(struct attempt *attempt, bool held_against)
{
    if (attempt->rc.was_up) {
        weft_rc_link_fail(&attempt->rc);
        return;
    }
    drop_id(attempt);
    if (!attempt->contact->calling)
        weft_pair_remove(&attempt->contact->pairing.chosen, attempt->pair);
    else if (held_against && ++attempt->failures == MOST_FAILURES)
        give_up_pair(attempt);
    else
        weft_timer_start(&attempt->retry, RETRY_MS);
}

static void fail_to(struct attempt *attempt, const char *what)
{
    weft_pin_fail(what);
    fail(attempt, true);
}

static struct sockaddr_storage socket_address(const uint8_t gid[16], uint16_t port)
{
    union {
        struct sockaddr_storage any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {0};
    if (weft_gid_is_ipv4(gid)) {
        address.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htobe16(port)};
        memcpy(&address.v4.sin_addr, gid + 12, 4);
    } else {
        address.v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htobe16(port)};
        memcpy(&address.v6.sin6_addr, gid, 16);
    }
    return address.any;
}

static void try_again(struct weft_timer *timer)
{
    struct attempt *attempt = weft_container_of(timer, struct attempt, retry);
    const struct weft_port_address *peer = &attempt->contact->pairing.ports[attempt->pair.there];
    struct sockaddr_storage from =
        socket_address(fabric.ports[attempt->pair.here].address.address, 0);
    struct sockaddr_storage to = socket_address(peer->address, (uint16_t)le32toh(peer->service));
    attempt->passive = false;
    if (manager.rdma_create_id(channel, &attempt->id, attempt, RDMA_PS_TCP) ||
        manager.rdma_resolve_addr(attempt->id, (struct sockaddr *)&from, (struct sockaddr *)&to,
                                  RESOLVE_MS))
        fail_to(attempt, "resolve its address");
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
    if (attempt->rc.port->address.kind != WEFT_IWARP)
        weft_verbs.ibv_modify_qp(attempt->rc.queue_pair, &attributes, IBV_QP_MIN_RNR_TIMER);
}

/* Connects, or accepts the request that `answers` came with. */
static void shake_hands(struct attempt *attempt, const struct weft_hello *answers)
{
    const struct weft_pairing *pairing = &attempt->contact->pairing;
    if (weft_pairing_open_link(pairing, attempt->pair, &attempt->rc, make_queue_pair) != WEFT_OK) {
        if (answers)
            weft_warn_once("an rdmacm connection could not be made: %s", weft_reason());
        fail(attempt, true);
        return;
    }
    uint8_t timeout = WEFT_ACK_TIMEOUT_CODE;
    manager.rdma_set_option(attempt->id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1);
    attempt->hello = (struct weft_hello){
        .path_data = {(uint8_t)attempt->pair.here, (uint8_t)attempt->pair.there}};
    weft_hello_seal(&attempt->hello, pairing->rank, answers);
    struct rdma_conn_param terms = {.private_data = &attempt->hello,
                                    .private_data_len = sizeof attempt->hello,
                                    .responder_resources = 1,
                                    .initiator_depth = 1,
                                    .retry_count = WEFT_RETRIES,
                                    .rnr_retry_count = WEFT_BUSY_RETRIES};
    if ((answers ? manager.rdma_accept : manager.rdma_connect)(attempt->id, &terms))
        fail_to(attempt, "connect");
    else if (answers)
        shorten_busy_timer(attempt);
}

static struct contact *contact_of(int rank)
{
    struct weft_pairing pairing;
    if (!contacts[rank] && weft_pairing_open(&pairing, &fabric, rank) == WEFT_OK) {
        contacts[rank] = weft_alloc(sizeof **contacts);
        *contacts[rank] = (struct contact){.pairing = pairing};
    }
    return contacts[rank];
}

static void reject(struct rdma_cm_id *id, const char *why)
{
    manager.rdma_reject(id, why, why ? (uint8_t)(strlen(why) + 1) : 0);
    manager.rdma_destroy_id(id);
}

static void take_request(struct rdma_cm_id *id, const struct weft_hello *hello)
{
    int rank = weft_hello_sender(hello, NULL);
    struct contact *contact = rank >= 0 ? contact_of(rank) : NULL;
    struct weft_pair pair = {.here = hello->path_data[1], .there = hello->path_data[0]};
    if (!contact || !weft_pair_is_in(&contact->pairing.possible, pair) ||
        id->verbs != fabric.ports[pair.here].context) {
        reject(id, NULL);
        return;
    }
    struct attempt *attempt = attempt_for(contact, pair);
    if (attempt->rc.was_up || (attempt->id && !attempt->passive && weft_job.rank < rank)) {
        reject(id, crossed);
        return;
    }
    weft_timer_stop(&attempt->retry);
    drop_id(attempt);
    attempt->id = id;
    attempt->passive = true;
    id->context = attempt;
    shake_hands(attempt, hello);
}

/* The passive end comes up with the first message: on iWARP it must not send before. */
static void take_establishment(struct attempt *attempt, const struct weft_hello *hello)
{
    if (attempt->passive)
        return;
    if (weft_hello_sender(hello, &attempt->hello) < 0) {
        weft_fail(WEFT_FAILED, "what answers there is not of this job");
        fail(attempt, true);
        return;
    }
    if (attempt->rc.state == WEFT_LINK_STOPPED) {
        weft_fail(WEFT_FAILED, "its queue pair failed");
        fail(attempt, true);
        return;
    }
    shorten_busy_timer(attempt);
    weft_rc_link_up(&attempt->rc);
}

static void take_failure(struct attempt *attempt, const struct rdma_cm_event *event,
                         const struct weft_hello *data)
{
    /* A request times out when the rank there computes. If it answers on another rail, it does not.
     */
    bool unanswered = event->event != RDMA_CM_EVENT_ADDR_ERROR &&
                      event->event != RDMA_CM_EVENT_ROUTE_ERROR && event->status == -ETIMEDOUT &&
                      !any_link_was_up(attempt->contact);
    if (event->event == RDMA_CM_EVENT_DISCONNECTED)
        weft_fail(WEFT_FAILED, "the connection was broken");
    else
        weft_fail(WEFT_FAILED, "the connection manager reports %s, status %d",
                  manager.rdma_event_str(event->event), event->status);
    fail(attempt, !attempt->passive && !unanswered && memcmp(data, crossed, sizeof crossed) != 0);
}

static void take_event(const struct rdma_cm_event *event, const struct weft_hello *data)
{
    struct attempt *attempt = event->id->context;
    if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
        take_request(event->id, data);
        return;
    }
    switch (attempt ? event->event : RDMA_CM_EVENT_ADDR_CHANGE) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        if (manager.rdma_resolve_route(attempt->id, RESOLVE_MS))
            fail_to(attempt, "resolve its route");
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        shake_hands(attempt, NULL);
        break;
    case RDMA_CM_EVENT_ESTABLISHED:
        take_establishment(attempt, data);
        break;
    case RDMA_CM_EVENT_ADDR_CHANGE:
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
        break;
    default:
        take_failure(attempt, event, data);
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

static weft_status rdmacm_connect(int rank)
{
    struct contact *contact = contact_of(rank);
    if (!contact)
        return WEFT_ABSENT;
    contact->calling = true;
    choose_pairs(contact);
    return WEFT_OK;
}

/* Ports */

static struct weft_port *port_awaiting(const struct rdma_cm_id *id)
{
    for (struct weft_port *port = fabric.ports; port < fabric.ports + fabric.port_count; port++)
        if (port->rail.usable && !port->door && port->context == id->verbs &&
            port->number == id->port_num)
            return port;
    return NULL;
}

/* Binding to an address is how one learns which port it belongs to. */
static void listen_on(const struct ifaddrs *interface)
{
    uint8_t gid[16];
    struct rdma_cm_id *id;
    if (!weft_ip_as_gid(interface->ifa_addr, gid) || weft_gid_is_link_local(gid) ||
        (interface->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP ||
        manager.rdma_create_id(channel, &id, NULL, RDMA_PS_TCP))
        return;
    struct sockaddr_storage address = socket_address(gid, 0);
    struct weft_port *port =
        manager.rdma_bind_addr(id, (struct sockaddr *)&address) ? NULL : port_awaiting(id);
    if (!port || manager.rdma_listen(id, BACKLOG)) {
        manager.rdma_destroy_id(id);
        return;
    }
    port->door = id;
    memcpy(port->address.address, gid, sizeof gid);
    port->address.subnet_bits = weft_netmask_bits(interface->ifa_netmask);
    port->address.service = htole32(be16toh(manager.rdma_get_src_port(id)));
    weft_port_describe(port);
}

static void listen_on_ports(void)
{
    static const int families[] = {AF_INET, AF_INET6};
    struct ifaddrs *all = NULL;
    if (getifaddrs(&all) == 0) {
        for (size_t i = 0; i < weft_countof(families); i++)
            for (const struct ifaddrs *each = all; each; each = each->ifa_next)
                if (each->ifa_addr && each->ifa_addr->sa_family == families[i])
                    listen_on(each);
        freeifaddrs(all);
    }
    for (struct weft_port *port = fabric.ports; port < fabric.ports + fabric.port_count; port++)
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
        return weft_fail(WEFT_ABSENT, "there is no iWARP adapter, and --transports does not name it");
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
    return fabric.port_count ? WEFT_OK : weft_fail(WEFT_FAILED, "no adapter opens");
}

/* The path */

static void close_contact(struct contact *contact)
{
    while (contact->attempts) {
        struct attempt *attempt = contact->attempts;
        contact->attempts = attempt->next;
        weft_timer_stop(&attempt->retry);
        drop_id(attempt);
        free(attempt);
    }
    free(contact->pairing.ports);
    free(contact);
}

static void rdmacm_close(void)
{
    for (int rank = 0; contacts && rank < weft_job.size; rank++)
        if (contacts[rank])
            close_contact(contacts[rank]);
    if (contacts)
        weft_watch(&channel_watch, 0);
    free((void *)contacts);
    contacts = NULL;
    for (unsigned i = 0; i < fabric.port_count; i++)
        if (fabric.ports[i].door)
            manager.rdma_destroy_id(fabric.ports[i].door);
    weft_fabric_close(&fabric);
    if (channel)
        manager.rdma_destroy_event_channel(channel);
    channel = NULL;
}

static weft_status rdmacm_survey(void (*show)(const struct weft_rail *rail))
{
    weft_status status = find_ports();
    weft_fabric_show(&fabric, show);
    rdmacm_close();
    return status;
}

static weft_status rdmacm_open(void)
{
    weft_status status = find_ports();
    if (status == WEFT_OK)
        status = weft_fabric_open(&fabric);
    if (status != WEFT_OK) {
        rdmacm_close();
        return status;
    }
    contacts = weft_alloc_zeroed((size_t)weft_job.size, sizeof(struct contact *));
    weft_set_nonblocking(channel->fd);
    channel_watch = (struct weft_watch){.fd = channel->fd, .ready = take_events};
    weft_watch(&channel_watch, EPOLLIN);
    return WEFT_OK;
}

static bool rdmacm_progress(void)
{
    return weft_fabric_progress(&fabric);
}

static int rdmacm_arm(void)
{
    return weft_fabric_arm(&fabric);
}

static bool rdmacm_idle(void)
{
    return weft_fabric_idle(&fabric);
}

const struct weft_path weft_rdmacm_path = {.name = "rdmacm",
                                           .survey = rdmacm_survey,
                                           .open = rdmacm_open,
                                           .connect = rdmacm_connect,
                                           .progress = rdmacm_progress,
                                           .arm = rdmacm_arm,
                                           .idle = rdmacm_idle,
                                           .close = rdmacm_close};
