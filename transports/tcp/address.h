/* This node's interfaces, and the ways from them to another rank. */
#ifndef WEFT_TCP_ADDRESS_H
#define WEFT_TCP_ADDRESS_H

#include "transports/engine/ip.h"
#include "transports/engine/path.h"

enum { WEFT_TCP_MAX_ADDRESSES = 32 };

/* The interfaces at the two ends of a connection, each by its own node's numbering. */
struct weft_tcp_rails {
    uint8_t local, remote;
};

struct weft_tcp_route {
    struct in6_addr ip;
    in_port_t port;
    in_port_t closed_port; /* the rank holds it, and does not listen on it */
    struct weft_tcp_rails rails;
    uint32_t megabits;
    bool preferred; /* the first address of that interface on one of our own subnets */
};

weft_status weft_tcp_survey(void (*show)(const struct weft_rail *rail));

/* Finds the interfaces, and publishes their addresses with the two ports. */
weft_status weft_tcp_publish(in_port_t port, in_port_t closed_port);

/* NULL unless that is the number of a usable interface. */
const struct weft_rail *weft_tcp_rail(unsigned number);

/* Gives the addresses of `rank` that are worth a try, and how many; if none, also the reason. */
size_t weft_tcp_routes(int rank, struct weft_tcp_route routes[WEFT_TCP_MAX_ADDRESSES]);

/* A nonblocking socket, or -1. Ends the job if descriptors have run out. */
int weft_tcp_socket(int family, int type);

/* Lifts the soft limit on descriptors, or ends the job if it is at the hard one. */
void weft_tcp_need_descriptors(void);

#endif
