/* The frames that engines exchange: three little-endian words, then a body or payload. */
#ifndef WEFT_ENGINE_FRAME_H
#define WEFT_ENGINE_FRAME_H

#include "transports/engine/engine.h"
#include "transports/engine/path.h"

#include <endian.h>
#include <string.h>

/* A transfer's frames name it by the id that the frame's reader gave it. */
enum weft_frame_kind {
    WEFT_FRAME_EAGER = 1,   /* envelope, signature, length; the payload or its first piece */
    WEFT_FRAME_MORE,        /* the next piece of the last eager message */
    WEFT_FRAME_SYNCHRONOUS, /* a whole eager message, with the sender's id for a signature */
    WEFT_FRAME_OFFER,       /* envelope, signature; weft_offer_body */
    WEFT_FRAME_CREDIT,      /* first: bytes that the writer no longer holds */
    WEFT_FRAME_ASK,         /* id; first, second: a range to stream; weft_accept_body */
    WEFT_FRAME_DATA,        /* id; first: offset; payload */
    WEFT_FRAME_SHARE,       /* id; weft_share_body: help to move the message within the node */
    WEFT_FRAME_WROTE,       /* id; first: bytes that were written straight into the receive */
    WEFT_FRAME_FINISHED,    /* id: the receiver needs no more */
    WEFT_FRAME_STRIPE       /* this kind and those above it are stripe.c's */
};

struct weft_frame {
    uint64_t head; /* from the lowest bit: kind (8), eager length (24), signature or id (32) */
    uint64_t first, second;
};

_Static_assert(sizeof(struct weft_frame) == WEFT_FRAME_HEADER_BYTES, "paths align by this");

enum { WEFT_MAX_EAGER_BYTES = (1 << 24) - 1 };

struct weft_offer_body {
    uint64_t bytes;
    uint64_t address;
    uint32_t id, flags;
};

struct weft_accept_body {
    uint64_t bytes; /* of the whole transfer: less than was offered if the receive is short */
    uint64_t id;
};

static inline struct weft_frame weft_frame_of(unsigned kind, uint32_t id, uint64_t first,
                                              uint64_t second)
{
    return (struct weft_frame){htole64(kind | (uint64_t)id << 32), htole64(first), htole64(second)};
}

static inline struct weft_frame weft_message_frame(unsigned kind, struct weft_envelope envelope,
                                                   uint32_t signature, size_t eager_bytes)
{
    return weft_frame_of(kind | (unsigned)eager_bytes << 8, signature, envelope.context,
                         (uint32_t)envelope.source | (uint64_t)(uint32_t)envelope.tag << 32);
}

static inline unsigned weft_frame_kind(const struct weft_frame *frame)
{
    return le64toh(frame->head) & 0xff;
}

static inline size_t weft_frame_eager_bytes(const struct weft_frame *frame)
{
    return (uint32_t)le64toh(frame->head) >> 8;
}

/* For a message, its signature. */
static inline uint32_t weft_frame_id(const struct weft_frame *frame)
{
    return (uint32_t)(le64toh(frame->head) >> 32);
}

static inline struct weft_envelope weft_frame_envelope(const struct weft_frame *frame)
{
    uint64_t second = le64toh(frame->second);
    return (struct weft_envelope){le64toh(frame->first), (int32_t)second, (int32_t)(second >> 32)};
}

enum { WEFT_SHORT_COPY = 32 };

/* memcpy, without the call for the sizes whose latency people measure. */
static inline void weft_copy_bytes(void *to, const void *from, size_t bytes)
{
    char *out = to;
    const char *in = from;
    if (bytes - 8 <= 8) {
        memcpy(out, in, 8);
        memcpy(out + bytes - 8, in + bytes - 8, 8);
    } else if (bytes > WEFT_SHORT_COPY) {
        memcpy(out, in, bytes);
    } else if (bytes > 16) {
        memcpy(out, in, 16);
        memcpy(out + bytes - 16, in + bytes - 16, 16);
    } else if (bytes >= 4) {
        memcpy(out, in, 4);
        memcpy(out + bytes - 4, in + bytes - 4, 4);
    } else if (bytes > 0) {
        out[0] = in[0];
        out[bytes / 2] = in[bytes / 2];
        out[bytes - 1] = in[bytes - 1];
    }
}

/* For memory that another core or a device reads next. A string move takes whole lines without
 * fetching them first, and libc turns to it only at several kilobytes. */
static inline void weft_copy_out(void *to, const void *from, size_t bytes)
{
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__)
    if (bytes >= 768) {
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
        return;
    }
#endif
    weft_copy_bytes(to, from, bytes);
}

static inline void weft_payload_write(void *payload, const struct weft_buffer *from, size_t offset,
                                      size_t bytes)
{
    if (weft_unlikely(from->layout))
        weft_pack_shared(from, offset, payload, bytes);
    else if (bytes > 0)
        weft_copy_out(payload, (const char *)from->base + offset, bytes);
}

/* Drops what lies past the end of the buffer: the receive reports the truncation. */
static inline void weft_payload_read(const struct weft_buffer *to, size_t offset,
                                     const void *payload, size_t bytes)
{
    if (weft_unlikely(offset + bytes > to->bytes))
        bytes = offset < to->bytes ? to->bytes - offset : 0;
    if (bytes == 0)
        return;
    if (weft_unlikely(to->layout))
        weft_unpack_shared(to, offset, payload, bytes);
    else
        weft_copy_bytes((char *)to->base + offset, payload, bytes);
}

#endif
