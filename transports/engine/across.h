/* Large messages within a node, where one process may read and write another's memory.
 * Both ends claim chunks from one shared counter: the sender from the front, the receiver from the
 * back. So two cores copy when both are free, and the receiver finishes alone when not. */
#ifndef WEFT_ENGINE_ACROSS_H
#define WEFT_ENGINE_ACROSS_H

#include "transports/engine/transfer.h"

/* Sender: amends the offer of a payload that is not contiguous. */
void weft_across_describe(struct weft_transfer *transfer, struct weft_offer *offer);

/* Receiver: takes the transfer over, unless streaming it is the only way. */
bool weft_across_accept(struct weft_transfer *transfer, struct weft_offer offer);

/* Sender: takes a WEFT_FRAME_SHARE. */
void weft_across_help(struct weft_transfer *transfer, const struct weft_frame *frame);

void weft_across_close(struct weft_peer *peer);

#endif
