/* A rank's adapters and ports as one path uses them. The verbs and rdmacm paths each have one, and
 * differ only in how they connect queue pairs. */
#ifndef WEFT_VERBS_FABRIC_H
#define WEFT_VERBS_FABRIC_H

#include "transports/verbs/link.h"

enum { WEFT_MOST_PORTS = 16 };

struct weft_fabric {
    const struct weft_path *path;
    /* Optional: readies a port, whose adapter is open, for requests to connect, and undoes that. */
    weft_status (*open_port)(struct weft_port *port);
    void (*close_port)(struct weft_port *port);
    /* Optional: a message has come before its connection was known to be complete. */
    void (*data_came_early)(struct weft_rc_link *link);

    struct weft_adapter *adapters[WEFT_MOST_PORTS];
    unsigned adapter_count, turn;
    struct weft_port *ports; /* once open: those in use, nearest first */
    unsigned port_count;
    uint64_t flush_deadline_ns;
};

/* Lists the ports of an adapter; `context` is NULL, with the cause in errno, if it did not open. */
void weft_fabric_add_ports(struct weft_fabric *fabric, const struct ibv_device *device,
                           struct ibv_context *context);

void weft_fabric_show(const struct weft_fabric *fabric, void (*show)(const struct weft_rail *rail));

/* Takes the usable ports into use, and publishes their addresses. */
weft_status weft_fabric_open(struct weft_fabric *fabric);

/* As struct weft_path's. */
int weft_fabric_arm(struct weft_fabric *fabric);
bool weft_fabric_idle(struct weft_fabric *fabric);

/* Ends with the first adapter that has news, and starts with the next one next time. */
static inline bool weft_fabric_progress(struct weft_fabric *fabric)
{
    for (unsigned left = fabric->adapter_count; left > 0; left--) {
        fabric->turn = (fabric->turn ? fabric->turn : fabric->adapter_count) - 1;
        if (weft_rc_progress(fabric->adapters[fabric->turn]))
            return true;
    }
    return false;
}

/* Releases the adapters, whose links must be closed, and the list of ports. */
void weft_fabric_close(struct weft_fabric *fabric);

#endif
