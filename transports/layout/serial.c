/* A layout's serial form lists every layout that it uses, each before its users and itself last.
 * All fields are 64 bits, little-endian. A reader works out sizes and bounds for itself. */
#include "runtime/job.h"
#include "runtime/memory.h"
#include "transports/layout/build.h"
#include "transports/layout/runs.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum { EXTENT, RUN_COUNT, HEAD_FIELDS };
enum { OFFSET, STRIDE, COUNT, BLOCK, WORD, INNER /* counted from 1 */, RUN_FIELDS };
enum { MOST_LAYOUTS = 1 << 20, WIDEST_WORD = 16 };

struct writer {
    uint64_t *fields;
    size_t count, layouts;
};

static void write_layout(struct writer *writer, struct weft_layout *layout)
{
    if (layout == NULL || layout->serial_index != 0)
        return;
    for (size_t i = 0; i < layout->run_count; i++)
        write_layout(writer, layout->runs[i].inner);
    layout->serial_index = ++writer->layouts;

    /* A table goes as a run for each block. */
    size_t start = writer->count, runs = layout->places ? layout->runs->count : layout->run_count;
    writer->count += HEAD_FIELDS + runs * RUN_FIELDS;
    writer->fields = weft_realloc(writer->fields, writer->count, sizeof *writer->fields);
    uint64_t *fields = writer->fields + start;
    fields[EXTENT] = htole64((uint64_t)layout->extent);
    fields[RUN_COUNT] = htole64(runs);
    fields += HEAD_FIELDS;
    for (size_t i = 0; i < runs; i++, fields += RUN_FIELDS) {
        const struct weft_run *run = &layout->runs[layout->places ? 0 : i];
        fields[OFFSET] =
            htole64((uint64_t)(run->offset + (layout->places ? layout->places[i] : 0)));
        fields[STRIDE] = htole64((uint64_t)run->stride);
        fields[COUNT] = htole64(layout->places ? 1 : run->count);
        fields[BLOCK] = htole64(run->block);
        fields[WORD] = htole64(run->word);
        fields[INNER] = htole64(run->inner ? run->inner->serial_index : 0);
    }
}

static void forget_indexes(struct weft_layout *layout)
{
    if (layout == NULL || layout->serial_index == 0)
        return;
    layout->serial_index = 0;
    for (size_t i = 0; i < layout->run_count; i++)
        forget_indexes(layout->runs[i].inner);
}

const void *weft_layout_serial(struct weft_layout *layout, size_t *bytes)
{
    if (layout->serial == NULL) {
        struct writer writer = {0};
        write_layout(&writer, layout);
        forget_indexes(layout);
        layout->serial = writer.fields;
        layout->serial_bytes = writer.count * sizeof *writer.fields;
    }
    *bytes = layout->serial_bytes;
    return layout->serial;
}

struct reader {
    const char *next;
    size_t bytes_left;
    struct weft_layout **layouts;
    size_t count;
    bool drops_words;
};

static bool read_fields(struct reader *reader, uint64_t *fields, size_t count)
{
    size_t bytes = count * sizeof *fields;
    if (bytes > reader->bytes_left)
        return false;
    memcpy(fields, reader->next, bytes);
    reader->next += bytes;
    reader->bytes_left -= bytes;
    for (size_t i = 0; i < count; i++)
        fields[i] = le64toh(fields[i]);
    return true;
}

static bool read_run(struct reader *reader, struct weft_layout **building)
{
    uint64_t fields[RUN_FIELDS];
    if (!read_fields(reader, fields, RUN_FIELDS) || fields[INNER] > reader->count)
        return false;
    struct weft_run run = {.offset = (ptrdiff_t)fields[OFFSET],
                           .stride = (ptrdiff_t)fields[STRIDE],
                           .count = fields[COUNT],
                           .block = fields[BLOCK],
                           .word = reader->drops_words ? 0 : fields[WORD],
                           .inner = fields[INNER] ? reader->layouts[fields[INNER] - 1] : NULL};
    bool whole_words = run.word == 0 || (run.word <= WIDEST_WORD && run.block % run.word == 0 &&
                                         (run.word & (run.word - 1)) == 0);
    if (run.count - 1 >= PTRDIFF_MAX || run.block - 1 >= PTRDIFF_MAX || !whole_words ||
        (run.inner != NULL && run.block != run.inner->bytes))
        return false;
    weft_layout_retain(run.inner);
    weft_layout_push(building, run);
    return true;
}

static struct weft_layout *read_layout(struct reader *reader)
{
    uint64_t head[HEAD_FIELDS];
    if (reader->count == MOST_LAYOUTS || !read_fields(reader, head, HEAD_FIELDS))
        return NULL;
    struct weft_layout *layout = weft_layout_begin();
    for (uint64_t i = 0; i < head[RUN_COUNT]; i++) {
        if (!read_run(reader, &layout)) {
            weft_layout_release(layout);
            return NULL;
        }
    }
    return weft_layout_finish(layout, (ptrdiff_t)head[EXTENT]);
}

static struct weft_layout *read_all(struct reader reader)
{
    struct weft_layout *last;
    while ((last = read_layout(&reader)) != NULL && reader.bytes_left > 0) {
        reader.layouts = weft_realloc(reader.layouts, reader.count + 1, sizeof(void *));
        reader.layouts[reader.count++] = last;
    }
    for (size_t i = 0; i < reader.count; i++)
        weft_layout_release(reader.layouts[i]);
    free(reader.layouts);
    return last;
}

struct weft_layout *weft_layout_parse(const void *serial, size_t bytes)
{
    return read_all((struct reader){.next = serial, .bytes_left = bytes});
}

struct weft_layout *weft_layout_unconverted(struct weft_layout *layout)
{
    if (layout == NULL || !weft_job.mixes_byte_orders) {
        weft_layout_retain(layout);
        return layout;
    }
    struct reader reader = {.drops_words = true};
    reader.next = weft_layout_serial(layout, &reader.bytes_left);
    return read_all(reader);
}
