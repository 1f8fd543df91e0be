/* The udapl path: connections at first use, one for each pair of ports. The other end is known by
 * the hello in its private data alone, since the ports that providers report are not reliable. */
#include "runtime/clock.h"
#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "transports/udapl/links.h"
#include "transports/udapl/registry.h"

#include <endian.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    RETRY_MS = 250,
    CLOSING_MS = 3000, /* spent in full only on a dead rail */
    REFUSALS = 4,
    CROSSINGS = 240,
    /* A request that takes this long to fail was not refused: the peer may be computing. */
    UNANSWERED_SECONDS = 10,
    SILENCES_BEFORE_WARNING = 3
};

/* One of our providers and one of a peer's. */
struct route {
    struct peer *peer;
    struct weft_udapl_provider *provider;
    struct weft_udapl_address remote;
    struct weft_udapl_link *link; /* the current attempt, or its result */
    bool dialing;                 /* the link is our own attempt */
    bool crossed;                 /* the peer turned it down in favour of its own */
    bool abandoned;
    struct weft_hello hello; /* the request's */
    uint64_t dialed_ns;
    int refusals, crossings, silences;
    struct weft_timer retry;
};

struct peer {
    int rank;
    bool wanted; /* the engine waits for a link */
    int route_count;
    struct route routes[];
};

extern const struct weft_path weft_udapl_path;

static struct weft_udapl_provider *providers[WEFT_UDAPL_MAX_PROVIDERS];
static struct weft_udapl_offer own;
static struct peer **peers; /* by rank; NULL until first use */

static void redial(struct weft_timer *retry);

static struct peer *peer_of(int rank)
{
    if (peers[rank])
        return peers[rank];
    struct weft_udapl_offer theirs = {0};
    void *value;
    size_t bytes;
    if (weft_job_fetch(rank, "udapl", &value, &bytes) == WEFT_OK) {
        bytes = weft_min(bytes, sizeof theirs.addresses);
        memcpy(theirs.addresses, value, bytes);
        theirs.count = (int)(bytes / sizeof *theirs.addresses);
        free(value);
    }
    bool lower = weft_job.rank < rank;
    struct weft_udapl_pair pairs[WEFT_UDAPL_MAX_PROVIDERS];
    int count = weft_udapl_pair_up(lower ? &own : &theirs, lower ? &theirs : &own, pairs);

    struct peer *peer = weft_alloc(sizeof *peer + (size_t)count * sizeof *peer->routes);
    *peer = (struct peer){.rank = rank, .route_count = count};
    for (int i = 0; i < count; i++)
        peer->routes[i] =
            (struct route){.peer = peer,
                           .provider = providers[lower ? pairs[i].lower : pairs[i].higher],
                           .remote = theirs.addresses[lower ? pairs[i].higher : pairs[i].lower],
                           .retry.fire = redial};
    return peers[rank] = peer;
}

static bool is_reached(const struct peer *peer)
{
    for (int i = 0; i < peer->route_count; i++)
        if (peer->routes[i].link && peer->routes[i].link->up)
            return true;
    return false;
}

static void abandon(struct route *route)
{
    struct peer *peer = route->peer;
    route->abandoned = true;
    for (int i = 0; i < peer->route_count; i++)
        if (!peer->routes[i].abandoned) {
            weft_warn_once("passing over the uDAPL provider %s, which cannot connect.\n"
                           "To rank %d on %s: %s.",
                           route->provider->name, peer->rank, weft_job_host_of(peer->rank),
                           weft_reason());
            return;
        }
    weft_fail(WEFT_FAILED,
              "the uDAPL provider %s cannot connect: %s.\n"
              "Check the fabric with dtest, or name other providers in WEFT_DAT_PROVIDERS.",
              route->provider->name, weft_reason());
    weft_path_unreachable(&weft_udapl_path, peer->rank);
}

/* After an attempt that failed for weft_reason(). */
static void try_again(struct route *route)
{
    struct peer *peer = route->peer;
    bool unanswered = route->dialing && !is_reached(peer) &&
                      weft_now_ns() - route->dialed_ns > UNANSWERED_SECONDS * 1000000000ULL;
    route->link = NULL;
    if (!peer->wanted)
        return;
    if (unanswered && ++route->silences == SILENCES_BEFORE_WARNING)
        weft_warn_once("a uDAPL connection is taking minutes; still trying.\n"
                       "Either rank %d on %s is making no MPI calls, or %s cannot reach it.",
                       peer->rank, weft_job_host_of(peer->rank), route->provider->name);
    if (unanswered ||
        (route->crossed ? ++route->crossings < CROSSINGS : ++route->refusals < REFUSALS))
        weft_timer_start(&route->retry, RETRY_MS);
    else
        abandon(route);
}

static void link_lost(struct weft_udapl_link *link)
{
    struct route *route = link->owner;
    if (link->up)
        weft_link_down(&link->link);
    else if (route->link == link)
        try_again(route);
}

