#include "transports/udapl/provider.h"

#include "runtime/job.h"
#include "runtime/memory.h"

#include <arpa/inet.h>
#include <endian.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    /* cma listens on the qualifier and scm on 1000 more: both stay clear of privileged ports and of
     * those that the kernel hands out. */
    FIRST_QUALIFIER = 10000,
    QUALIFIERS = 20000,
    QUALIFIER_TRIES = 1000,
    FAULT_QUEUE = 64
};

static const char *attribute(const DAT_PROVIDER_ATTR *provider, const char *name,
                             const char *if_missing)
{
    for (int i = 0; i < provider->num_provider_specific_attr; i++) {
        const DAT_NAMED_ATTR *found = &provider->provider_specific_attr[i];
        if (strcmp(found->name, name) == 0 && found->value)
            return found->value;
    }
    return if_missing;
}

static void describe(struct weft_udapl_provider *provider, const DAT_IA_ATTR *adapter,
                     const DAT_PROVIDER_ATTR *details)
{
    static const char *const kinds[] = {
        [WEFT_UDAPL_CMA] = "CMA", [WEFT_UDAPL_SCM] = "SCM", [WEFT_UDAPL_UCM] = "UCM"};
    struct weft_udapl_address *address = &provider->address;
    const char *kind = attribute(details, "DAT_IB_PROVIDER_NAME", "");
    while (address->kind < WEFT_UDAPL_OTHER && strcmp(kinds[address->kind], kind) != 0)
        address->kind++;
    memcpy(&address->adapter, adapter->ia_address_ptr, sizeof address->adapter);
    struct in6_addr ip = weft_ip_of(&address->adapter.any);
    if (address->kind == WEFT_UDAPL_CMA)
        address->network = weft_subnet_of(ip, weft_subnet_bits(ip));
    else if (inet_pton(AF_INET6, attribute(details, "DAT_IB_GID", ""), &ip) == 1)
        address->network = weft_subnet_of(ip, 64);
    provider->max_rdma = adapter->max_rdma_size;
    provider->max_events = adapter->max_evd_qlen;

    bool up = strcmp(attribute(details, "DAT_IB_PORT_STATUS", "ACTIVE"), "ACTIVE") == 0;
    struct weft_rail *rail = &provider->rail;
    *rail = (struct weft_rail){.state = up ? "up" : "down", .numa_node = -1, .usable = up};
    (void)snprintf(rail->name, sizeof rail->name, "%.40s:%.6s", adapter->adapter_name,
                   attribute(details, "DAT_IB_PORT_NUMBER", "1"));
    (void)snprintf(rail->note, sizeof rail->note, "%s%.100s", up ? "" : "the port is down, under ",
                   provider->name);
    memcpy(address->name, rail->name, sizeof address->name - 1);
    weft_rail_allowed(rail);
}

/* Closing a provider unloads its library, whose thread has been told to end but is not joined. */
static void keep_library_loaded(const DAT_PROVIDER_ATTR *details)
{
    Dl_info library;
    if (dladdr(details->provider_specific_attr, &library))
        (void)dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

struct weft_udapl_provider *weft_udapl_open(DAT_PROVIDER_INFO *entry)
{
    struct weft_udapl_provider *provider = weft_alloc(sizeof *provider);
    *provider = (struct weft_udapl_provider){.doorbell.fd = -1};
    memcpy(provider->name, entry->ia_name, sizeof provider->name);

    /* The provider's threads inherit this mask, and so leave signals to the application's. */
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    weft_status status = WEFT_DAT_TRY(dat_ia_openv, entry->ia_name, FAULT_QUEUE, &provider->faults,
                                      &provider->adapter, entry->dapl_version_major,
                                      entry->dapl_version_minor, entry->is_thread_safe);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);

    DAT_IA_ATTR adapter;
    DAT_PROVIDER_ATTR details = {0};
    if (status != WEFT_OK || WEFT_DAT_TRY(dat_ia_query, provider->adapter, NULL, DAT_IA_FIELD_ALL,
                                          &adapter, DAT_PROVIDER_FIELD_ALL, &details) != WEFT_OK) {
        weft_udapl_close(provider);
        return NULL;
    }
    keep_library_loaded(&details);
    describe(provider, &adapter, &details);
    return provider;
}

