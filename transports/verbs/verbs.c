/* The verbs path. A caller probes every pair of ports that might work, chooses among those that
 * echo, and offers a queue pair on each. An offer is answered alike whether or not it crossed
 * another, so two ranks that call each other need no tie-break. */
#include "runtime/job.h"
#include "runtime/message.h"
#include "transports/verbs/door.h"

#include <errno.h>
#include <stdlib.h>

enum {
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 1000,
    SHARING_MS = 150,    /* from the first echo until a port may be used twice */
    STRAGGLER_MS = 3000, /* from the first echo until a silent port is passed over */
    SILENCE_MS = 15000
};

struct verbs_link {
    struct weft_rc_link rc;
    bool connected;
    int silent_ms;
};

extern const struct weft_path weft_verbs_path;
static struct weft_fabric fabric;

/* Links */

static struct ibv_qp *make_queue_pair(struct weft_rc_link *link, struct ibv_qp_init_attr *wanted)
{
    struct ibv_qp *queue_pair = weft_verbs.ibv_create_qp(link->adapter->domain, wanted);
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_INIT,
                                     .pkey_index = weft_port_of(link->call)->pkey_index,
                                     .port_num = weft_port_of(link->call)->number,
                                     .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
    int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    int error = queue_pair ? weft_verbs.ibv_modify_qp(queue_pair, &attributes, mask) : 0;
    if (!error)
        return queue_pair;
    weft_verbs.ibv_destroy_qp(queue_pair);
    errno = error;
    return NULL;
}

/* So that a stray packet of an earlier job, to the same queue pair number, is out of sequence. */
static uint32_t first_packet_number(uint32_t queue_pair)
{
    return ((uint32_t)weft_job.number + queue_pair) * 2654435761U >> 8;
}

