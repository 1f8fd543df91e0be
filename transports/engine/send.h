#ifndef WEFT_ENGINE_SEND_H
#define WEFT_ENGINE_SEND_H

#include "transports/engine/peer.h"

/* Hands queued sends to the link, in order, until it is full; returns whether any frame left. */
bool weft_sends_pump(struct weft_peer *peer);

#endif
