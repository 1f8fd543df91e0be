#include "transports/layout/build.h"

#include "runtime/job.h"
#include "runtime/memory.h"
#include "transports/layout/runs.h"

#include <stdlib.h>

enum { MOST_RUNS_COPIED = 8 }; /* a part with more is referred to instead */

void weft_layout_retain(struct weft_layout *layout)
{
    if (layout != NULL)
        layout->references++;
}

void weft_layout_release(struct weft_layout *layout)
{
    if (layout == NULL || --layout->references > 0)
        return;
    for (size_t i = 0; !layout->flat && i < layout->run_count; i++)
        weft_layout_release(layout->runs[i].inner);
    free(layout->places);
    free(layout->serial);
    free(layout);
}

struct weft_layout *weft_layout_begin(void)
{
    struct weft_layout *layout = weft_alloc(sizeof *layout + sizeof *layout->runs);
    *layout = (struct weft_layout){.references = 1, .capacity = 1};
    return layout;
}

void weft_layout_push(struct weft_layout **building, struct weft_run run)
{
    struct weft_layout *layout = *building;
    if (layout->run_count == layout->capacity) {
        layout->capacity *= 4;
        layout = weft_realloc(layout, 1, sizeof *layout + layout->capacity * sizeof run);
    }
    layout->runs[layout->run_count++] = run;
    *building = layout;
}

static bool is_one_piece(const struct weft_run *run)
{
    return run->inner == NULL && run->count == 1;
}

/* Whether repeating the run at this stride only carries its own loop on. */
static bool continues_at(const struct weft_run *run, ptrdiff_t stride)
{
    ptrdiff_t length;
    return !__builtin_mul_overflow(run->count, run->stride, &length) && length == stride;
}

static bool absorb(struct weft_run *last, const struct weft_run *next)
{
    ptrdiff_t gap;
    if (last->inner != next->inner || last->word != next->word || next->count != 1 ||
        __builtin_sub_overflow(next->offset, last->offset, &gap))
        return false;
    if (is_one_piece(last) && gap == (ptrdiff_t)last->block) {
        last->block += next->block;
        return true;
    }
    if (last->block != next->block || (last->count > 1 && !continues_at(last, gap)))
        return false;
    if (last->count++ == 1)
        last->stride = gap;
    return true;
}

/* Folds the last run into the one before. That waits until the last can grow no longer, so that
 * short neighbours first join into long blocks. */
static void fold_last(struct weft_layout *layout)
{
    struct weft_run *end = layout->runs + layout->run_count;
    if (layout->run_count > 1 && absorb(end - 2, end - 1)) {
        weft_layout_release(end[-1].inner);
        layout->run_count--;
    }
}

static void add(struct weft_layout **building, struct weft_run run)
{
    struct weft_layout *layout = *building;
    if (layout->run_count > 0) {
        struct weft_run *last = &layout->runs[layout->run_count - 1];
        if (is_one_piece(last) && run.offset == last->offset + (ptrdiff_t)last->block &&
            absorb(last, &run))
            return;
    }
    fold_last(layout);
    weft_layout_push(building, run);
}

/* `count` of a run, `stride` apart. Takes over the run's reference. */
static struct weft_run repeat(struct weft_run run, size_t count, ptrdiff_t stride)
{
    if (count == 1)
        return run;
    if (run.count == 1) {
        run.count = count;
        run.stride = stride;
    } else if (continues_at(&run, stride)) {
        run.count *= count;
    } else {
        struct weft_layout *inner = weft_layout_begin();
        weft_layout_push(&inner, run);
        inner = weft_layout_finish(inner, stride);
        return (struct weft_run){
            .stride = stride, .count = count, .block = inner->bytes, .inner = inner};
    }
    if (run.inner == NULL && run.stride == (ptrdiff_t)run.block) {
        run.block *= run.count;
        run.count = 1;
    }
    return run;
}

/* One element as a run, which borrows its inner layout. */
static struct weft_run as_run(struct weft_layout *layout)
{
    if (layout->run_count == 1 && layout->places == NULL)
        return layout->runs[0];
    return (struct weft_run){.count = 1, .block = layout->bytes, .inner = layout};
}

void weft_layout_append(struct weft_layout **building, ptrdiff_t offset, size_t count,
                        ptrdiff_t stride, size_t length, struct weft_layout *part)
{
    if (count == 0 || length == 0 || part->bytes == 0)
        return;
    bool copied = count == 1 && length == 1 && part->run_count <= MOST_RUNS_COPIED && !part->places;
    for (size_t i = 0; i < (copied ? part->run_count : 1); i++) {
        struct weft_run run = copied ? part->runs[i] : as_run(part);
        weft_layout_retain(run.inner);
        run = repeat(repeat(run, length, part->extent), count, stride);
        run.offset += offset;
        add(building, run);
    }
}

