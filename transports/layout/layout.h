/* Where a message's bytes lie in memory, and how they are packed. */
#ifndef WEFT_LAYOUT_H
#define WEFT_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

/* One element of a datatype, flattened: immutable, and counted by reference. */
struct weft_layout;

/* Elements in memory, seen as a stream of `bytes` packed bytes. The stream is little-endian in a
 * job of mixed byte orders, so there a big-endian rank's typed buffers always have a layout. */
struct weft_buffer {
    void *base;
    size_t bytes;
    struct weft_layout *layout; /* NULL: the stream lies at `base` as it is */
};

static inline struct weft_buffer weft_plain_buffer(const void *base, size_t bytes)
{
    return (struct weft_buffer){(void *)base, bytes, NULL};
}

/* Adds an offset to a base that may be NULL, as it is where a datatype holds absolute addresses. */
static inline char *weft_displace(const void *base, ptrdiff_t offset)
{
    return (char *)((uintptr_t)base + (uintptr_t)offset);
}

/* Asks for a cache line that is about to be written. */
static inline void weft_prefetch_to_own(const void *line)
{
#ifdef __x86_64__
    __asm__ volatile("prefetchw (%0)" : : "r"(line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/* Both accept NULL. */
void weft_layout_retain(struct weft_layout *layout);
void weft_layout_release(struct weft_layout *layout);

/* These move any range of any buffer's stream; a range may start or end inside an element. */
void weft_pack(const struct weft_buffer *from, size_t offset, void *out, size_t bytes);
void weft_unpack(const struct weft_buffer *to, size_t offset, const void *in, size_t bytes);

/* The same, for a buffer with a layout and a stream whose lines another core touched last. */
void weft_pack_shared(const struct weft_buffer *from, size_t offset, void *out, size_t bytes);
void weft_unpack_shared(const struct weft_buffer *to, size_t offset, const void *in, size_t bytes);

/* Copies the first `bytes` of one stream over those of another. */
void weft_buffer_copy(const struct weft_buffer *to, const struct weft_buffer *from, size_t bytes);

/* Lists where a range of the stream lies, in order, in at most *count pieces. Sets *count to the
 * number used and returns the bytes that they cover. Never touches the buffer's memory, so `base`
 * may be another process's address or an offset in a file. Pieces are in the host's byte order. */
size_t weft_buffer_pieces(const struct weft_buffer *buffer, size_t offset, size_t bytes,
                          struct iovec *pieces, size_t *count);

/* The buffer touches nothing outside [base + *low, base + *high). False if those overflow. */
bool weft_buffer_span(const struct weft_buffer *buffer, ptrdiff_t *low, ptrdiff_t *high);

/* Whether each byte of the stream is sure to lie at a higher address than the one before it. */
bool weft_buffer_ascends(const struct weft_buffer *buffer);

/* A new reference to a layout of the same bytes, which no rank mirrors; NULL for NULL. */
struct weft_layout *weft_layout_unconverted(struct weft_layout *layout);

/* The mean length of the layout's contiguous pieces. */
size_t weft_layout_piece_bytes(const struct weft_layout *layout);

/* A form that holds no pointer and suits any host. It lasts as long as the layout. */
const void *weft_layout_serial(struct weft_layout *layout, size_t *bytes);

/* The first reference to a layout made from a serial form, or NULL if that is malformed. */
struct weft_layout *weft_layout_parse(const void *serial, size_t bytes);

#endif
