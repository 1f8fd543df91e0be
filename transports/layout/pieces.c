/* Lists the contiguous pieces of a buffer. */
#include "runtime/memory.h"
#include "transports/layout/runs.h"

struct listing {
    struct iovec *pieces;
    size_t count, capacity;
    size_t bytes_left;
};

/* Both return whether to go on. */
static bool list_piece(struct listing *listing, char *address, size_t bytes)
{
    bytes = weft_min(bytes, listing->bytes_left);
    struct iovec *end = listing->pieces + listing->count;
    if (listing->count > 0 &&
        weft_displace(end[-1].iov_base, (ptrdiff_t)end[-1].iov_len) == address)
        end[-1].iov_len += bytes;
    else if (listing->count < listing->capacity)
        listing->pieces[listing->count++] = (struct iovec){address, bytes};
    else
        return false;
    listing->bytes_left -= bytes;
    return listing->bytes_left > 0;
}

static bool list_run(struct listing *listing, const struct weft_run *run, const uint32_t *places,
                     size_t count, const char *element, size_t skip)
{
    const struct weft_layout *inner = run->inner;
    size_t index = skip == 0 ? 0 : skip / run->block;
    for (skip -= index * run->block; index < count; index++, skip = 0) {
        char *block = weft_displace(element, weft_block_offset(run, places, index));
        if (inner == NULL) {
            if (!list_piece(listing, weft_displace(block, (ptrdiff_t)skip), run->block - skip))
                return false;
            continue;
        }
        for (const struct weft_run *part = skip == 0 ? inner->runs : weft_run_at(inner, skip);
             part < inner->runs + inner->run_count; part++)
            if (!list_run(listing, part, inner->places, part->count, block,
                          skip > part->start ? skip - part->start : 0))
                return false;
    }
    return true;
}

size_t weft_buffer_pieces(const struct weft_buffer *buffer, size_t offset, size_t bytes,
                          struct iovec *pieces, size_t *count)
{
    struct listing listing = {.pieces = pieces, .capacity = *count, .bytes_left = bytes};
    if (bytes > 0 && buffer->layout == NULL)
        list_piece(&listing, weft_displace(buffer->base, (ptrdiff_t)offset), bytes);
    else if (bytes > 0)
        list_run(&listing, &buffer->layout->repeated, NULL, SIZE_MAX, buffer->base, offset);
    *count = listing.count;
    return bytes - listing.bytes_left;
}
