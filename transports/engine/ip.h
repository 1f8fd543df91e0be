/* IP addresses in one form, which is also a RoCE GID's: IPv4 addresses are mapped into IPv6. */
#ifndef WEFT_ENGINE_IP_H
#define WEFT_ENGINE_IP_H

#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

union weft_socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* All zeros if the address is NULL or of another family. */
struct in6_addr weft_ip_of(const struct sockaddr *address);

union weft_socket_address weft_socket_address(struct in6_addr ip, in_port_t port);

/* The result lasts until the next call. */
const char *weft_ip_text(struct in6_addr ip);

/* Whether the entry has an IP address that means the same on other links. */
bool weft_has_global_ip(const struct ifaddrs *entry);

/* How many of the 128 bits name the subnet; a guess if the address is not this host's. */
uint8_t weft_subnet_bits(struct in6_addr ip);

/* Clears all but the first bits. */
struct in6_addr weft_subnet_of(struct in6_addr ip, unsigned bits);
bool weft_share_subnet(struct in6_addr one, struct in6_addr other, unsigned bits);

#endif
