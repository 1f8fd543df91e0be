/* Datagrams by which ranks connect queue pairs. A thread for each port echoes every request at
 * once, which is how a caller tells a rank that computes from a rail that leads nowhere. */
#ifndef WEFT_VERBS_DOOR_H
#define WEFT_VERBS_DOOR_H

#include "transports/verbs/fabric.h"

enum weft_knock { WEFT_PROBE, WEFT_OFFER, WEFT_ECHO, WEFT_ACCEPT, WEFT_REFUSE };

/* Sets the port's `service`. */
weft_status weft_door_open(struct weft_port *port);
void weft_door_close(struct weft_port *port);

/* Never blocks, and may be lost. An offer or an acceptance names the sender's queue pair. */
void weft_door_knock(const struct weft_call *call, enum weft_knock kind, uint32_t queue_pair);

/* The path's. Runs from progress, for each knock but a probe that proves the job key. */
void weft_door_answer(struct weft_call *call, enum weft_knock kind, uint32_t queue_pair);

#endif
