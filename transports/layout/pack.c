/* Moves bytes between memory and the packed stream. */
#include "runtime/job.h"
#include "runtime/memory.h"
#include "transports/layout/runs.h"

#include <string.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
    FEW_PIECES = 16,                /* of an element whose fields are copied column by column */
    LONGEST_PREFETCHED = 128 << 10, /* message; a longer one is bound by bandwidth */
    TILE = 64,           /* elements, few enough to stay in the first cache between columns */
    LONGEST_INLINE = 256 /* bytes of a block that is not worth a call to memcpy */
};

enum direction { PACK, UNPACK };

/* Copies from `width` to twice `width` bytes as two moves that may overlap. */
ALWAYS_INLINE void copy_ends(char *to, const char *from, size_t bytes, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + bytes - width, from + bytes - width, width);
}

ALWAYS_INLINE void copy_long(char *to, const char *from, size_t bytes)
{
    for (size_t done = 0; done + 32 < bytes; done += 32)
        memcpy(to + done, from + done, 32);
    memcpy(to + bytes - 32, from + bytes - 32, 32);
}

ALWAYS_INLINE void copy_piece(char *to, const char *from, size_t bytes)
{
    if (bytes - 8 <= 8)
        copy_ends(to, from, bytes, 8);
    else if (bytes - 16 <= 16)
        copy_ends(to, from, bytes, 16);
    else if (bytes - 4 <= 4)
        copy_ends(to, from, bytes, 4);
    else if (bytes - 32 <= 32)
        copy_ends(to, from, bytes, 32);
    else
        memcpy(to, from, bytes);
}

struct blocks {
    char *to;
    const char *from;
    ptrdiff_t to_stride, from_stride;
    size_t count;
};

#define FOR_EACH_BLOCK(b)                                                                          \
    for (; (b).count > 0; (b).count--, (b).to += (b).to_stride, (b).from += (b).from_stride)

ALWAYS_INLINE void copy_exactly(struct blocks b, size_t bytes)
{
#pragma GCC unroll 4
    FOR_EACH_BLOCK(b) memcpy(b.to, b.from, bytes);
}

ALWAYS_INLINE void copy_between(struct blocks b, size_t bytes, size_t width)
{
#pragma GCC unroll 2
    FOR_EACH_BLOCK(b) copy_ends(b.to, b.from, bytes, width);
}

/* Stores are scarcer than loads, so words that are bound for the stream leave in vectors. */
ALWAYS_INLINE void copy_words(struct blocks b, size_t bytes)
{
    typedef uint32_t four_words __attribute__((vector_size(16)));
    typedef uint64_t two_words __attribute__((vector_size(16)));
    size_t at_once = 16 / bytes;
    if (b.to_stride == (ptrdiff_t)bytes) {
#pragma GCC unroll 4
        for (; b.count >= at_once; b.count -= at_once, b.to += 16) {
            uint32_t narrow[4];
            uint64_t wide[2];
#pragma GCC unroll 4
            for (size_t i = 0; i < at_once; i++, b.from += b.from_stride)
                memcpy(bytes == 4 ? (void *)&narrow[i] : &wide[i], b.from, bytes);
            if (bytes == 4)
                memcpy(b.to, &(four_words){narrow[0], narrow[1], narrow[2], narrow[3]}, 16);
            else
                memcpy(b.to, &(two_words){wide[0], wide[1]}, 16);
        }
    }
    copy_exactly(b, bytes);
}

static void copy_blocks(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                        size_t count, size_t bytes)
{
    struct blocks b = {to, from, to_stride, from_stride, count};
    if (bytes == 8)
        copy_words(b, 8);
    else if (bytes == 4)
        copy_words(b, 4);
    else if (bytes == 16)
        copy_exactly(b, 16);
    else if (bytes == 1)
        copy_exactly(b, 1);
    else if (bytes < 4)
        copy_between(b, bytes, 2);
    else if (bytes < 8)
        copy_between(b, bytes, 4);
    else if (bytes < 16)
        copy_between(b, bytes, 8);
    else if (bytes <= 32)
        copy_between(b, bytes, 16);
    else if (bytes <= 64)
        copy_between(b, bytes, 32);
    else if (bytes <= LONGEST_INLINE)
        FOR_EACH_BLOCK(b) copy_long(b.to, b.from, bytes);
    else
        FOR_EACH_BLOCK(b) memcpy(b.to, b.from, bytes);
}

static void move_blocks(enum direction way, char *memory, ptrdiff_t stride, char *stream,
                        size_t stream_stride, size_t count, size_t bytes)
{
    if (way == PACK)
        copy_blocks(stream, (ptrdiff_t)stream_stride, memory, stride, count, bytes);
    else
        copy_blocks(memory, stride, stream, (ptrdiff_t)stream_stride, count, bytes);
}

