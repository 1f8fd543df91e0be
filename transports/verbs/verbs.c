/* The verbs path. A caller probes every pair of ports that might work, chooses among those that
 * echo, and offers a queue pair on each. An offer is answered alike whether or not it crossed
 * another, so two ranks that call each other need no tie-break. */
#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "transports/verbs/door.h"

#include <errno.h>
#include <stdlib.h>

/* Times count only the rounds that were made, so a caller that was away accuses nobody. */
enum {
    FIRST_ROUND_MS = 10,
    LONGEST_ROUND_MS = 1000,
    SHARING_MS = 150,    /* from the first echo until a port may be used twice */
    STRAGGLER_MS = 3000, /* from the first echo until a silent port is passed over */
    SILENCE_MS = 15000
};

struct verbs_link {
    struct weft_rc_link rc;
    struct weft_pair pair;
    bool connected;
    unsigned silent_ms;
    struct verbs_link *next;
};

struct contact {
    struct weft_pairing pairing;
    struct weft_pair_set echoed;
    struct verbs_link *links;
    struct weft_timer timer;
    unsigned round_ms, silent_ms, echoing_ms;
    bool any_echo, probing;
    char *failure; /* the latest */
};

extern const struct weft_path weft_verbs_path;
static weft_status open_door(struct weft_port *port);

static struct weft_fabric fabric = {
    .path = &weft_verbs_path, .open_port = open_door, .close_port = weft_door_close};
static struct ibv_context **contexts; /* ends in NULL */
static struct contact **contacts;     /* by rank */

/* Links */

