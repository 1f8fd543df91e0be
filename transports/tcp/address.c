#include "transports/tcp/address.h"

#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/message.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOOPBACK = 0 };

/* IPv4 addresses are held in their IPv6 form. */
struct address {
    struct in6_addr ip;
    uint32_t megabits;
    uint32_t rail;
};

/* What a rank publishes, in network byte order, up to its last address. */
struct card {
    char network_stack[56]; /* equal where loopback is shared */
    in_port_t port, closed_port;
    struct address addresses[WEFT_TCP_MAX_ADDRESSES];
};

static struct weft_rail rails[1 + WEFT_TCP_MAX_ADDRESSES];
static size_t rail_count;
static struct card own;
static struct in6_addr netmasks[WEFT_TCP_MAX_ADDRESSES];
static size_t address_count;

static struct in6_addr ip_of(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return ((const struct sockaddr_in6 *)address)->sin6_addr;
    struct in6_addr ip = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    ip.s6_addr32[3] = ((const struct sockaddr_in *)address)->sin_addr.s_addr;
    return ip;
}

static union weft_socket_address socket_address(const struct in6_addr *ip, in_port_t port)
{
    if (IN6_IS_ADDR_V4MAPPED(ip))
        return (union weft_socket_address){
            .v4 = {.sin_family = AF_INET, .sin_port = port, .sin_addr = {ip->s6_addr32[3]}}};
    return (union weft_socket_address){
        .v6 = {.sin6_family = AF_INET6, .sin6_port = port, .sin6_addr = *ip}};
}

const char *weft_tcp_address_text(const union weft_socket_address *address)
{
    static char text[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_INET)
        return inet_ntop(AF_INET, &address->v4.sin_addr, text, sizeof text);
    return inet_ntop(AF_INET6, &address->v6.sin6_addr, text, sizeof text);
}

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

static void read_text(const char *path, char *text, size_t room)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t bytes = fd < 0 ? 0 : read(fd, text, room - 1);
    text[bytes > 0 ? bytes : 0] = '\0';
    if (fd >= 0)
        close(fd);
}

static long interface_number(const char *name, const char *attribute)
{
    char path[128];
    char text[24];
    snprintf(path, sizeof path, "/sys/class/net/%s/%s", name, attribute);
    read_text(path, text, sizeof text);
    return text[0] != '\0' ? strtol(text, NULL, 10) : -1;
}

/* An IPv4 alias, "eth0:1", belongs to its interface. */
static bool is_address_of(const struct ifaddrs *entry, const char *name)
{
    size_t length = strcspn(entry->ifa_name, ":");
    if (entry->ifa_addr == NULL || length != strlen(name) ||
        memcmp(entry->ifa_name, name, length) != 0)
        return false;
    if (entry->ifa_addr->sa_family == AF_INET)
        return true;
    return entry->ifa_addr->sa_family == AF_INET6 &&
           !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)entry->ifa_addr)->sin6_addr);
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
    long speed = interface_number(rail.name, "speed");
    rail.megabits = speed > 0 ? (uint32_t)speed : 0;
    rail.numa_node = (int)interface_number(rail.name, "device/numa_node");
    snprintf(rail.note, sizeof rail.note, "%s",
             weft_tcp_address_text((const union weft_socket_address *)all->ifa_addr));
    rail.usable = true;
    weft_rail_allowed(&rail);
    return rail;
}

static weft_status each_interface(void (*visit)(const struct weft_rail *, const struct ifaddrs *))
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return weft_fail(WEFT_FAILED, "cannot list the network interfaces: %s", strerror(errno));
    weft_status status = weft_fail(WEFT_ABSENT, "there is no network interface but loopback");
    for (const struct ifaddrs *entry = all; entry != NULL; entry = entry->ifa_next) {
        bool is_interface = entry->ifa_addr == NULL || entry->ifa_addr->sa_family == AF_PACKET;
        if (is_interface && (entry->ifa_flags & IFF_LOOPBACK) == 0) {
            struct weft_rail rail = describe(all, entry);
            visit(&rail, all);
            status = WEFT_OK;
        }
    }
    freeifaddrs(all);
    return status;
}

static void (*surveyor)(const struct weft_rail *rail);

static void show_interface(const struct weft_rail *rail, const struct ifaddrs *all)
{
    (void)all;
    surveyor(rail);
}

weft_status weft_tcp_survey(void (*show)(const struct weft_rail *rail))
{
    surveyor = show;
    return each_interface(show_interface);
}

static void adopt_interface(const struct weft_rail *rail, const struct ifaddrs *all)
{
    if (!rail->usable || address_count == WEFT_TCP_MAX_ADDRESSES)
        return;
    for (; all != NULL && address_count < WEFT_TCP_MAX_ADDRESSES; all = all->ifa_next) {
        if (!is_address_of(all, rail->name))
            continue;
        netmasks[address_count] = ip_of(all->ifa_netmask);
        if (all->ifa_addr->sa_family == AF_INET)
            memset(&netmasks[address_count], 0xff, 12);
        own.addresses[address_count++] = (struct address){
            ip_of(all->ifa_addr), htonl(rail->megabits), htonl((uint32_t)rail_count)};
    }
    rails[rail_count++] = *rail;
}

