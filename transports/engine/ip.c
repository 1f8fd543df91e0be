#include "transports/engine/ip.h"

#include <arpa/inet.h>
#include <stddef.h>

struct in6_addr weft_ip_of(const struct sockaddr *address)
{
    const union weft_socket_address *given = (const void *)address;
    if (address && address->sa_family == AF_INET)
        return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), given->v4.sin_addr.s_addr}};
    return address && address->sa_family == AF_INET6 ? given->v6.sin6_addr : in6addr_any;
}

union weft_socket_address weft_socket_address(struct in6_addr ip, in_port_t port)
{
    if (IN6_IS_ADDR_V4MAPPED(&ip))
        return (union weft_socket_address){
            .v4 = {.sin_family = AF_INET, .sin_port = port, .sin_addr = {ip.s6_addr32[3]}}};
    return (union weft_socket_address){
        .v6 = {.sin6_family = AF_INET6, .sin6_port = port, .sin6_addr = ip}};
}

const char *weft_ip_text(struct in6_addr ip)
{
    static char text[INET6_ADDRSTRLEN];
    if (IN6_IS_ADDR_V4MAPPED(&ip))
        return inet_ntop(AF_INET, &ip.s6_addr32[3], text, sizeof text);
    return inet_ntop(AF_INET6, &ip, text, sizeof text);
}

bool weft_has_global_ip(const struct ifaddrs *entry)
{
    struct in6_addr ip = weft_ip_of(entry->ifa_addr);
    return !IN6_IS_ADDR_UNSPECIFIED(&ip) && !IN6_IS_ADDR_LINKLOCAL(&ip);
}

uint8_t weft_subnet_bits(struct in6_addr ip)
{
    struct ifaddrs *all = NULL;
    int bits = IN6_IS_ADDR_V4MAPPED(&ip) ? 96 + 24 : 64;
    (void)getifaddrs(&all);
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        if (!weft_share_subnet(weft_ip_of(each->ifa_addr), ip, 128))
            continue;
        struct in6_addr mask = weft_ip_of(each->ifa_netmask);
        bits = IN6_IS_ADDR_V4MAPPED(&ip) ? 80 : 0; /* the zeros that start the mapped form */
        for (int i = 0; i < 4; i++)
            bits += __builtin_popcount(mask.s6_addr32[i]);
    }
    freeifaddrs(all);
    return (uint8_t)bits;
}

struct in6_addr weft_subnet_of(struct in6_addr ip, unsigned bits)
{
    for (unsigned bit = bits; bit < 128; bit++)
        ip.s6_addr[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
    return ip;
}

bool weft_share_subnet(struct in6_addr one, struct in6_addr other, unsigned bits)
{
    one = weft_subnet_of(one, bits);
    other = weft_subnet_of(other, bits);
    return IN6_ARE_ADDR_EQUAL(&one, &other);
}