static weft_status begin_attempt(struct route *route, bool dialing)
{
    route->dialing = dialing;
    route->crossed = false;
    route->dialed_ns = weft_now_ns();
    if (weft_udapl_link_create(route->provider, route->peer->rank, &route->link) != WEFT_OK)
        return WEFT_FAILED;
    route->link->link.path = &weft_udapl_path;
    route->link->link.sole = route->peer->route_count == 1;
    route->link->lost = link_lost;
    route->link->owner = route;
    return WEFT_OK;
}

static void dial(struct route *route)
{
    if (route->link)
        return;
    if (begin_attempt(route, true) != WEFT_OK) {
        try_again(route);
        return;
    }
    route->hello = (struct weft_hello){0};
    weft_hello_seal(&route->hello, route->peer->rank, NULL);
    struct sockaddr_in6 address;
    memcpy(&address, route->remote.adapter, sizeof address);
    if (WEFT_DAT_TRY(dat_ep_connect, route->link->endpoint, (DAT_IA_ADDRESS_PTR)&address,
                     le16toh(route->remote.qualifier), DAT_TIMEOUT_INFINITE, sizeof route->hello,
                     &route->hello, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG) != WEFT_OK)
        weft_udapl_link_fail(route->link);
}

static void redial(struct weft_timer *retry)
{
    dial(weft_container_of(retry, struct route, retry));
}

static weft_status connect_to(int rank)
{
    struct peer *peer = peer_of(rank);
    if (peer->route_count == 0)
        return weft_fail(WEFT_ABSENT, "the two hosts have opened no uDAPL providers of one kind "
                                      "(cma, scm or ucm); name some in WEFT_DAT_PROVIDERS");
    peer->wanted = true;
    for (int i = 0; i < peer->route_count; i++)
        dial(&peer->routes[i]);
    return WEFT_OK;
}

static int sender_of(const void *data, DAT_COUNT bytes, const struct weft_hello *answers,
                     struct weft_hello *hello)
{
    if (!data || bytes < (DAT_COUNT)sizeof *hello)
        return -1;
    memcpy(hello, data, sizeof *hello);
    return weft_hello_sender(hello, answers);
}

/* Of two requests that cross, the lower rank's stands. */
static struct route *route_to_accept(const struct weft_udapl_provider *provider, int rank)
{
    struct peer *peer = rank < 0 || rank == weft_job.rank ? NULL : peer_of(rank);
    for (int i = 0; peer && i < peer->route_count; i++) {
        struct route *route = &peer->routes[i];
        if (route->provider == provider &&
            !(route->link && (route->link->up || (route->dialing && weft_job.rank < rank))))
            return route;
    }
    return NULL;
}

static void answer(struct weft_udapl_provider *provider, DAT_CR_HANDLE request)
{
    DAT_CR_PARAM details = {0};
    struct weft_hello hello;
    weft_dat.dat_cr_query(request, DAT_CR_FIELD_ALL, &details);
    int rank = sender_of(details.private_data, details.private_data_size, NULL, &hello);
    struct route *route = route_to_accept(provider, rank);
    if (!route || begin_attempt(route, false) != WEFT_OK) {
        weft_dat.dat_cr_reject(request, 0, NULL);
        if (route)
            try_again(route);
        return;
    }
    route->abandoned = false;
    route->hello = (struct weft_hello){0};
    weft_hello_seal(&route->hello, rank, &hello);
    weft_udapl_link_receive(route->link);
    if (WEFT_DAT_TRY(dat_cr_accept, request, route->link->endpoint, sizeof route->hello,
                     &route->hello) != WEFT_OK)
        weft_udapl_link_fail(route->link);
}

static const char *describe_ending(DAT_EVENT_NUMBER event)
{
    switch (event) {
    case DAT_CONNECTION_EVENT_ESTABLISHED:
        return "a stranger answered";
    case DAT_CONNECTION_EVENT_PEER_REJECTED:
        return "the other end refused";
    case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
        return "nothing listens at the other end";
    case DAT_CONNECTION_EVENT_UNREACHABLE:
    case DAT_CONNECTION_EVENT_TIMED_OUT:
        return "the other end does not answer";
    case DAT_CONNECTION_EVENT_DISCONNECTED:
        return "the connection was closed";
    default:
        return "the connection broke";
    }
}

static struct weft_udapl_link *note_event(DAT_EVENT_NUMBER event,
                                          const DAT_CONNECTION_EVENT_DATA *data)
{
    struct weft_udapl_link *link = weft_udapl_link_of(data->ep_handle);
    if (link && event != DAT_CONNECTION_EVENT_ESTABLISHED)
        link->ended = true;
    return link;
}

static void connection_changed(DAT_EVENT_NUMBER event, const DAT_CONNECTION_EVENT_DATA *data)
{
    struct weft_udapl_link *link = note_event(event, data);
    if (!link || link->stopped || link->failure)
        return;
    struct route *route = link->owner;
    struct weft_hello reply;
    if (event == DAT_CONNECTION_EVENT_ESTABLISHED && route->link == link &&
        (!route->dialing || sender_of(data->private_data, data->private_data_size, &route->hello,
                                      &reply) == link->rank)) {
        if (route->dialing)
            weft_udapl_link_receive(link);
        weft_udapl_link_established(link, route->dialing);
        return;
    }
    if (route->link == link)
        route->crossed = event == DAT_CONNECTION_EVENT_PEER_REJECTED;
    weft_fail(WEFT_FAILED, "%s", describe_ending(event));
    weft_udapl_link_fail(link);
}

