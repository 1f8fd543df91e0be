/* Rendezvous between nodes: the receiver grants chunks to rails, and the sender pushes them. */
#ifndef WEFT_ENGINE_STRIPE_H
#define WEFT_ENGINE_STRIPE_H

#include "transports/engine/transfer.h"

struct weft_bundle;

/* Takes over a receiver's transfer; false if it must move in frames. */
bool weft_stripe_accept(struct weft_transfer *transfer, struct weft_offer offer);

/* Handles every kind of frame from WEFT_FRAME_STRIPE on; `rest` bytes follow its header. */
void weft_stripe_frame(struct weft_peer *peer, const struct weft_frame *frame, size_t rest);

/* A lane has come or gone. */
void weft_stripe_resume(struct weft_bundle *bundle);

/* Whether any chunk is wanted or on its way. */
bool weft_stripe_is_busy(const struct weft_bundle *bundle);

void weft_stripe_close(struct weft_bundle *bundle);

#endif
