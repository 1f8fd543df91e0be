/* A link over a connected socket: frames and chunks travel as records in its byte stream. */
#ifndef WEFT_TCP_STREAM_H
#define WEFT_TCP_STREAM_H

#include "transports/engine/path.h"

enum { WEFT_TCP_FRAME = 1, WEFT_TCP_CHUNK };

/* Little-endian. A frame's bytes follow padded to a multiple of 8, and a chunk's as they are. */
struct weft_tcp_record {
    uint32_t bytes;
    uint8_t kind;
    uint8_t in_burst; /* the sender's kernel may hold more until this is acknowledged */
    uint16_t slot;    /* of a chunk: which expect it answers */
};

/* Takes over a socket that has TCP_NODELAY, and keep-alive probes a second apart.
 * `description` has the fields that a link between nodes sets. */
void weft_tcp_stream_start(int fd, int rank, const struct weft_link *description);

bool weft_tcp_streams_progress(void);
int weft_tcp_streams_arm(void);
bool weft_tcp_streams_idle(void);
void weft_tcp_streams_close(void);

#endif
