/* Where a message's bytes lie in memory, and how they are packed. */
#ifndef WEFT_LAYOUT_H
#define WEFT_LAYOUT_H

#include <stddef.h>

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

void weft_layout_retain(struct weft_layout *layout);
void weft_layout_release(struct weft_layout *layout);

/* These move any range of any buffer's stream; a range may start or end inside an element. */
void weft_pack(const struct weft_buffer *from, size_t offset, void *out, size_t bytes);
void weft_unpack(const struct weft_buffer *to, size_t offset, const void *in, size_t bytes);

/* Copies the first `bytes` of one stream over those of another. */
void weft_buffer_copy(const struct weft_buffer *to, const struct weft_buffer *from, size_t bytes);

#endif