static bool is_mirrored(const struct weft_run *run)
{
    return run->word > 1 && weft_job.swaps_bytes;
}

/* Moves a range of one contiguous block. */
static void move_bytes(enum direction way, const struct weft_run *run, char *block, size_t skip,
                       char *stream, size_t bytes)
{
    if (!is_mirrored(run)) {
        memcpy(way == PACK ? stream : block + skip, way == PACK ? block + skip : stream, bytes);
        return;
    }
    for (size_t i = 0; i < bytes; i++) {
        char *mirrored = block + ((skip + i) ^ (run->word - 1));
        if (way == PACK)
            stream[i] = *mirrored;
        else
            *mirrored = stream[i];
    }
}

/* Moves many small elements a field at a time, which turns them into plain strided loops. */
static void move_columns(enum direction way, const struct weft_run *outer, char *first,
                         char *stream, size_t count)
{
    const struct weft_layout *layout = outer->inner;
    for (size_t done = 0; done < count; done += TILE) {
        char *element = weft_displace(first, (ptrdiff_t)done * outer->stride);
        char *packed = stream + done * layout->bytes;
        for (const struct weft_run *run = layout->runs; run < layout->runs + layout->run_count;
             run++)
            for (size_t i = 0; i < run->count; i++, packed += run->block)
                move_blocks(way, weft_displace(element, run->offset + (ptrdiff_t)i * run->stride),
                            outer->stride, packed, layout->bytes, weft_min(TILE, count - done),
                            run->block);
    }
}

static void move_whole(enum direction way, const struct weft_run *run, char *first, char *stream,
                       size_t count);

ALWAYS_INLINE void move_listed(enum direction way, char *low, const uint32_t *places, char *stream,
                               size_t count, size_t block)
{
    if (way == PACK) {
#pragma GCC unroll 4
        for (size_t i = 0; i < count; i++)
            copy_piece(stream + i * block, low + places[i], block);
    } else {
#pragma GCC unroll 4
        for (size_t i = 0; i < count; i++)
            copy_piece(low + places[i], stream + i * block, block);
    }
}

/* Moves a range of one element: the end of a block, whole blocks, and the start of a block. */
static void move_by_table(enum direction way, const struct weft_layout *layout, char *element,
                          size_t skip, char *stream, size_t bytes)
{
    const struct weft_run *run = layout->runs;
    char *low = weft_displace(element, run->offset);
    const uint32_t *places = layout->places + skip / run->block;
    if ((skip %= run->block) > 0) {
        size_t head = weft_min(bytes, run->block - skip);
        move_bytes(way, run, low + *places++, skip, stream, head);
        stream += head;
        bytes -= head;
    }
    size_t count = bytes / run->block, tail = bytes % run->block;
    if (run->block == 8)
        move_listed(way, low, places, stream, count, 8);
    else if (run->block == 4)
        move_listed(way, low, places, stream, count, 4);
    else
        move_listed(way, low, places, stream, count, run->block);
    if (tail > 0)
        move_bytes(way, run, low + places[count], 0, stream + bytes - tail, tail);
}

/* Moves whole runs of one element. */
ALWAYS_INLINE void move_runs(enum direction way, const struct weft_run *run,
                             const struct weft_run *end, char *element, char *stream)
{
    for (; run < end; stream += run->count * run->block, run++) {
        char *first = weft_displace(element, run->offset);
        if (run->count > 1 || run->inner != NULL || run->word > 1)
            move_whole(way, run, first, stream, run->count);
        else if (way == PACK)
            copy_piece(stream, first, run->block);
        else
            copy_piece(first, stream, run->block);
    }
}

/* Moves `count` whole blocks of a run, from the one at `first` on. */
static void move_whole(enum direction way, const struct weft_run *run, char *first, char *stream,
                       size_t count)
{
    const struct weft_layout *inner = run->inner;
    if (inner == NULL && !is_mirrored(run)) {
        move_blocks(way, first, run->stride, stream, run->block, count, run->block);
        return;
    }
    if (inner != NULL && inner->flat && inner->pieces <= FEW_PIECES && count > inner->pieces) {
        move_columns(way, run, first, stream, count);
        return;
    }
    for (; count > 0; count--, first = weft_displace(first, run->stride), stream += run->block) {
        if (inner == NULL)
            move_bytes(way, run, first, 0, stream, run->block);
        else if (inner->places != NULL)
            move_by_table(way, inner, first, 0, stream, run->block);
        else
            move_runs(way, inner->runs, inner->runs + inner->run_count, first, stream);
    }
}

static void move_range(enum direction way, const struct weft_run *run, char *element, size_t skip,
                       char *stream, size_t bytes);

