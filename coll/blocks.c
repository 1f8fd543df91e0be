/* Ways to see one stream as a block for each member. */
#include "coll/algorithms.h"

void weft_cut_evenly(struct weft_buffer *blocks, int count, const void *base, size_t bytes,
                     size_t unit)
{
    size_t units = bytes / unit, each = units / (size_t)count, longer = units % (size_t)count;
    for (size_t i = 0; i < (size_t)count; i++) {
        blocks[i] = weft_plain_buffer(base, (each + (i < longer)) * unit);
        base = weft_displace(base, (ptrdiff_t)blocks[i].bytes);
    }
}

void weft_cut_like(struct weft_buffer *blocks, int count, const void *base,
                   const struct weft_blocks *like)
{
    for (int i = 0; i < count; i++) {
        blocks[i] = weft_plain_buffer(base, weft_block(like, i).bytes);
        base = weft_displace(base, (ptrdiff_t)blocks[i].bytes);
    }
}

void weft_join_by_node(struct weft_buffer *joined, const struct weft_layers *layers,
                       const struct weft_blocks *packed)
{
    for (int node = 0; node < layers->leaders.size; node++)
        joined[node] = weft_block_run(packed, layers->starts[node], layers->starts[node + 1]);
}

size_t weft_uniform_size(const struct weft_blocks *blocks, int count)
{
    for (int i = 1; blocks->each && i < count; i++)
        if (blocks->each[i].bytes != blocks->each[0].bytes)
            return 0;
    return weft_block(blocks, 0).bytes;
}
