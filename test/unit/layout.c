/* Layouts, against a list of every byte's offset. */
#include "runtime/job.h"
#include "test/harness/test.h"
#include "transports/layout/build.h"

#include <stdlib.h>

enum { MOST_BYTES = 6000, MARGIN = 1 << 19 };

struct model {
    struct weft_layout *layout;
    long extent, bytes;
    long offsets[MOST_BYTES]; /* of each byte of the stream, once words are mirrored */
};

static long between(long low, long high)
{
    return low + (long)test_random_below((uint64_t)(high - low) + 1);
}

/* Blocks in any order, none on another. */
static void fill_with_table(struct model *model)
{
    long count = between(1, 20), block = between(0, 1) ? 4 * between(1, 2) : between(1, 11);
    long low = between(-9, 9), place = 0;
    uint32_t *places = malloc((size_t)count * sizeof *places);
    bool shuffles = between(0, 1);
    for (long i = 0; i < count; i++, place += block + between(0, 3)) {
        long other = shuffles ? between(0, i) : i;
        places[i] = (uint32_t)place;
        places[i] = places[other];
        places[other] = (uint32_t)place;
    }
    model->extent = place;
    model->bytes = count * block;
    for (long i = 0; i < model->bytes; i++)
        model->offsets[i] = low + places[i / block] + i % block;
    model->layout = weft_layout_begin();
    weft_layout_append_table(&model->layout, low, places, (size_t)count, (size_t)block);
    model->layout = weft_layout_finish(model->layout, model->extent);
}

static struct model *random_model(int depth)
{
    struct model *model = malloc(sizeof *model);
    if (depth == 0 && between(0, 4) == 0) {
        fill_with_table(model);
        return model;
    }
    if (depth == 0) {
        long word = weft_job.swaps_bytes ? 1L << between(0, 3) : 1;
        model->extent = model->bytes = word * between(1, between(0, 3) ? 8 / word : 40);
        model->layout = weft_layout_of_bytes((size_t)model->bytes, word > 1 ? (size_t)word : 0);
        for (long i = 0; i < model->bytes; i++)
            model->offsets[i] = i ^ (word - 1);
        return model;
    }
    model->bytes = 0;
    model->layout = weft_layout_begin();
    long offset = between(-9, 9);
    for (long parts = between(0, 1) ? 1 : between(1, 11); parts > 0; parts--) {
        struct model *part = random_model((int)between(0, depth - 1));
        long count = between(1, 5), length = between(1, 2);
        long stride = length * part->extent + between(0, 2) * between(-20, 20);
        if (model->bytes + count * length * part->bytes > MOST_BYTES)
            count = length = model->bytes == 0;
        weft_layout_append(&model->layout, offset, (size_t)count, stride, (size_t)length,
                           part->layout);
        for (long i = 0; i < count * length * part->bytes; i++)
            model->offsets[model->bytes++] = offset + i / part->bytes / length * stride +
                                             i / part->bytes % length * part->extent +
                                             part->offsets[i % part->bytes];
        offset += count * stride + between(0, 1) * between(0, 9);
        weft_layout_release(part->layout);
        free(part);
    }
    model->extent = offset % 2000;
    model->layout = weft_layout_finish(model->layout, model->extent);
    return model;
}

static long offset_of(const struct model *model, long place)
{
    return place / model->bytes * model->extent + model->offsets[place % model->bytes];
}

static void check_range(const struct model *model, const struct weft_buffer *buffer, char *memory)
{
    long start = between(0, (long)buffer->bytes - 1),
         bytes = between(1, (long)buffer->bytes - start);
    char *stream = malloc((size_t)bytes);
    bool shared = between(0, 1);
    (shared ? weft_pack_shared : weft_pack)(buffer, (size_t)start, stream, (size_t)bytes);
    for (long i = 0; i < bytes; i++)
        CHECK_EQ(stream[i], memory[offset_of(model, start + i)]);
    for (long i = 0; i < bytes; i++)
        stream[i] = (char)~stream[i];
    (shared ? weft_unpack_shared : weft_unpack)(buffer, (size_t)start, stream, (size_t)bytes);
    for (long i = 0; i < bytes; i++)
        CHECK_EQ(stream[i], memory[offset_of(model, start + i)]);
    free(stream);

    for (long done = 0; !weft_job.swaps_bytes && done < bytes;) {
        struct iovec pieces[5];
        size_t count = 5;
        long end = done + (long)weft_buffer_pieces(buffer, (size_t)(start + done),
                                                   (size_t)(bytes - done), pieces, &count);
        for (size_t i = 0; i < count; i++)
            for (size_t j = 0; j < pieces[i].iov_len; j++, done++)
                CHECK((char *)pieces[i].iov_base + j == memory + offset_of(model, start + done));
        CHECK(count > 0 && done == end && done <= bytes);
    }
}

static void check_bounds(const struct model *model, const struct weft_buffer *buffer)
{
    ptrdiff_t low, high, least = PTRDIFF_MAX, most = PTRDIFF_MIN;
    bool ascends = true;
    for (long i = 0; i < (long)buffer->bytes; i++) {
        long offset = offset_of(model, i);
        ascends &= offset > most;
        least = offset < least ? offset : least;
        most = offset > most ? offset : most;
    }
    CHECK(weft_buffer_span(buffer, &low, &high) && low == least && high == most + 1);
    CHECK(low > -MARGIN && high < MARGIN);
    CHECK(weft_job.swaps_bytes || weft_buffer_ascends(buffer) == ascends);
}

