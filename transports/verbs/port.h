/* The ports of this node's adapters: what each one is, and how it is addressed. */
#ifndef WEFT_VERBS_PORT_H
#define WEFT_VERBS_PORT_H

#include "transports/engine/ip.h"
#include "transports/engine/path.h"
#include "transports/verbs/library.h"

/* Why a port is not usable. A faulty one is mentioned; an idle one only if there is no other. */
enum weft_port_trouble { WEFT_PORT_UNWANTED, WEFT_PORT_IDLE, WEFT_PORT_FAULTY };

enum weft_port_kind { WEFT_INFINIBAND, WEFT_ROCE_V1, WEFT_ROCE_V2, WEFT_IWARP };

/* A port as its rank publishes it. Numbers are little-endian. */
struct weft_port_address {
    char name[28];
    struct in6_addr address; /* a GID; for the connection manager an IP address */
    uint32_t service;        /* where requests to connect go: a queue pair, or an IP port */
    uint32_t megabits, max_message, max_frame;
    uint16_t lid, pkey;
    uint8_t kind, mtu;
    uint8_t subnet_bits; /* of `address` */
    uint8_t needs_route_header;
};

struct weft_port {
    struct weft_rail rail;
    struct weft_port_address address;
    struct ibv_context *context;
    struct weft_adapter *adapter; /* once it is in use */
    void *door;                   /* the path's: what takes requests to connect */
    enum weft_port_trouble trouble;
    uint8_t index; /* among the published */
    uint8_t number, gid_index, service_level;
    uint16_t pkey_index;
    int distance;             /* from this rank's processor */
    struct weft_timer outage; /* runs while the port is down */
};

/* Describes one port. `rail.usable` says whether it can carry data. */
void weft_port_probe(struct weft_port *port, struct ibv_context *context, uint8_t number);

/* Makes a port unusable, for the given reason. */
WEFT_PRINTF(3)
void weft_port_refuse(struct weft_port *port, enum weft_port_trouble trouble, const char *format,
                      ...);

/* How packets from `port` get to `peer`. */
struct ibv_ah_attr weft_port_route(const struct weft_port *port,
                                   const struct weft_port_address *peer);

/* Whether two ports might reach each other: on one subnet, or else through routers. */
bool weft_ports_match(const struct weft_port_address *a, const struct weft_port_address *b,
                      bool routed);

/* Sets the note of a usable port from its address. */
void weft_port_describe(struct weft_port *port);

#endif
