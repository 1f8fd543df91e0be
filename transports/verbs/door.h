/* Datagrams by which ranks connect queue pairs. A thread for each port echoes every request at
 * once, which is how a caller tells a rank that computes from a rail that leads nowhere. */
#ifndef WEFT_VERBS_DOOR_H
#define WEFT_VERBS_DOOR_H

#include "transports/verbs/pairing.h"

enum weft_knock_kind { WEFT_PROBE, WEFT_OFFER, WEFT_ECHO, WEFT_ACCEPT, WEFT_REFUSE };

struct weft_knock {
    int rank;
    enum weft_knock_kind kind;
    struct weft_pair pair;
    uint32_t queue_pair; /* the sender's, in an offer or an acceptance */
};

/* Sets the port's `service`. `answer` runs from progress, for each knock that proves the job key.
 */
weft_status weft_door_open(struct weft_port *port, void (*answer)(const struct weft_knock *knock));
void weft_door_close(struct weft_port *port);

/* Never blocks, and may be lost. */
void weft_door_knock(const struct weft_pairing *pairing, struct weft_knock knock);

#endif
