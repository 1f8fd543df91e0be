#ifndef WEFT_ENGINE_RECEIVE_H
#define WEFT_ENGINE_RECEIVE_H

#include "transports/engine/peer.h"

/* Takes a send from this rank to itself. Unless eager, it is done only once matched. */
void weft_receive_own(struct weft_peer *self, struct weft_op *send, bool eager);

/* Drops the messages that were never received. */
void weft_receive_close(void);

#endif
