#include "transports/verbs/port.h"

#include "runtime/memory.h"
#include "runtime/settings.h"
#include "transports/engine/sysfs.h"

#include <endian.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum { FULL_MEMBER = 0x8000, DEFAULT_PARTITION = 0x7fff }; /* in a partition key */

void weft_port_refuse(struct weft_port *port, enum weft_port_trouble trouble, const char *format,
                      ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(port->rail.note, sizeof port->rail.note, format, arguments);
    va_end(arguments);
    port->rail.usable = false;
    port->trouble = trouble;
}

void weft_port_describe(struct weft_port *port)
{
    static const char *const kinds[] = {"InfiniBand", "RoCE v1", "RoCE v2", "iWARP"};
    const struct weft_port_address *own = &port->address;
    char details[48] = "";
    if (own->kind == WEFT_INFINIBAND)
        (void)snprintf(details, sizeof details, ", LID %u, partition %#x", le16toh(own->lid),
                       le16toh(own->pkey));
    (void)snprintf(port->rail.note, sizeof port->rail.note, "%s, %s%s, MTU %u", kinds[own->kind],
                   weft_ip_text(own->address), details, 128U << own->mtu);
}

/* What is left after the line code, which the slowest three lane rates spend a fifth on. */
static uint32_t megabits_of(const struct ibv_port_attr *attributes)
{
    static const uint32_t lanes[] = {1, 4, 8, 12, 2};
    static const uint32_t lane_rates[] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
    unsigned width = (unsigned)ffs(attributes->active_width) - 1;
    unsigned speed = (unsigned)ffs(attributes->active_speed) - 1;
    if (width >= weft_countof(lanes) || speed >= weft_countof(lane_rates))
        return 0;
    uint32_t megabits = lanes[width] * lane_rates[speed];
    return attributes->link_layer != IBV_LINK_LAYER_ETHERNET && speed < 3 ? megabits / 5 * 4
                                                                          : megabits;
}

static void locate(struct weft_port *port)
{
    int node = atoi(weft_sysfs_line("%s/device/numa_node", port->context->device->ibdev_path));
    unsigned own_node;
    port->rail.numa_node = node;
    if (node < 0 || getcpu(NULL, &own_node) || own_node == (unsigned)node)
        return;
    char *distances = (char *)weft_sysfs_line("/sys/devices/system/node/node%u/distance", own_node);
    for (int i = 0; i <= node; i++)
        port->distance = (int)strtol(distances, &distances, 10);
    port->distance = port->distance > 0 ? port->distance : 1;
}

/* Routable kinds first, and of those the one that every node is likeliest to have. */
static int merit_of_gid(const struct ibv_gid_entry *entry)
{
    struct in6_addr ip;
    memcpy(&ip, &entry->gid, sizeof ip);
    int family = IN6_IS_ADDR_V4MAPPED(&ip) ? 3 : 2 - IN6_IS_ADDR_LINKLOCAL(&ip);
    if (entry->gid_type == IBV_GID_TYPE_IB)
        return 1;
    return entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? 3 + family : family;
}

static void choose_gid(struct weft_port *port, int table_length)
{
    long wanted = weft_setting_number(WEFT_SETTING_IB_GID, -1);
    int best = 0;
    for (int index = 0; index < table_length && index <= UINT8_MAX; index++) {
        struct ibv_gid_entry entry;
        if ((wanted >= 0 && index != wanted) ||
            weft_verbs._ibv_query_gid_ex(port->context, port->number, (uint32_t)index, &entry, 0,
                                         sizeof entry) ||
            merit_of_gid(&entry) <= best)
            continue;
        best = merit_of_gid(&entry);
        port->gid_index = (uint8_t)index;
        memcpy(&port->address.address, &entry.gid, sizeof entry.gid);
        if (entry.gid_type == IBV_GID_TYPE_IB)
            break;
        port->address.kind = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? WEFT_ROCE_V2 : WEFT_ROCE_V1;
    }
    if (!best && wanted >= 0)
        weft_port_refuse(port, WEFT_PORT_FAULTY, "it has no GID at index %ld (%s)", wanted,
                         weft_settings[WEFT_SETTING_IB_GID].variable);
    else if (!best)
        weft_port_refuse(port, WEFT_PORT_IDLE, "it has no GID: give its interface an IP address");
}

