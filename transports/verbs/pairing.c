#include "transports/verbs/pairing.h"

#include "runtime/job.h"
#include "runtime/message.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

static bool speak_alike(const struct weft_port_address *a, const struct weft_port_address *b)
{
    unsigned one = le16toh(a->pkey), other = le16toh(b->pkey);
    return a->service && b->service && a->kind == b->kind &&
           ((one ^ other) & ~(unsigned)WEFT_FULL_MEMBER) == 0 && (one | other) & WEFT_FULL_MEMBER &&
           weft_gid_is_ipv4(a->address) == weft_gid_is_ipv4(b->address);
}

static bool share_subnet(const struct weft_port_address *a, const struct weft_port_address *b)
{
    unsigned bits = a->subnet_bits < b->subnet_bits ? a->subnet_bits : b->subnet_bits;
    for (unsigned bit = 0; bit < bits && bit < 128; bit++)
        if ((a->address[bit / 8] ^ b->address[bit / 8]) & 0x80U >> bit % 8)
            return false;
    return true;
}

static bool may_be_routed(const struct weft_port_address *a, const struct weft_port_address *b)
{
    return a->kind >= WEFT_ROCE_V2 && !weft_gid_is_link_local(a->address) &&
           !weft_gid_is_link_local(b->address);
}

static unsigned add_possible(struct weft_pairing *pairing,
                             bool (*reach)(const struct weft_port_address *,
                                           const struct weft_port_address *))
{
    unsigned count = 0;
    for (unsigned here = 0; here < pairing->fabric->port_count && here < WEFT_MOST_PORTS; here++)
        for (unsigned there = 0; there < pairing->port_count; there++) {
            const struct weft_port *port = &pairing->fabric->ports[here];
            if (port->adapter && speak_alike(&port->address, &pairing->ports[there]) &&
                reach(&port->address, &pairing->ports[there])) {
                weft_pair_add(&pairing->possible, (struct weft_pair){here, there});
                count++;
            }
        }
    return count;
}

weft_status weft_pairing_open(struct weft_pairing *pairing, const struct weft_fabric *fabric,
                              int rank)
{
    void *ports;
    size_t bytes;
    if (weft_job_fetch(rank, fabric->path->name, &ports, &bytes) != WEFT_OK)
        return weft_fail(WEFT_ABSENT, "that host has no usable port");
    *pairing = (struct weft_pairing){.fabric = fabric, .rank = rank, .ports = ports};
    while (pairing->port_count < WEFT_MOST_PORTS &&
           pairing->port_count < bytes / sizeof *pairing->ports)
        pairing->port_count++;
    unsigned count = add_possible(pairing, share_subnet);
    if (!count)
        count = add_possible(pairing, may_be_routed);
    pairing->single = count == 1;
    if (count)
        return WEFT_OK;
    free(ports);
    return weft_fail(WEFT_ABSENT,
                     "no port here shares a kind, a subnet and a partition with one there");
}

static bool is_used_there(const struct weft_pairing *pairing, unsigned there)
{
    for (unsigned here = 0; here < WEFT_MOST_PORTS; here++)
        if (weft_pair_is_in(&pairing->chosen, (struct weft_pair){here, there}))
            return true;
    return false;
}

unsigned weft_pairing_unused_ports(const struct weft_pairing *pairing, struct weft_pair pair)
{
    return (unsigned)!pairing->chosen.there[pair.here] + !is_used_there(pairing, pair.there);
}

/* Both ends go through the pairs in the order of the lower rank's ports. */
bool weft_pairing_find(const struct weft_pairing *pairing, const struct weft_pair_set *among,
                       unsigned unused_ports, struct weft_pair *pair)
{
    for (unsigned lower = 0; lower < WEFT_MOST_PORTS; lower++)
        for (unsigned step = 0; step < WEFT_MOST_PORTS; step++) {
            unsigned upper = (lower + step) % WEFT_MOST_PORTS;
            *pair = weft_job.rank < pairing->rank ? (struct weft_pair){lower, upper}
                                                  : (struct weft_pair){upper, lower};
            if (weft_pair_is_in(among, *pair) &&
                weft_pairing_unused_ports(pairing, *pair) >= unused_ports)
                return true;
        }
    return false;
}

weft_status weft_pairing_open_link(const struct weft_pairing *pairing, struct weft_pair pair,
                                   struct weft_rc_link *link, weft_queue_pair_maker *make)
{
    weft_status status = weft_rc_link_open(link, &pairing->fabric->ports[pair.here], pairing->rank,
                                           &pairing->ports[pair.there], make);
    link->link.sole = pairing->single;
    return status;
}

/* Many pairs of ranks meet the same fault, so the first line names no host unless it is certain. */
void weft_pairing_pass_over(const struct weft_pairing *pairing, struct weft_pair pair)
{
    const char *own = pairing->fabric->ports[pair.here].rail.name;
    const char *other = pairing->ports[pair.there].name, *host = weft_job_host_of(pairing->rank);
    bool here = !pairing->chosen.there[pair.here];
    if (here == is_used_there(pairing, pair.there))
        weft_warn_once("%s on %s carries nothing, and is passed over: %s", here ? own : other,
                       here ? weft_job.host : host, weft_reason());
    else
        weft_warn_once("a rail carries nothing between some hosts, and is passed over there.\n"
                       "It leads from %s on %s to %s on %s: %s",
                       own, weft_job.host, other, host, weft_reason());
}
