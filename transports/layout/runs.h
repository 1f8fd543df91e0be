/* The inside of a layout: a list of runs, each of which repeats a block at a fixed stride. A block
 * is either contiguous bytes or another layout, so size follows nesting and never counts. */
#ifndef WEFT_LAYOUT_RUNS_H
#define WEFT_LAYOUT_RUNS_H

#include "transports/layout/layout.h"

struct weft_run {
    ptrdiff_t offset, stride;
    size_t count;
    size_t block;              /* packed bytes of one repetition; never 0 */
    struct weft_layout *inner; /* NULL: the block is contiguous */
    size_t start;              /* in the stream of the layout that holds this run */
    size_t word;               /* of a contiguous block: the unit that byte order applies to */
};

struct weft_layout {
    size_t references;
    size_t bytes;
    ptrdiff_t extent, low, high;
    size_t pieces;
    bool ascends;
    bool flat;                /* no run has an inner layout, a table or words to mirror */
    struct weft_run repeated; /* a whole buffer as one run, whose count is not used */

    /* An irregular list of short blocks is one run with no stride, and the distance of each block
     * from the run's offset. Copying by that has no branch to mispredict. */
    uint32_t *places;
    void *serial;
    size_t serial_bytes;
    size_t serial_index; /* scratch, while a serial form is written */
    size_t run_count, capacity;
    struct weft_run runs[];
};

/* Adds a run as it is, and takes over its reference to the inner layout. */
void weft_layout_push(struct weft_layout **building, struct weft_run run);

/* Where a block of a run lies in its element. `places` are those of the run's layout. */
static inline ptrdiff_t weft_block_offset(const struct weft_run *run, const uint32_t *places,
                                          size_t index)
{
    return run->offset + (places ? (ptrdiff_t)places[index] : (ptrdiff_t)index * run->stride);
}

/* The run that holds this offset of the layout's stream. */
static inline const struct weft_run *weft_run_at(const struct weft_layout *layout, size_t offset)
{
    const struct weft_run *first = layout->runs;
    for (size_t count = layout->run_count; count > 1; count -= count / 2)
        if (first[count / 2].start <= offset)
            first += count / 2;
    return first;
}

#endif