static weft_status pin_pages(struct weft_pin_domain *domain, struct weft_pin *pin)
{
    struct weft_udapl_provider *provider =
        weft_container_of(domain, struct weft_udapl_provider, pins);
    DAT_MEM_PRIV_FLAGS rights = DAT_MEM_PRIV_LOCAL_READ_FLAG;
    if (pin->writable)
        rights |= DAT_MEM_PRIV_WRITE_FLAG;
    if (WEFT_DAT_TRY(dat_lmr_create, provider->adapter, DAT_MEM_TYPE_VIRTUAL,
                     (DAT_REGION_DESCRIPTION){.for_va = pin->start}, pin->bytes, provider->zone,
                     rights, DAT_VA_TYPE_VA, &pin->handle, &pin->local_key, &pin->remote_key, NULL,
                     NULL) != WEFT_OK)
        return WEFT_NO_MEMORY; /* providers report every refusal so */
    return WEFT_OK;
}

static void unpin_pages(struct weft_pin_domain *domain, struct weft_pin *pin)
{
    (void)domain;
    weft_dat.dat_lmr_free(pin->handle);
}

/* Runs on whichever thread has the event, and only once until the next weft_udapl_rearm. */
static void ring(void *argument, DAT_EVD_HANDLE queue)
{
    (void)queue;
    struct weft_udapl_provider *provider = argument;
    atomic_store(&provider->rung, true);
    eventfd_write(provider->doorbell.fd, 1);
}

static void hush(struct weft_watch *doorbell)
{
    eventfd_t rings;
    eventfd_read(doorbell->fd, &rings);
}

void weft_udapl_rearm(struct weft_udapl_provider *provider)
{
    atomic_store(&provider->rung, false);
    weft_dat.dat_cno_modify_agent(provider->notifier, (DAT_OS_WAIT_PROXY_AGENT){provider, ring});
    DAT_EVD_HANDLE queue;
    weft_dat.dat_cno_wait(provider->notifier, 0, &queue);
}

/* dat_psp_create_any starts every process at the same number, and loops for ever on most errors. */
static weft_status take_qualifier(struct weft_udapl_provider *provider)
{
    uint32_t start = weft_job.number % QUALIFIERS + (uint32_t)weft_job.local_rank;
    for (uint32_t tried = 0; tried < QUALIFIER_TRIES; tried++) {
        uint32_t qualifier =
            FIRST_QUALIFIER + (start + tried * ((uint32_t)weft_job.local_size | 1)) % QUALIFIERS;
        DAT_PSP_HANDLE listener;
        if (WEFT_DAT_TRY(dat_psp_create, provider->adapter, qualifier, provider->requests,
                         DAT_PSP_CONSUMER_FLAG, &listener) == WEFT_OK) {
            provider->address.qualifier = htole16((uint16_t)qualifier);
            return WEFT_OK;
        }
    }
    return WEFT_FAILED;
}

weft_status weft_udapl_listen(struct weft_udapl_provider *provider)
{
    provider->pins = (struct weft_pin_domain){.pin = pin_pages, .unpin = unpin_pages};
    provider->doorbell = (struct weft_watch){eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), hush};
    if (provider->doorbell.fd < 0)
        return weft_fail(WEFT_FAILED, "eventfd: %m");
    weft_watch(&provider->doorbell, EPOLLIN);

    /* A full queue loses events, and every rank may connect at once, and then try again. */
    DAT_COUNT depth =
        (DAT_COUNT)weft_min(64 + 4 * (size_t)weft_job.size, (size_t)provider->max_events);
    weft_status status;
    if ((status = WEFT_DAT_TRY(dat_pz_create, provider->adapter, &provider->zone)) ||
        (status = WEFT_DAT_TRY(dat_cno_create, provider->adapter,
                               (DAT_OS_WAIT_PROXY_AGENT){provider, ring}, &provider->notifier)) ||
        (status = WEFT_DAT_TRY(dat_evd_create, provider->adapter, depth, provider->notifier,
                               DAT_EVD_CR_FLAG, &provider->requests)) ||
        (status = WEFT_DAT_TRY(dat_evd_create, provider->adapter, depth, provider->notifier,
                               DAT_EVD_CONNECTION_FLAG, &provider->connections)))
        return status;
    return take_qualifier(provider);
}

void weft_udapl_close(struct weft_udapl_provider *provider)
{
    if (provider->pins.pin)
        weft_pin_domain_close(&provider->pins);
    if (provider->adapter)
        weft_dat.dat_ia_close(provider->adapter, DAT_CLOSE_ABRUPT_FLAG);
    if (provider->doorbell.fd >= 0) {
        weft_watch(&provider->doorbell, 0);
        close(provider->doorbell.fd);
    }
    free(provider);
}