weft_status weft_tcp_publish(in_port_t port, in_port_t closed_port)
{
    rails[LOOPBACK] = (struct weft_rail){.name = "lo", .usable = true};
    rail_count = 1;
    address_count = 0;
    if (weft_job.node_count > 1 && each_interface(adopt_interface) == WEFT_FAILED)
        return WEFT_FAILED;

    char boot[37];
    struct stat network = {0};
    read_text("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    stat("/proc/self/ns/net", &network);
    snprintf(own.network_stack, sizeof own.network_stack, "%s %x", boot, (unsigned)network.st_ino);
    own.port = port;
    own.closed_port = closed_port;
    return weft_job_publish(
        "tcp", &own, offsetof(struct card, addresses) + address_count * sizeof(struct address));
}

const struct weft_rail *weft_tcp_rail(unsigned number)
{
    return number < rail_count ? &rails[number] : NULL;
}

/* Which of our addresses the kernel would send from, or -1. Sends nothing. */
static int source_for(const union weft_socket_address *to)
{
    union weft_socket_address from = {0};
    socklen_t length = sizeof from;
    int fd = weft_tcp_socket(to->any.sa_family, SOCK_DGRAM);
    if (fd < 0)
        return -1;
    bool routed =
        connect(fd, &to->any, sizeof *to) == 0 && getsockname(fd, &from.any, &length) == 0;
    close(fd);
    struct in6_addr ip = ip_of(&from.any);
    for (size_t i = 0; routed && i < address_count; i++)
        if (IN6_ARE_ADDR_EQUAL(&own.addresses[i].ip, &ip))
            return (int)i;
    return -1;
}

static bool is_on_subnet(const struct in6_addr *ip, int source)
{
    for (int i = 0; i < 4; i++)
        if (((ip->s6_addr32[i] ^ own.addresses[source].ip.s6_addr32[i]) &
             netmasks[source].s6_addr32[i]) != 0)
            return false;
    return true;
}

static size_t find_routes(const struct card *card, size_t addresses, struct weft_tcp_route *routes)
{
    size_t count = 0;
    for (const struct address *it = card->addresses; it < card->addresses + addresses; it++) {
        struct weft_tcp_route route = {.to = socket_address(&it->ip, card->port),
                                       .closed_port = card->closed_port};
        int source = source_for(&route.to);
        /* An address that both nodes have, like a container bridge's, leads back here. */
        if (source < 0 || IN6_ARE_ADDR_EQUAL(&own.addresses[source].ip, &it->ip))
            continue;
        route.rails.local = (uint8_t)ntohl(own.addresses[source].rail);
        route.rails.remote = (uint8_t)ntohl(it->rail);
        route.megabits = (uint32_t)weft_min(ntohl(it->megabits), rails[route.rails.local].megabits);
        route.preferred = is_on_subnet(&it->ip, source);
        for (size_t i = 0; i < count; i++)
            if (routes[i].preferred && routes[i].rails.remote == route.rails.remote)
                route.preferred = false;
        routes[count++] = route;
    }
    return count;
}

weft_status weft_tcp_routes(int rank, struct weft_tcp_route routes[WEFT_TCP_MAX_ADDRESSES],
                            size_t *count)
{
    void *published;
    size_t bytes;
    *count = 0;
    if (weft_job_fetch(rank, "tcp", &published, &bytes) != WEFT_OK)
        return weft_fail(WEFT_ABSENT, "it does not use TCP");
    struct card card = {0};
    bytes = weft_min(bytes, sizeof card);
    memcpy(&card, published, bytes);
    free(published);
    size_t addresses =
        (weft_max(bytes, offsetof(struct card, addresses)) - offsetof(struct card, addresses)) /
        sizeof(struct address);

    if (memcmp(card.network_stack, own.network_stack, sizeof own.network_stack) == 0) {
        routes[(*count)++] =
            (struct weft_tcp_route){.to.v4 = {.sin_family = AF_INET,
                                              .sin_port = card.port,
                                              .sin_addr = {htonl(INADDR_LOOPBACK)}},
                                    .closed_port = card.closed_port,
                                    .rails = {LOOPBACK, LOOPBACK},
                                    .preferred = true};
        return WEFT_OK;
    }
    if (addresses == 0 || address_count == 0)
        return weft_fail(WEFT_ABSENT, "%s has no interface that is up and that WEFT_RAILS allows",
                         addresses == 0 ? weft_job_host_of(rank) : weft_job.host);
    *count = find_routes(&card, addresses, routes);
    if (*count == 0)
        return weft_fail(WEFT_ABSENT,
                         "no usable interface here has a route to any of its addresses");
    return WEFT_OK;
}
