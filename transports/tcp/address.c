#include "transports/tcp/address.h"

#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "transports/engine/sysfs.h"

#include <errno.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOOPBACK = 0 };

struct address {
    struct in6_addr ip;
    uint32_t megabits;
    uint8_t rail, subnet_bits;
};

/* What a rank publishes, in network byte order, up to its last address. None is loopback's. */
struct card {
    char network_stack[56]; /* equal where loopback is shared */
    in_port_t port, closed_port;
    struct address addresses[WEFT_TCP_MAX_ADDRESSES];
};

static struct weft_rail rails[1 + WEFT_TCP_MAX_ADDRESSES] = {
    [LOOPBACK] = {.name = "lo", .usable = true}};
static size_t rail_count = 1;
static struct card own;
static size_t address_count;

void weft_tcp_need_descriptors(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t old = limit.rlim_cur;
    limit.rlim_cur = limit.rlim_max;
    if (old == limit.rlim_max || setrlimit(RLIMIT_NOFILE, &limit) != 0)
        weft_die(1,
                 "cannot open another TCP connection: the limit of %llu open files is reached.\n"
                 "Raise 'ulimit -n' on this host.",
                 (unsigned long long)old);
}

int weft_tcp_socket(int family, int type)
{
    int fd;
    while ((fd = socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) < 0 && errno == EMFILE)
        weft_tcp_need_descriptors();
    return fd;
}

/* An IPv4 alias, "eth0:1", belongs to its interface. */
static bool is_address_of(const struct ifaddrs *entry, const char *name)
{
    size_t length = strcspn(entry->ifa_name, ":");
    return weft_has_global_ip(entry) && length == strlen(name) &&
           memcmp(entry->ifa_name, name, length) == 0;
}

static struct weft_rail describe(const struct ifaddrs *all, const struct ifaddrs *interface)
{
    bool up = (interface->ifa_flags & IFF_RUNNING) != 0;
    struct weft_rail rail = {.state = up ? "up" : "down", .numa_node = -1};
    snprintf(rail.name, sizeof rail.name, "%s", interface->ifa_name);
    while (all != NULL && !is_address_of(all, rail.name))
        all = all->ifa_next;
    if (!up || all == NULL) {
        snprintf(rail.note, sizeof rail.note, up ? "it has no address" : "its link is down");
        return rail;
    }
    int speed = atoi(weft_sysfs_line("/sys/class/net/%s/speed", rail.name));
    rail.megabits = speed > 0 ? (uint32_t)speed : 0;
    rail.numa_node = atoi(weft_sysfs_line("/sys/class/net/%s/device/numa_node", rail.name));
    snprintf(rail.note, sizeof rail.note, "%s", weft_ip_text(weft_ip_of(all->ifa_addr)));
    rail.usable = true;
    weft_rail_allowed(&rail);
    return rail;
}

static void adopt(const struct weft_rail *rail, const struct ifaddrs *all)
{
    for (; all != NULL && address_count < WEFT_TCP_MAX_ADDRESSES; all = all->ifa_next) {
        struct in6_addr ip = weft_ip_of(all->ifa_addr);
        if (is_address_of(all, rail->name))
            own.addresses[address_count++] = (struct address){
                ip, htonl(rail->megabits), (uint8_t)rail_count, weft_subnet_bits(ip)};
    }
    rails[rail_count++] = *rail;
}

/* With no `show`, takes the usable interfaces into use. */
weft_status weft_tcp_survey(void (*show)(const struct weft_rail *rail))
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return weft_fail(WEFT_FAILED, "cannot list the network interfaces: %s", strerror(errno));
    weft_status status = weft_fail(WEFT_ABSENT, "there is no network interface but loopback");
    for (const struct ifaddrs *entry = all; entry != NULL; entry = entry->ifa_next) {
        bool is_interface = entry->ifa_addr == NULL || entry->ifa_addr->sa_family == AF_PACKET;
        if (!is_interface || entry->ifa_flags & IFF_LOOPBACK)
            continue;
        struct weft_rail rail = describe(all, entry);
        if (show != NULL)
            show(&rail);
        else if (rail.usable && address_count < WEFT_TCP_MAX_ADDRESSES)
            adopt(&rail, all);
        status = WEFT_OK;
    }
    freeifaddrs(all);
    return status;
}