void weft_layout_append_bytes(struct weft_layout **building, ptrdiff_t offset, size_t bytes)
{
    add(building, (struct weft_run){.offset = offset, .count = 1, .block = bytes});
}

void weft_layout_append_table(struct weft_layout **building, ptrdiff_t low, uint32_t *places,
                              size_t count, size_t block)
{
    weft_layout_push(building, (struct weft_run){.offset = low, .count = count, .block = block});
    (*building)->places = places;
}

/* Counts a run into its layout's size and bounds; false if they overflow. */
static bool measure(struct weft_layout *layout, struct weft_run *run)
{
    const struct weft_layout *inner = run->inner;
    __int128 reach = (__int128)(run->count - 1) * run->stride;
    __int128 low = run->offset + (reach < 0 ? reach : 0) + (inner ? inner->low : 0);
    __int128 high =
        run->offset + (reach > 0 ? reach : 0) + (inner ? inner->high : (ptrdiff_t)run->block);
    __int128 bytes = layout->bytes + (__int128)run->count * run->block;
    if (low < PTRDIFF_MIN || high > PTRDIFF_MAX || bytes > PTRDIFF_MAX)
        return false;

    __int128 block_span = inner ? (__int128)inner->high - inner->low : (ptrdiff_t)run->block;
    layout->ascends &= (inner == NULL || inner->ascends) &&
                       (run->count == 1 || run->stride >= block_span) &&
                       (layout->bytes == 0 || low >= layout->high);
    run->start = layout->bytes;
    if (run->start == 0 || low < layout->low)
        layout->low = (ptrdiff_t)low;
    if (run->start == 0 || high > layout->high)
        layout->high = (ptrdiff_t)high;
    layout->bytes = (size_t)bytes;
    layout->pieces += run->count * (inner ? inner->pieces : 1);
    layout->flat &= inner == NULL && !(run->word > 1 && weft_job.swaps_bytes);
    return true;
}

static void measure_table(struct weft_layout *layout)
{
    const uint32_t *places = layout->places;
    size_t block = layout->runs->block, highest = places[0];
    bool ascends = true;
    for (size_t i = 1; i < layout->runs->count; i++) {
        ascends &= places[i] >= places[i - 1] + block;
        highest = weft_max(highest, places[i]);
    }
    layout->high += (ptrdiff_t)highest;
    layout->ascends = ascends;
    layout->flat = false;
}

struct weft_layout *weft_layout_finish(struct weft_layout *building, ptrdiff_t extent)
{
    struct weft_layout *layout = building;
    fold_last(layout);
    layout->extent = extent;
    layout->flat = layout->ascends = true;
    for (size_t i = 0; i < layout->run_count; i++) {
        if (!measure(layout, &layout->runs[i])) {
            layout->flat = false;
            weft_layout_release(layout);
            return NULL;
        }
    }
    if (layout->places != NULL)
        measure_table(layout);
    layout->repeated = as_run(layout);
    if (layout->repeated.count == 1)
        layout->repeated.stride = extent;
    else if (!continues_at(&layout->repeated, extent))
        layout->repeated =
            (struct weft_run){.stride = extent, .block = layout->bytes, .inner = layout};
    return layout;
}

struct weft_layout *weft_layout_of_bytes(size_t bytes, size_t word)
{
    struct weft_layout *layout = weft_layout_begin();
    if (bytes > 0)
        weft_layout_push(&layout, (struct weft_run){.count = 1, .block = bytes, .word = word});
    return weft_layout_finish(layout, (ptrdiff_t)bytes);
}

bool weft_layout_is_contiguous(const struct weft_layout *layout)
{
    return layout->run_count == 1 && is_one_piece(layout->runs) && layout->runs[0].word <= 1;
}

size_t weft_layout_piece_bytes(const struct weft_layout *layout)
{
    return layout->bytes / weft_max(layout->pieces, 1);
}

bool weft_buffer_span(const struct weft_buffer *buffer, ptrdiff_t *low, ptrdiff_t *high)
{
    const struct weft_layout *layout = buffer->layout;
    *low = 0;
    if (layout == NULL || buffer->bytes == 0)
        return !__builtin_add_overflow(buffer->bytes, 0, high);
    ptrdiff_t reach;
    return layout->bytes > 0 &&
           !__builtin_mul_overflow((buffer->bytes - 1) / layout->bytes, layout->extent, &reach) &&
           !__builtin_add_overflow(layout->low, reach < 0 ? reach : 0, low) &&
           !__builtin_add_overflow(layout->high, reach > 0 ? reach : 0, high);
}

bool weft_buffer_ascends(const struct weft_buffer *buffer)
{
    const struct weft_layout *layout = buffer->layout;
    return layout == NULL || (layout->ascends && (buffer->bytes <= layout->bytes ||
                                                  layout->extent >= layout->high - layout->low));
}