static struct ibv_qp *make_queue_pair(struct weft_rc_link *link, struct ibv_qp_init_attr *wanted)
{
    struct ibv_qp *queue_pair = weft_verbs.ibv_create_qp(link->adapter->domain, wanted);
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_INIT,
                                     .pkey_index = link->port->pkey_index,
                                     .port_num = link->port->number,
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

static int connect_queue_pair(struct weft_rc_link *link, const struct weft_port_address *peer,
                              uint32_t peer_queue_pair)
{
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTR,
                                     .ah_attr = weft_port_route(link->port, peer),
                                     .path_mtu = weft_min(link->port->address.mtu, peer->mtu),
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

/* Gives up a link that is not up, for weft_reason(). */
static void give_up(struct contact *contact, struct verbs_link *link)
{
    free(contact->failure);
    contact->failure = weft_format("%s", weft_reason());
    weft_rc_link_fail(&link->rc);
    weft_warn_once("a verbs connection could not be made: %s", weft_reason());
}

static struct verbs_link *find_link(const struct contact *contact, struct weft_pair pair)
{
    struct verbs_link *link = contact->links;
    while (link && (link->pair.here != pair.here || link->pair.there != pair.there))
        link = link->next;
    return link;
}

static struct verbs_link *add_link(struct contact *contact, struct weft_pair pair)
{
    struct verbs_link *link = weft_alloc(sizeof *link);
    *link = (struct verbs_link){.pair = pair, .next = contact->links};
    contact->links = link;
    weft_pair_add(&contact->pairing.chosen, pair);
    if (weft_pairing_open_link(&contact->pairing, pair, &link->rc, make_queue_pair) != WEFT_OK)
        give_up(contact, link);
    return link;
}

static void knock_for(struct contact *contact, struct verbs_link *link, enum weft_knock_kind kind)
{
    struct weft_knock knock = {.kind = WEFT_REFUSE, .pair = link->pair};
    if (link->rc.state != WEFT_LINK_STOPPED) {
        knock.kind = kind;
        knock.queue_pair = link->rc.queue_pair->qp_num;
    }
    weft_door_knock(&contact->pairing, knock);
}

static void join(struct contact *contact, struct verbs_link *link, uint32_t peer_queue_pair)
{
    if (link->connected || link->rc.state != WEFT_LINK_CONNECTING)
        return;
    link->connected = true;
    errno =
        connect_queue_pair(&link->rc, &contact->pairing.ports[link->pair.there], peer_queue_pair);
    if (errno) {
        weft_pin_fail("connect a queue pair");
        give_up(contact, link);
    }
}

/* Calling */

static void offer_on_echoed_pairs(struct contact *contact, bool may_share)
{
    struct weft_pair pair;
    while (weft_pairing_find(&contact->pairing, &contact->echoed, 2, &pair) ||
           (may_share && weft_pairing_find(&contact->pairing, &contact->echoed, 1, &pair)))
        knock_for(contact, add_link(contact, pair), WEFT_OFFER);
}

static void probe(struct contact *contact)
{
    struct weft_pair_set left = contact->pairing.possible;
    struct weft_pair pair;
    contact->probing = false;
    while (weft_pairing_find(&contact->pairing, &left, 1, &pair)) {
        weft_pair_remove(&left, pair);
        contact->probing = true;
        if (!weft_pair_is_in(&contact->echoed, pair))
            weft_door_knock(&contact->pairing,
                            (struct weft_knock){.kind = WEFT_PROBE, .pair = pair});
    }
}

static void stop_probing(struct contact *contact)
{
    struct weft_pair pair;
    weft_fail(WEFT_FAILED, "nothing answers over it");
    if (contact->any_echo &&
        weft_pairing_find(&contact->pairing, &contact->pairing.possible, 1, &pair))
        weft_pairing_pass_over(&contact->pairing, pair);
    contact->probing = false;
}

/* Returns whether any link still waits for an answer. */
static bool repeat_offers(struct contact *contact)
{
    bool waiting = false;
    for (struct verbs_link *link = contact->links; link; link = link->next) {
        if (link->rc.state != WEFT_LINK_CONNECTING)
            continue;
        if ((link->silent_ms += contact->round_ms) > SILENCE_MS) {
            weft_fail(WEFT_FAILED, "the other end has stopped answering");
            give_up(contact, link);
        }
        knock_for(contact, link, WEFT_OFFER);
        waiting = true;
    }
    return waiting;
}

static void conclude(const struct contact *contact)
{
    for (const struct verbs_link *link = contact->links; link; link = link->next)
        if (link->rc.was_up)
            return;
    if (contact->failure)
        weft_fail(WEFT_FAILED, "%s", contact->failure);
    else
        weft_fail(WEFT_FAILED, "no port there has answered for %d s", SILENCE_MS / 1000);
    weft_path_unreachable(&weft_verbs_path, contact->pairing.rank);
}

static void next_round(struct weft_timer *timer)
{
    struct contact *contact = weft_container_of(timer, struct contact, timer);
    *(contact->any_echo ? &contact->echoing_ms : &contact->silent_ms) += contact->round_ms;
    bool waiting = repeat_offers(contact);
    if (contact->probing) {
        const struct verbs_link *newest = contact->links;
        offer_on_echoed_pairs(contact, contact->echoing_ms >= SHARING_MS);
        waiting |= contact->links != newest;
        probe(contact);
    }
    if (contact->probing && (contact->silent_ms > SILENCE_MS || contact->echoing_ms > STRAGGLER_MS))
        stop_probing(contact);
    contact->round_ms = (unsigned)weft_min(2 * (size_t)contact->round_ms, LONGEST_ROUND_MS);
    if (waiting || contact->probing)
        weft_timer_start(timer, contact->round_ms);
    else
        conclude(contact);
}

static struct contact *contact_of(int rank)
{
    struct weft_pairing pairing;
    if (!contacts[rank] && weft_pairing_open(&pairing, &fabric, rank) == WEFT_OK) {
        contacts[rank] = weft_alloc(sizeof **contacts);
        *contacts[rank] = (struct contact){.pairing = pairing, .timer.fire = next_round};
    }
    return contacts[rank];
}

static weft_status verbs_connect(int rank)
{
    struct contact *contact = contact_of(rank);
    if (!contact)
        return WEFT_ABSENT;
    probe(contact);
    weft_timer_start(&contact->timer, contact->round_ms = FIRST_ROUND_MS);
    return WEFT_OK;
}

/* Answering */

static void take_echo(struct contact *contact, struct weft_pair pair)
{
    if (!contact->any_echo && contact->probing)
        weft_timer_start(&contact->timer, contact->round_ms = FIRST_ROUND_MS);
    contact->any_echo = true;
    weft_pair_add(&contact->echoed, pair);
    if (contact->probing &&
        memcmp(&contact->echoed, &contact->pairing.possible, sizeof contact->echoed) == 0)
        offer_on_echoed_pairs(contact, true);
}

static void answer(const struct weft_knock *knock)
{
    struct contact *contact = contact_of(knock->rank);
    if (!contact || !weft_pair_is_in(&contact->pairing.possible, knock->pair))
        return;
    struct verbs_link *link = find_link(contact, knock->pair);
    if (link)
        link->silent_ms = 0;
    if (knock->kind == WEFT_ECHO) {
        take_echo(contact, knock->pair);
    } else if (knock->kind == WEFT_OFFER) {
        link = link ? link : add_link(contact, knock->pair);
        join(contact, link, knock->queue_pair);
        knock_for(contact, link, WEFT_ACCEPT);
    } else if (link && knock->kind == WEFT_ACCEPT) {
        join(contact, link, knock->queue_pair);
        weft_rc_link_up(&link->rc);
    } else if (link) {
        weft_fail(WEFT_FAILED, "the other end could not make its queue pair");
        weft_rc_link_fail(&link->rc);
        if (!contact->failure)
            contact->failure = weft_format("%s", weft_reason());
    }
}

/* The path */

static weft_status open_door(struct weft_port *port)
{
    return weft_door_open(port, answer);
}

static weft_status find_ports(void)
{
    weft_status status = weft_verbs_load();
    if (status != WEFT_OK)
        return status;
    int count = 0;
    struct ibv_device **devices = weft_verbs.ibv_get_device_list(&count);
    contexts = weft_alloc_zeroed((size_t)count + 1, sizeof(struct ibv_context *));
    for (int i = 0, opened = 0; devices && i < count; i++) {
        contexts[opened] = weft_verbs.ibv_open_device(devices[i]);
        weft_fabric_add_ports(&fabric, devices[i], contexts[opened]);
        opened += contexts[opened] != NULL;
    }
    if (devices)
        weft_verbs.ibv_free_device_list(devices);
    for (unsigned i = 0; i < fabric.port_count; i++)
        if (fabric.ports[i].address.kind == WEFT_IWARP)
            weft_port_refuse(&fabric.ports[i], WEFT_PORT_UNWANTED, "iWARP needs the rdmacm path");
    return fabric.port_count ? WEFT_OK : weft_verbs_explain_absence();
}

static void close_contact(struct contact *contact)
{
    /* A job may be over before a dead port's time is. */
    if (contact->probing && contact->echoing_ms >= SHARING_MS)
        stop_probing(contact);
    weft_timer_stop(&contact->timer);
    while (contact->links) {
        struct verbs_link *link = contact->links;
        contact->links = link->next;
        weft_rc_link_close(&link->rc);
        free(link);
    }
    free(contact->pairing.ports);
    free(contact->failure);
    free(contact);
}

static void verbs_close(void)
{
    for (int rank = 0; contacts && rank < weft_job.size; rank++)
        if (contacts[rank])
            close_contact(contacts[rank]);
    weft_fabric_close(&fabric);
    for (struct ibv_context **context = contexts; context && *context; context++)
        weft_verbs.ibv_close_device(*context);
    free((void *)contacts);
    free((void *)contexts);
    contacts = NULL;
    contexts = NULL;
}

static weft_status verbs_survey(void (*show)(const struct weft_rail *rail))
{
    weft_status status = find_ports();
    weft_fabric_show(&fabric, show);
    verbs_close();
    return status;
}

static weft_status verbs_open(void)
{
    weft_status status = find_ports();
    if (status == WEFT_OK)
        status = weft_fabric_open(&fabric);
    if (status == WEFT_OK)
        contacts = weft_alloc_zeroed((size_t)weft_job.size, sizeof(struct contact *));
    else
        verbs_close();
    return status;
}

static bool verbs_progress(void)
{
    return weft_fabric_progress(&fabric);
}

static int verbs_arm(void)
{
    return weft_fabric_arm(&fabric);
}

static bool verbs_idle(void)
{
    return weft_fabric_idle(&fabric);
}

const struct weft_path weft_verbs_path = {.name = "verbs",
                                          .survey = verbs_survey,
                                          .open = verbs_open,
                                          .connect = verbs_connect,
                                          .progress = verbs_progress,
                                          .arm = verbs_arm,
                                          .idle = verbs_idle,
                                          .close = verbs_close};