weft_status weft_tcp_publish(in_port_t port, in_port_t closed_port)
{
    if (weft_job.node_count > 1 && weft_tcp_survey(NULL) == WEFT_FAILED)
        return WEFT_FAILED;

    struct stat network = {0};
    stat("/proc/self/ns/net", &network);
    snprintf(own.network_stack, sizeof own.network_stack, "%.36s %x",
             weft_sysfs_line("/proc/sys/kernel/random/boot_id"), (unsigned)network.st_ino);
    own.port = port;
    own.closed_port = closed_port;
    return weft_job_publish(
        "tcp", &own, offsetof(struct card, addresses) + address_count * sizeof(struct address));
}

const struct weft_rail *weft_tcp_rail(unsigned number)
{
    return number < rail_count ? &rails[number] : NULL;
}

/* Which of our addresses the kernel would send from, or NULL. Sends nothing. */
static const struct address *source_for(union weft_socket_address to)
{
    union weft_socket_address from = {0};
    int fd = weft_tcp_socket(to.any.sa_family, SOCK_DGRAM);
    if (fd < 0)
        return NULL;
    if (connect(fd, &to.any, sizeof to) == 0)
        getsockname(fd, &from.any, &(socklen_t){sizeof from});
    close(fd);
    struct in6_addr ip = weft_ip_of(&from.any);
    for (size_t i = 0; i < address_count; i++)
        if (IN6_ARE_ADDR_EQUAL(&own.addresses[i].ip, &ip))
            return &own.addresses[i];
    return NULL;
}

static size_t find_routes(const struct card *card, struct weft_tcp_route *routes)
{
    size_t count = 0;
    for (const struct address *it = card->addresses;
         it < card->addresses + WEFT_TCP_MAX_ADDRESSES && it->rail != LOOPBACK; it++) {
        const struct address *source = source_for(weft_socket_address(it->ip, card->port));
        /* An address that both nodes have, like a container bridge's, leads back here. */
        if (source == NULL || IN6_ARE_ADDR_EQUAL(&source->ip, &it->ip))
            continue;
        struct weft_tcp_route route = {
            .ip = it->ip,
            .port = card->port,
            .closed_port = card->closed_port,
            .rails = {source->rail, it->rail},
            .megabits = (uint32_t)weft_min(ntohl(it->megabits), ntohl(source->megabits)),
            .preferred = weft_share_subnet(it->ip, source->ip, source->subnet_bits)};
        for (size_t i = 0; i < count; i++)
            route.preferred &= !routes[i].preferred || routes[i].rails.remote != it->rail;
        routes[count++] = route;
    }
    return count;
}

size_t weft_tcp_routes(int rank, struct weft_tcp_route routes[WEFT_TCP_MAX_ADDRESSES])
{
    void *published;
    size_t bytes;
    if (weft_job_fetch(rank, "tcp", &published, &bytes) != WEFT_OK) {
        weft_fail(WEFT_ABSENT, "it does not use TCP");
        return 0;
    }
    struct card card = {0};
    memcpy(&card, published, weft_min(bytes, sizeof card));
    free(published);
    if (memcmp(card.network_stack, own.network_stack, sizeof own.network_stack) == 0) {
        routes[0] =
            (struct weft_tcp_route){.ip.s6_addr32 = {0, 0, htonl(0xffff), htonl(INADDR_LOOPBACK)},
                                    .port = card.port,
                                    .closed_port = card.closed_port,
                                    .rails = {LOOPBACK, LOOPBACK},
                                    .preferred = true};
        return 1;
    }
    if (card.addresses[0].rail == LOOPBACK || address_count == 0)
        weft_fail(WEFT_ABSENT, "%s has no interface that is up and that WEFT_RAILS allows",
                  card.addresses[0].rail == LOOPBACK ? weft_job_host_of(rank) : weft_job.host);
    else
        weft_fail(WEFT_ABSENT, "no usable interface here has a route to any of its addresses");
    return find_routes(&card, routes);
}
