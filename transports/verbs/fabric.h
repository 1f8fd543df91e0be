/* A rank's adapters and ports as one path uses them. The verbs and rdmacm paths each have one, and
 * differ only in how they connect queue pairs. */
#ifndef WEFT_VERBS_FABRIC_H
#define WEFT_VERBS_FABRIC_H

#include "transports/verbs/link.h"

struct weft_fabric {
    struct weft_contacts contacts; /* each attempt is a struct weft_rc_link */
    /* Lists the ports, by weft_fabric_add_ports, and gives back what one of them took. */
    weft_status (*find_ports)(void);
    void (*release_port)(struct weft_port *port);
    /* Optional: readies a port, whose adapter is open, for requests to connect, and undoes that. */
    weft_status (*open_port)(struct weft_port *port);
    void (*close_port)(struct weft_port *port);
    /* Optional: a message has come before its connection was known to be complete. */
    void (*data_came_early)(struct weft_rc_link *link);

    struct weft_port *ports, *ports_end; /* once open: those in use, nearest first */
};

/* Lists the ports of an adapter; `context` is NULL, with the cause in errno, if it did not open. */
void weft_fabric_add_ports(struct weft_fabric *fabric, const struct ibv_device *device,
                           struct ibv_context *context);

/* As in struct weft_contacts. */
weft_status weft_fabric_pair_up(struct weft_contact *contact);

/* As in struct weft_path. */
weft_status weft_fabric_survey(struct weft_fabric *fabric,
                               void (*show)(const struct weft_rail *rail));
weft_status weft_fabric_open(struct weft_fabric *fabric);
void weft_fabric_close(struct weft_fabric *fabric);

/* The same; each serves the adapters of both paths. */
bool weft_fabric_progress(void);
int weft_fabric_arm(void);
bool weft_fabric_idle(void);

#endif