static void choose_partition(struct weft_port *port, int table_length)
{
    long wanted = weft_setting_number(WEFT_SETTING_IB_PKEY, 0) & ~FULL_MEMBER;
    int best = 0;
    for (int index = 0; index < table_length && best < 4; index++) {
        __be16 entry;
        if (weft_verbs.ibv_query_pkey(port->context, port->number, index, &entry))
            continue;
        uint16_t pkey = be16toh(entry), partition = pkey & ~FULL_MEMBER;
        int merit = 1 + (pkey & FULL_MEMBER ? 2 : 0) + (wanted || partition == DEFAULT_PARTITION);
        if (!partition || (wanted && partition != wanted) || merit <= best)
            continue;
        best = merit;
        port->pkey_index = (uint16_t)index;
        port->address.pkey = htole16(pkey);
    }
    if (!best && wanted)
        weft_port_refuse(port, WEFT_PORT_FAULTY, "it is not in partition %#lx (%s)", wanted,
                         weft_settings[WEFT_SETTING_IB_PKEY].variable);
    else if (!best)
        weft_port_refuse(port, WEFT_PORT_FAULTY, "it is in no partition: check the subnet manager");
}

static void choose_address(struct weft_port *port, const struct ibv_port_attr *attributes)
{
    struct weft_port_address *address = &port->address;
    *address = (struct weft_port_address){.megabits = htole32(port->rail.megabits),
                                          .max_message = htole32(attributes->max_msg_sz),
                                          .lid = htole16(attributes->lid),
                                          .pkey = htole16(FULL_MEMBER | DEFAULT_PARTITION),
                                          .mtu = (uint8_t)attributes->active_mtu,
                                          .subnet_bits = 64,
                                          .needs_route_header =
                                              attributes->link_layer == IBV_LINK_LAYER_ETHERNET ||
                                              attributes->flags & IBV_QPF_GRH_REQUIRED};
    memcpy(address->name, port->rail.name, sizeof address->name - 1);
    if (port->context->device->transport_type == IBV_TRANSPORT_IWARP) {
        address->kind = WEFT_IWARP;
        return;
    }
    choose_gid(port, attributes->gid_tbl_len);
    if (attributes->link_layer == IBV_LINK_LAYER_ETHERNET)
        address->subnet_bits = weft_subnet_bits(address->address);
    else
        choose_partition(port, attributes->pkey_tbl_len);
}

static void examine(struct weft_port *port)
{
    struct ibv_port_attr attributes = {0};
    int error = weft_verbs.ibv_query_port(port->context, port->number, (void *)&attributes);
    if (error) {
        weft_port_refuse(port, WEFT_PORT_FAULTY, "it cannot be queried: %s", strerror(error));
        return;
    }
    bool waiting = attributes.state == IBV_PORT_INIT || attributes.state == IBV_PORT_ARMED;
    port->rail.megabits = megabits_of(&attributes);
    if (attributes.state != IBV_PORT_ACTIVE) {
        port->rail.state = waiting ? "initializing" : "down";
        weft_port_refuse(port, WEFT_PORT_IDLE,
                         waiting ? "no subnet manager has set it up" : "the port is down");
        return;
    }
    port->rail.state = "up";
    choose_address(port, &attributes);
    if (port->rail.usable)
        weft_port_describe(port);
}

void weft_port_probe(struct weft_port *port, struct ibv_context *context, uint8_t number)
{
    *port = (struct weft_port){
        .rail = {.state = "unknown", .usable = true}, .context = context, .number = number};
    (void)snprintf(port->rail.name, sizeof port->rail.name, "%.40s:%u", context->device->name,
                   number);
    port->service_level = (uint8_t)weft_setting_number(WEFT_SETTING_IB_SERVICE_LEVEL, 0);
    locate(port);
    examine(port);
    if (!weft_rail_allowed(&port->rail))
        port->trouble = WEFT_PORT_UNWANTED;
}

struct ibv_ah_attr weft_port_route(const struct weft_port *port,
                                   const struct weft_port_address *peer)
{
    struct ibv_ah_attr route = {.dlid = le16toh(peer->lid),
                                .sl = port->service_level,
                                .port_num = port->number,
                                .is_global =
                                    port->address.needs_route_header || peer->needs_route_header,
                                .grh = {.sgid_index = port->gid_index, .hop_limit = 64}};
    memcpy(&route.grh.dgid, &peer->address, sizeof route.grh.dgid);
    return route;
}

bool weft_ports_match(const struct weft_port_address *a, const struct weft_port_address *b,
                      bool routed)
{
    unsigned one = le16toh(a->pkey), other = le16toh(b->pkey);
    if (!a->service || !b->service || a->kind != b->kind ||
        (one ^ other) & ~(unsigned)FULL_MEMBER || !((one | other) & FULL_MEMBER) ||
        IN6_IS_ADDR_V4MAPPED(&a->address) != IN6_IS_ADDR_V4MAPPED(&b->address))
        return false;
    if (routed)
        return a->kind >= WEFT_ROCE_V2 && !IN6_IS_ADDR_LINKLOCAL(&a->address) &&
               !IN6_IS_ADDR_LINKLOCAL(&b->address);
    return weft_share_subnet(a->address, b->address,
                             (unsigned)weft_min(a->subnet_bits, b->subnet_bits));
}