static void serve(struct weft_udapl_provider *provider)
{
    weft_udapl_links_arm(false);
    weft_udapl_rearm(provider);
    DAT_EVENT event;
    while (weft_dat.dat_evd_dequeue(provider->connections, &event) == DAT_SUCCESS)
        connection_changed(event.event_number, &event.event_data.connect_event_data);
    while (weft_dat.dat_evd_dequeue(provider->requests, &event) == DAT_SUCCESS)
        answer(provider, event.event_data.cr_arrival_event_data.cr_handle);
    /* Other faults show on the links that they concern. */
    while (weft_dat.dat_evd_dequeue(provider->faults, &event) == DAT_SUCCESS)
        if (event.event_number == DAT_ASYNC_ERROR_EVD_OVERFLOW)
            weft_die(EXIT_FAILURE, "the uDAPL provider %s has lost events: a queue overflowed",
                     provider->name);
}

static bool progress(void)
{
    bool any = false;
    for (int i = 0; i < own.count; i++)
        if (weft_unlikely(atomic_load_explicit(&providers[i]->rung, memory_order_acquire))) {
            serve(providers[i]);
            any = true;
        }
    return weft_udapl_links_progress() || any;
}

static int arm(void)
{
    weft_pin_sweep();
    weft_udapl_links_arm(true);
    return -1;
}

static weft_status adopt(struct weft_udapl_provider *provider)
{
    if (!provider->rail.usable)
        return weft_fail(WEFT_FAILED, "%s is %s", provider->rail.name,
                         strcmp(provider->rail.state, "up") ? "down" : "left out by WEFT_RAILS");
    if (own.count == WEFT_UDAPL_MAX_PROVIDERS)
        return weft_fail(WEFT_FAILED, "%d others are open already", own.count);
    struct weft_udapl_address *address = &provider->address;
    address->port = (uint8_t)own.count;
    for (int i = 0; i < own.count; i++) {
        const struct weft_udapl_address *other = &own.addresses[i];
        if (strcmp(providers[i]->rail.name, provider->rail.name) != 0)
            continue;
        if (other->kind == address->kind &&
            memcmp(other->network, address->network, sizeof other->network) == 0)
            return weft_fail(WEFT_FAILED, "it is the same as %s", providers[i]->name);
        address->port = other->port;
    }
    if (weft_udapl_listen(provider) != WEFT_OK)
        return WEFT_FAILED;
    own.addresses[own.count] = *address;
    providers[own.count++] = provider;
    return WEFT_OK;
}

/* A provider that is closed sooner frees what its thread is about to use. */
static void await_disconnects(void)
{
    for (int waited_ms = 0; waited_ms < CLOSING_MS && !weft_udapl_links_have_ended(); waited_ms++) {
        usleep(1000);
        DAT_EVENT event;
        for (int i = 0; i < own.count; i++)
            while (weft_dat.dat_evd_dequeue(providers[i]->connections, &event) == DAT_SUCCESS)
                note_event(event.event_number, &event.event_data.connect_event_data);
    }
}

static void close_path(void)
{
    weft_udapl_links_disconnect();
    await_disconnects();
    while (own.count > 0) {
        weft_udapl_close(providers[--own.count]);
        free(providers[own.count]);
    }
    weft_udapl_links_free();
    for (int rank = 0; rank < weft_job.size; rank++) {
        for (int i = 0; peers[rank] && i < peers[rank]->route_count; i++)
            weft_timer_stop(&peers[rank]->routes[i].retry);
        free(peers[rank]);
    }
    free((void *)peers);
}

static weft_status open_path(void)
{
    weft_status status = weft_udapl_open_all(adopt);
    if (status != WEFT_OK)
        return status;
    peers = weft_alloc_zeroed((size_t)weft_job.size, sizeof(struct peer *));
    status = weft_job_publish("udapl", own.addresses, (size_t)own.count * sizeof *own.addresses);
    if (status != WEFT_OK)
        close_path();
    return status;
}

static void (*show_rail)(const struct weft_rail *rail);

static weft_status show_and_close(struct weft_udapl_provider *provider)
{
    show_rail(&provider->rail);
    weft_udapl_close(provider);
    free(provider);
    return WEFT_OK;
}

static weft_status survey(void (*show)(const struct weft_rail *rail))
{
    show_rail = show;
    return weft_udapl_open_all(show_and_close);
}

const struct weft_path weft_udapl_path = {.name = "udapl",
                                          .survey = survey,
                                          .open = open_path,
                                          .connect = connect_to,
                                          .progress = progress,
                                          .arm = arm,
                                          .idle = weft_udapl_links_idle,
                                          .close = close_path};