static void check_random_layouts(long rounds)
{
    char *memory = (char *)test_alloc(2 * MARGIN) + MARGIN;
    test_fill(memory - MARGIN, 2 * MARGIN, 1);
    for (; rounds > 0; rounds--) {
        struct model *model = random_model((int)between(1, 3));
        size_t serial_bytes;
        const void *serial = weft_layout_serial(model->layout, &serial_bytes);
        struct weft_layout *parsed = weft_layout_parse(serial, serial_bytes);
        CHECK(parsed != NULL);
        long count = between(1, model->bytes < 100 ? 150 : 3);
        for (int i = 0; i < 4; i++) {
            struct weft_buffer buffer = {memory, (size_t)(count * model->bytes),
                                         i % 2 ? parsed : model->layout};
            check_bounds(model, &buffer);
            check_range(model, &buffer, memory);
        }
        weft_layout_release(parsed);
        weft_layout_release(model->layout);
        free(model);
    }
}

TEST(layout, any_range_moves_the_right_bytes)
{
    check_random_layouts(test_scale(20, 400, 40000));
}

static void stop_swapping(void *unused)
{
    (void)unused;
    weft_job.swaps_bytes = false;
}

TEST(layout, words_are_mirrored_wherever_a_range_cuts_them)
{
    weft_job.swaps_bytes = true;
    test_defer(stop_swapping, NULL);
    check_random_layouts(test_scale(20, 200, 20000));
}

static void check_list(long count, long block, long gap, bool irregular)
{
    char *memory = test_alloc(MOST_BYTES * 20), *before = test_alloc(MOST_BYTES * 20);
    struct model *model = test_alloc(sizeof *model);
    struct weft_layout *part = weft_layout_of_bytes((size_t)block, 0);
    model->layout = weft_layout_begin();
    for (long i = 0; i < count; i++) {
        long length = irregular ? between(1, 2) : 1;
        weft_layout_append(&model->layout, model->extent, 1, 0, (size_t)length, part);
        for (long j = 0; j < length * block; j++)
            model->offsets[model->bytes++] = model->extent++;
        model->extent += irregular ? between(1, gap) : gap;
    }
    model->layout = weft_layout_finish(model->layout, model->extent);
    struct weft_buffer buffer = {memory, 2 * (size_t)model->bytes, model->layout};
    test_fill(memory, 2 * (size_t)model->extent + 64, 1);
    memcpy(before, memory, MOST_BYTES * 20);
    check_range(model, &buffer, memory);
    for (long i = 0; i < 2 * model->bytes; i++)
        before[offset_of(model, i)] = memory[offset_of(model, i)];
    CHECK(memcmp(before, memory, MOST_BYTES * 20) == 0);
    weft_layout_release(part);
    weft_layout_release(model->layout);
}

TEST(layout, long_lists_of_short_blocks_leave_their_gaps_alone)
{
    for (long block = 1; block <= 24; block++)
        for (long gap = 4; gap <= 12; gap += 4)
            for (int irregular = 0; irregular < 2; irregular++)
                check_list(between(60, 120), block, gap, irregular);
}

TEST(layout, evenly_spaced_blocks_fold_into_one_loop)
{
    struct weft_layout *word = weft_layout_of_bytes(8, 0), *list = weft_layout_begin();
    for (ptrdiff_t i = 0; i < 100000; i++)
        weft_layout_append(&list, i / 2 * 40 + i % 2 * 8, 1, 0, 1, word);
    list = weft_layout_finish(list, 0);
    size_t bytes;
    weft_layout_serial(list, &bytes);
    CHECK(bytes < 100);
    CHECK_EQ(weft_layout_piece_bytes(list), 16);
    weft_layout_release(word);
    weft_layout_release(list);
}

/* Whatever is accepted must keep inside the span that it reports. */
TEST(layout, a_damaged_serial_form_is_refused_or_harmless)
{
    int refused = 0;
    for (long round = test_scale(50, 1500, 100000); round > 0; round--) {
        struct model *model = random_model(2);
        size_t bytes;
        const void *serial = weft_layout_serial(model->layout, &bytes);
        unsigned char *damaged = memcpy(malloc(bytes), serial, bytes);
        damaged[test_random_below(bytes)] ^= 1U << between(0, 7);
        struct weft_buffer buffer = {NULL, 64, weft_layout_parse(damaged, bytes)};
        ptrdiff_t low, high;
        refused += buffer.layout == NULL;
        if (buffer.layout != NULL && weft_buffer_span(&buffer, &low, &high)) {
            struct iovec pieces[64];
            size_t count = 64;
            weft_buffer_pieces(&buffer, 0, 64, pieces, &count);
            for (size_t i = 0; i < count; i++)
                CHECK((ptrdiff_t)pieces[i].iov_base >= low &&
                      (ptrdiff_t)pieces[i].iov_base <= high - (ptrdiff_t)pieces[i].iov_len);
        }
        CHECK(weft_layout_parse(serial, bytes - 1) == NULL);
        weft_layout_release(buffer.layout);
        weft_layout_release(model->layout);
        free(damaged);
        free(model);
    }
    CHECK(refused > 0);
}
