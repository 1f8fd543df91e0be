/* The udapl path: connections at first use, one for each pair of ports. The other end is known by
 * the hello in its private data alone, since the ports that providers report are not reliable. */
#include "runtime/job.h"
#include "runtime/message.h"
#include "transports/udapl/links.h"
#include "transports/udapl/registry.h"

#include <endian.h>
#include <stdlib.h>
#include <unistd.h>

enum { CLOSING_MS = 3000 }; /* spent in full only on a dead rail */

extern const struct weft_path weft_udapl_path;

static struct weft_udapl_provider *providers[WEFT_MOST_PORTS];
static struct weft_udapl_offer own;
static bool closing;

static weft_status pair_up(struct weft_contact *contact)
{
    const struct weft_udapl_address *addresses = contact->addresses;
    size_t bytes = weft_min(contact->address_bytes, sizeof own.addresses);
    struct weft_udapl_offer theirs = {.count = (int)(bytes / sizeof *addresses)};
    memcpy(theirs.addresses, addresses, bytes);
    bool lower = weft_job.rank < contact->rank;
    struct weft_udapl_pair pairs[WEFT_MOST_PORTS];
    int count = weft_udapl_pair_up(lower ? &own : &theirs, lower ? &theirs : &own, pairs);
    for (int i = 0; i < count; i++) {
        unsigned here = (unsigned)(lower ? pairs[i].lower : pairs[i].higher);
        unsigned there = (unsigned)(lower ? pairs[i].higher : pairs[i].lower);
        weft_contact_add(contact, here, there, &providers[here]->rail, &addresses[there]);
    }
    return count
               ? WEFT_OK
               : weft_fail(WEFT_ABSENT, "the two hosts have opened no uDAPL providers of one kind "
                                        "(cma, scm or ucm); name some in WEFT_DAT_PROVIDERS");
}

static void note_start(struct weft_udapl_link *link, weft_status status)
{
    link->live = status == WEFT_OK;
    if (!link->live)
        weft_udapl_link_fail(link);
}

static void dial(struct weft_call *call)
{
    struct weft_udapl_address remote = *(const struct weft_udapl_address *)call->address;
    struct weft_udapl_link *link = weft_udapl_link_create(call);
    if (!link)
        return;
    weft_call_seal(call, NULL);
    note_start(link,
               WEFT_DAT_TRY(dat_ep_connect, link->endpoint, &remote.adapter.any,
                            le16toh(remote.qualifier), DAT_TIMEOUT_INFINITE, sizeof call->hello,
                            &call->hello, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

static struct weft_contacts contacts = {
    .path = &weft_udapl_path, .pair_up = pair_up, .advance = weft_contact_dial, .dial = dial};

static weft_status connect_to(int rank)
{
    return weft_contacts_connect(&contacts, rank);
}

static struct weft_hello hello_in(const void *data, DAT_COUNT bytes)
{
    struct weft_hello hello = {0};
    if (data && bytes >= (DAT_COUNT)sizeof hello)
        memcpy(&hello, data, sizeof hello);
    return hello;
}

/* A request of our own that this one replaces is left for the other end to reject: cma frees one
 * that is withdrawn, while it still waits in that end's queue. */
static void answer(struct weft_udapl_provider *provider, DAT_CR_HANDLE request)
{
    DAT_CR_PARAM details = {0};
    weft_dat.dat_cr_query(request, DAT_CR_FIELD_ALL, &details);
    struct weft_hello hello = hello_in(details.private_data, details.private_data_size);
    struct weft_call *call = closing ? NULL : weft_call_asked_for(&contacts, &hello);
    struct weft_udapl_link *link = call && call->rail == &provider->rail && weft_call_accept(call)
                                       ? weft_udapl_link_create(call)
                                       : NULL;
    if (!link) {
        weft_dat.dat_cr_reject(request, 0, NULL);
        return;
    }
    weft_call_seal(call, &hello);
    weft_udapl_link_receive(link);
    note_start(link, WEFT_DAT_TRY(dat_cr_accept, request, link->endpoint, sizeof call->hello,
                                  &call->hello));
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

static void connection_changed(DAT_EVENT_NUMBER event, const DAT_CONNECTION_EVENT_DATA *data)
{
    struct weft_udapl_link *link = weft_udapl_link_of(data->ep_handle);
    if (!link)
        return;
    link->live &= event == DAT_CONNECTION_EVENT_ESTABLISHED;
    link->rejected |= event == DAT_CONNECTION_EVENT_PEER_REJECTED;
    const struct weft_call *call = link->call;
    struct weft_hello reply = hello_in(data->private_data, data->private_data_size);
    if (link->live && !link->stopped && !closing && call->attempt == link &&
        (!call->dialing || weft_hello_sender(&reply, &call->hello) >= 0)) {
        weft_udapl_link_established(link);
    } else {
        weft_fail(WEFT_FAILED, "%s", describe_ending(event));
        weft_udapl_link_fail(link);
    }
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
    if (own.count == WEFT_MOST_PORTS)
        return weft_fail(WEFT_FAILED, "%d others are open already", own.count);
    struct weft_udapl_address *address = &provider->address;
    address->port = (uint8_t)own.count;
    for (int i = 0; i < own.count; i++) {
        const struct weft_udapl_address *other = &own.addresses[i];
        if (strcmp(providers[i]->rail.name, provider->rail.name) != 0)
            continue;
        if (other->kind == address->kind && IN6_ARE_ADDR_EQUAL(&other->network, &address->network))
            return weft_fail(WEFT_FAILED, "it is the same as %s", providers[i]->name);
        address->port = other->port;
    }
    if (weft_udapl_listen(provider) != WEFT_OK)
        return WEFT_FAILED;
    own.addresses[own.count] = *address;
    providers[own.count++] = provider;
    return WEFT_OK;
}

/* Every connection ends first, and every request gets its answer. A provider that is closed sooner
 * frees what its thread is about to use, here or at the other end. */
static void close_path(void)
{
    closing = true;
    for (int waited_ms = 0; waited_ms < CLOSING_MS; waited_ms++) {
        for (int i = 0; i < own.count; i++)
            serve(providers[i]);
        if (weft_udapl_links_end())
            break;
        usleep(1000);
    }
    while (own.count > 0)
        weft_udapl_close(providers[--own.count]);
    weft_udapl_links_free();
    weft_contacts_close(&contacts);
}

static weft_status open_path(void)
{
    weft_status status = weft_udapl_open_all(adopt);
    if (status == WEFT_OK)
        status =
            weft_job_publish("udapl", own.addresses, (size_t)own.count * sizeof *own.addresses);
    if (status != WEFT_OK)
        close_path();
    return status;
}

static void (*show_rail)(const struct weft_rail *rail);

static weft_status show_and_close(struct weft_udapl_provider *provider)
{
    show_rail(&provider->rail);
    weft_udapl_close(provider);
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
