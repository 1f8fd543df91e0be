/* Chunks that move by an RDMA write, which a message with their ticket follows. */
#ifndef WEFT_ENGINE_PINNED_CHUNK_H
#define WEFT_ENGINE_PINNED_CHUNK_H

#include "transports/engine/contact.h"
#include "transports/engine/pin_cache.h"

/* Where to write; also the key of a chunk. Little-endian, but the ticket is opaque to the writer.
 */
struct weft_target {
    uint64_t address;
    uint32_t key, ticket;
};

/* These two pin the chunk and add it to the call's, with a status as in struct weft_link_ops. */
weft_status weft_chunk_expect(struct weft_call *call, struct weft_pin_domain *domain,
                              struct weft_chunk *chunk);
weft_status weft_chunk_push(struct weft_call *call, struct weft_pin_domain *domain,
                            struct weft_chunk *chunk, uint32_t *local_key, struct weft_target *to);

void weft_chunk_withdraw(struct weft_link *link, struct weft_chunk *chunk);
void weft_chunk_finish(struct weft_chunk *chunk, weft_status status);

/* False if no chunk has that ticket. */
bool weft_chunk_landed(struct weft_call *call, uint32_t ticket);

/* Comes once the link touches no memory; returns whether there were any. */
bool weft_chunks_fail(struct weft_call *call);

#endif