/* Moves a range of one block. */
static void move_part(enum direction way, const struct weft_run *run, char *block, size_t skip,
                      char *stream, size_t bytes)
{
    if (run->inner == NULL) {
        move_bytes(way, run, block, skip, stream, bytes);
        return;
    }
    if (run->inner->places != NULL) {
        move_by_table(way, run->inner, block, skip, stream, bytes);
        return;
    }
    const struct weft_run *first = weft_run_at(run->inner, skip);
    const struct weft_run *last = weft_run_at(run->inner, skip + bytes - 1);
    if (first == last) {
        move_range(way, first, block, skip - first->start, stream, bytes);
        return;
    }
    size_t head = first[1].start - skip, before_last = last->start - skip;
    move_range(way, first, block, skip - first->start, stream, head);
    move_runs(way, first + 1, last, block, stream + head);
    move_range(way, last, block, 0, stream + before_last, bytes - before_last);
}

/* Moves a range of a run's stream: the end of a block, whole blocks, and the start of a block. */
static void move_range(enum direction way, const struct weft_run *run, char *element, size_t skip,
                       char *stream, size_t bytes)
{
    size_t index = skip < run->block ? 0 : skip / run->block;
    char *block = weft_displace(element, run->offset + (ptrdiff_t)index * run->stride);
    skip -= index * run->block;
    if (skip > 0) {
        size_t head = weft_min(bytes, run->block - skip);
        move_part(way, run, block, skip, stream, head);
        block = weft_displace(block, run->stride);
        stream += head;
        bytes -= head;
    }
    size_t count = bytes / run->block, tail = bytes % run->block;
    if (count > 0)
        move_whole(way, run, block, stream, count);
    if (tail > 0)
        move_part(way, run, weft_displace(block, (ptrdiff_t)count * run->stride), 0,
                  stream + bytes - tail, tail);
}

void weft_pack(const struct weft_buffer *from, size_t offset, void *out, size_t bytes)
{
    if (bytes == 0)
        return;
    if (from->layout == NULL)
        memcpy(out, weft_displace(from->base, (ptrdiff_t)offset), bytes);
    else
        move_range(PACK, &from->layout->repeated, from->base, offset, out, bytes);
}

void weft_unpack(const struct weft_buffer *to, size_t offset, const void *in, size_t bytes)
{
    if (bytes == 0)
        return;
    if (to->layout == NULL)
        memcpy(weft_displace(to->base, (ptrdiff_t)offset), in, bytes);
    else
        move_range(UNPACK, &to->layout->repeated, to->base, offset, (char *)in, bytes);
}

/* Short moves keep too few lines on their way from another core, so ask for those ahead. */
static void move_prefetching(enum direction way, const struct weft_buffer *buffer, size_t offset,
                             char *stream, size_t bytes)
{
    enum { LINE = 64, STEP = 2048, AHEAD = 3 * STEP };
    for (size_t done = 0, asked = 0; done < bytes; done += STEP) {
        for (; asked < weft_min(bytes, done + AHEAD); asked += LINE) {
            if (way == PACK)
                weft_prefetch_to_own(stream + asked);
            else
                __builtin_prefetch(stream + asked);
        }
        move_range(way, &buffer->layout->repeated, buffer->base, offset + done, stream + done,
                   weft_min(STEP, bytes - done));
    }
}

/* A long memcpy overwrites whole lines without fetching them, which pays for the second copy. */
static __attribute__((noinline)) void pack_staged(const struct weft_buffer *from, size_t offset,
                                                  char *out, size_t bytes)
{
    _Alignas(64) char stage[16384];
    for (size_t done = 0; done < bytes; done += sizeof stage) {
        size_t part = weft_min(sizeof stage, bytes - done);
        weft_pack(from, offset + done, stage, part);
        memcpy(out + done, stage, part);
    }
}

void weft_pack_shared(const struct weft_buffer *from, size_t offset, void *out, size_t bytes)
{
    if (from->bytes > LONGEST_PREFETCHED)
        pack_staged(from, offset, out, bytes);
    else
        move_prefetching(PACK, from, offset, out, bytes);
}

void weft_unpack_shared(const struct weft_buffer *to, size_t offset, const void *in, size_t bytes)
{
    move_prefetching(UNPACK, to, offset, (char *)in, bytes);
}

static __attribute__((noinline)) void copy_in_stages(const struct weft_buffer *to,
                                                     const struct weft_buffer *from, size_t bytes)
{
    char stage[8192];
    for (size_t done = 0; done < bytes; done += sizeof stage) {
        size_t part = weft_min(sizeof stage, bytes - done);
        weft_pack(from, done, stage, part);
        weft_unpack(to, done, stage, part);
    }
}

void weft_buffer_copy(const struct weft_buffer *to, const struct weft_buffer *from, size_t bytes)
{
    if (to->base == from->base && to->layout == from->layout)
        return;
    if (to->layout == NULL)
        weft_pack(from, 0, to->base, bytes);
    else if (from->layout == NULL)
        weft_unpack(to, 0, from->base, bytes);
    else
        copy_in_stages(to, from, bytes);
}