static int connect_queue_pair(struct weft_rc_link *link, uint32_t peer_queue_pair)
{
    const struct weft_port_address *peer = link->call->address;
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTR,
                                     .ah_attr = weft_port_route(weft_port_of(link->call), peer),
                                     .path_mtu =
                                         weft_min(weft_port_of(link->call)->address.mtu, peer->mtu),
                                     .dest_qp_num = peer_queue_pair,
                                     .rq_psn = first_packet_number(peer_queue_pair),
                                     .sq_psn = first_packet_number(link->queue_pair->qp_num),
                                     .min_rnr_timer = WEFT_BUSY_TIMER_CODE,
                                     .rnr_retry = WEFT_BUSY_RETRIES,
                                     .timeout = WEFT_ACK_TIMEOUT_CODE,
                                     .retry_cnt = WEFT_RETRIES,
                                     .max_rd_atomic = 1,
                                     .max_dest_rd_atomic = 1};
    int error = weft_verbs.ibv_modify_qp(link->queue_pair, &attributes,
                                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
                                             IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (error)
        return error;
    attributes.qp_state = IBV_QPS_RTS;
    return weft_verbs.ibv_modify_qp(link->queue_pair, &attributes,
                                    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
                                        IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
}

/* For weft_reason(). The link stays, stopped, so that later offers are refused. */
static void fail(struct weft_call *call)
{
    if (call->attempt)
        weft_rc_link_fail(call->attempt);
    if (call->contact->wanted && !call->up)
        weft_call_give_up(call);
}

static void fail_here(struct weft_call *call)
{
    weft_warn_once("a verbs connection could not be made: %s", weft_reason());
    fail(call);
}

static struct verbs_link *link_for(struct weft_call *call)
{
    if (!call->attempt) {
        call->chosen = true;
        call->attempt = weft_alloc_zeroed(1, sizeof(struct verbs_link));
        if (weft_rc_link_open(call->attempt, call, make_queue_pair) != WEFT_OK)
            fail_here(call);
    }
    return call->attempt;
}

static void hang_up(struct weft_call *call)
{
    weft_rc_link_close(call->attempt);
    free(call->attempt);
}

static void knock_for(struct weft_call *call, enum weft_knock kind)
{
    const struct weft_rc_link *link = &link_for(call)->rc;
    weft_door_knock(call, link->state == WEFT_LINK_STOPPED ? WEFT_REFUSE : kind, link->number);
}

static void join(struct weft_call *call, uint32_t peer_queue_pair)
{
    struct verbs_link *link = link_for(call);
    if (link->connected || link->rc.state != WEFT_LINK_CONNECTING)
        return;
    link->connected = true;
    if ((errno = connect_queue_pair(&link->rc, peer_queue_pair))) {
        weft_pin_fail("connect a queue pair");
        fail_here(call);
    }
}

/* Calling */

static int count_echoes(const struct weft_contact *contact)
{
    int count = 0;
    for (const struct weft_call *call = contact->calls; call != contact->calls_end; call++)
        count += call->promising;
    return count;
}

static bool is_probing(const struct weft_call *call)
{
    return !call->hopeless && !call->promising && weft_call_unused_ports(call);
}

static void stop_probing(struct weft_contact *contact)
{
    for (struct weft_call *call = contact->calls; call != contact->calls_end; call++)
        if (is_probing(call)) {
            if (count_echoes(contact))
                weft_fail(WEFT_FAILED, "nothing answers over it");
            else
                weft_fail(WEFT_FAILED, "no port there has answered for %d s", SILENCE_MS / 1000);
            fail(call);
        }
}

/* Once a port has echoed, contact->waited_ms counts from then. */
static void next_round(struct weft_contact *contact)
{
    int echoes = count_echoes(contact);
    bool waiting = false;
    if (contact->waited_ms > (echoes ? STRAGGLER_MS : SILENCE_MS))
        stop_probing(contact);
    weft_contact_choose(contact, contact->waited_ms >= SHARING_MS ||
                                     echoes == contact->calls_end - contact->calls);
    for (struct weft_call *call = contact->calls; call != contact->calls_end; call++) {
        waiting |= !call->hopeless && (call->chosen ? !call->up : weft_call_unused_ports(call) > 0);
        if (is_probing(call))
            weft_door_knock(call, WEFT_PROBE, 0);
        if (!call->chosen || call->up)
            continue;
        knock_for(call, WEFT_OFFER);
        struct verbs_link *link = call->attempt;
        bool is_silent = (link->silent_ms += contact->pause_ms) > SILENCE_MS;
        if (call->chosen && (is_silent || link->rc.state == WEFT_LINK_STOPPED)) {
            weft_fail(WEFT_FAILED,
                      is_silent ? "the other end has stopped answering" : "its queue pair failed");
            fail(call);
        }
    }
    size_t pause_ms = weft_max((size_t)contact->waited_ms, FIRST_PAUSE_MS);
    if (waiting)
        weft_contact_pause(contact, (int)weft_min(pause_ms, LONGEST_PAUSE_MS));
}

/* Answering */

static void take_first_echo(struct weft_call *call)
{
    struct weft_contact *contact = call->contact;
    call->promising = true;
    if (count_echoes(contact) == 1) {
        contact->waited_ms = 0;
        weft_contact_pause(contact, FIRST_PAUSE_MS);
    }
    if (count_echoes(contact) == contact->calls_end - contact->calls)
        next_round(contact);
}

void weft_door_answer(struct weft_call *call, enum weft_knock kind, uint32_t queue_pair)
{
    struct verbs_link *link = call->attempt;
    if (link)
        link->silent_ms = 0;
    if (kind == WEFT_ECHO && !call->promising && call->contact->wanted) {
        take_first_echo(call);
    } else if (kind == WEFT_OFFER) {
        join(call, queue_pair);
        knock_for(call, WEFT_ACCEPT);
    } else if (link && kind == WEFT_ACCEPT) {
        join(call, queue_pair);
        weft_rc_link_up(&link->rc);
    } else if (link && kind == WEFT_REFUSE) {
        weft_fail(WEFT_FAILED, "the other end could not make its queue pair");
        fail(call);
    }
}

/* The path */

static weft_status find_ports(void)
{
    weft_status status = weft_verbs_load();
    if (status != WEFT_OK)
        return status;
    struct ibv_device **devices = weft_verbs.ibv_get_device_list(NULL);
    for (struct ibv_device **device = devices; device && *device; device++)
        weft_fabric_add_ports(&fabric, *device, weft_verbs.ibv_open_device(*device));
    if (devices)
        weft_verbs.ibv_free_device_list(devices);
    for (struct weft_port *port = fabric.ports; port != fabric.ports_end; port++)
        if (port->address.kind == WEFT_IWARP)
            weft_port_refuse(port, WEFT_PORT_UNWANTED, "iWARP needs the rdmacm path");
    return fabric.ports ? WEFT_OK : weft_verbs_explain_absence();
}

static void release_port(struct weft_port *port)
{
    if (port->context && port->number == 1)
        weft_verbs.ibv_close_device(port->context);
}

static struct weft_fabric fabric = {.contacts = {.path = &weft_verbs_path,
                                                 .pair_up = weft_fabric_pair_up,
                                                 .advance = next_round,
                                                 .hang_up = hang_up},
                                    .find_ports = find_ports,
                                    .release_port = release_port,
                                    .open_port = weft_door_open,
                                    .close_port = weft_door_close};

static weft_status verbs_survey(void (*show)(const struct weft_rail *rail))
{
    return weft_fabric_survey(&fabric, show);
}

static weft_status verbs_open(void)
{
    return weft_fabric_open(&fabric);
}

static weft_status verbs_connect(int rank)
{
    return weft_contacts_connect(&fabric.contacts, rank);
}

static void verbs_close(void)
{
    /* A job may be over before a dead port's time is. */
    for (int rank = 0; fabric.contacts.by_rank && rank < weft_job.size; rank++) {
        struct weft_contact *contact = fabric.contacts.by_rank[rank];
        if (contact && count_echoes(contact) && contact->waited_ms >= SHARING_MS)
            stop_probing(contact);
    }
    weft_fabric_close(&fabric);
}

const struct weft_path weft_verbs_path = {.name = "verbs",
                                          .survey = verbs_survey,
                                          .open = verbs_open,
                                          .connect = verbs_connect,
                                          .progress = weft_fabric_progress,
                                          .arm = weft_fabric_arm,
                                          .idle = weft_fabric_idle,
                                          .close = verbs_close};
