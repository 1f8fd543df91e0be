/* Collective accesses whose views interleave in small pieces. The file is cut into windows, which
 * some ranks, the aggregators, take in turn. They know every rank's view, so only data travels,
 * and each window is one large read or write. */
#include "mpi/io/file.h"
#include "runtime/memory.h"

#include <fcntl.h>
#include <stdlib.h>

enum {
    LARGE_PIECE = 32 << 10,     /* costs the kernel no more for each byte than a window does */
    MOST_VIEW_BYTES = 64 << 20, /* that an aggregator will hold */
    SPARSEST = 16
};

/* What each rank tells the others. */
struct share {
    int64_t refuses, base, place, bytes, low, high, piece_bytes, serial_bytes;
};

struct merger {
    const struct weft_access *access;
    struct weft_file *file;
    struct share *shares;
    MPI_Offset low, high;

    /* One for each rank. */
    struct weft_buffer *theirs, *mine; /* the slices of a round that aggregators and owners hold */
    struct weft_buffer *views;         /* only an aggregator has these */
    size_t *places;                    /* how far each rank's stream has come */

    int turn; /* this rank's among the aggregators, or -1 */
    char *window, *mask, *gathered, *staged;
    bool succeeded;
};

static int aggregator_rank(const struct weft_file *file, int turn)
{
    return (int)((long)turn * file->comm->size / file->aggregators);
}

static struct share describe(struct weft_access *access, bool *succeeded)
{
    const struct weft_buffer *view = &access->file->view.bytes;
    struct share share = {.base = (int64_t)(uintptr_t)view->base, .place = (int64_t)access->place};
    MPI_Offset low, high, size;
    if (access->data.bytes == 0)
        return share;
    share.refuses = !weft_access_bounds(access, &low, &high) ||
                    (!access->writes && !(*succeeded = weft_file_size(access->file, &size)));
    if (share.refuses)
        return share;
    if (!access->writes && size < high) {
        size_t end = weft_view_place(view, access->place, access->place + access->data.bytes, size);
        access->data.bytes = end - access->place;
        high = size > low ? size : low;
    }
    share.low = low;
    share.high = high;
    share.piece_bytes = share.bytes = (int64_t)access->data.bytes;
    if (view->layout != NULL && share.bytes > 0) {
        size_t serial_bytes;
        weft_layout_serial(view->layout, &serial_bytes);
        share.serial_bytes = (int64_t)serial_bytes;
        share.piece_bytes = (int64_t)weft_layout_piece_bytes(view->layout);
    }
    return share;
}

/* Every rank comes to the same answer. */
static bool is_worthwhile(struct merger *merger)
{
    int64_t bytes = 0, pieces = 0, spans = 0, serial_bytes = 0;
    merger->low = INT64_MAX;
    for (int i = 0; i < merger->file->comm->size; i++) {
        const struct share *share = &merger->shares[i];
        if (share->refuses || __builtin_add_overflow(spans, share->high - share->low, &spans))
            return false;
        if (share->bytes == 0)
            continue;
        bytes += share->bytes;
        pieces += share->bytes / share->piece_bytes;
        serial_bytes += share->serial_bytes;
        merger->low = share->low < merger->low ? share->low : merger->low;
        merger->high = share->high > merger->high ? share->high : merger->high;
    }
    int64_t span = merger->high - merger->low;
    return pieces > 0 && spans > span && bytes / pieces < LARGE_PIECE &&
           serial_bytes <= MOST_VIEW_BYTES && bytes >= span / SPARSEST && bytes / 2 <= span;
}

static void exchange_views(struct merger *merger)
{
    const struct weft_file *file = merger->file;
    const struct weft_comm *comm = file->comm;
    size_t bytes = 0;
    const void *serial = merger->shares[comm->rank].serial_bytes > 0
                             ? weft_layout_serial(file->view.bytes.layout, &bytes)
                             : NULL;
    for (int turn = 0; turn < file->aggregators; turn++) {
        merger->mine[aggregator_rank(file, turn)] = weft_plain_buffer(serial, bytes);
        if (aggregator_rank(file, turn) == comm->rank)
            merger->turn = turn;
    }
    for (int i = 0; merger->turn >= 0 && i < comm->size; i++) {
        bytes = (size_t)merger->shares[i].serial_bytes;
        merger->theirs[i] = weft_plain_buffer(weft_alloc(bytes + 1), bytes);
    }
    weft_alltoallv(comm->team, merger->mine, merger->theirs);
    for (int i = 0; merger->turn >= 0 && i < comm->size; i++) {
        const struct weft_buffer *form = &merger->theirs[i];
        merger->views[i] = (struct weft_buffer){
            weft_displace(NULL, merger->shares[i].base),
            (size_t)(merger->shares[i].place + merger->shares[i].bytes),
            form->bytes > 0 ? weft_layout_parse(form->base, form->bytes) : NULL};
        merger->places[i] = (size_t)merger->shares[i].place;
        free(form->base);
    }
}

/* Finds what each rank has in this aggregator's window, and makes room for it. */
static void plan_window(struct merger *merger, MPI_Offset low, MPI_Offset high)
{
    size_t total = 0;
    for (int i = 0; i < merger->file->comm->size; i++) {
        const struct weft_buffer *view = &merger->views[i];
        size_t *place = &merger->places[i];
        *place = weft_view_place(view, *place, view->bytes, low);
        size_t most = weft_min(view->bytes, *place + (size_t)(high - low));
        merger->theirs[i].bytes = weft_view_place(view, *place, most, high) - *place;
        total += merger->theirs[i].bytes;
    }
    merger->gathered = weft_realloc(merger->gathered, total + 1, 1);
    total = 0;
    for (int i = 0; i < merger->file->comm->size; total += merger->theirs[i++].bytes)
        merger->theirs[i].base = merger->gathered + total;
}

/* Moves every rank's slice between `gathered` and its places in an image of the window. */
static void lay_out(const struct merger *merger, bool into_image, char *image, MPI_Offset low)
{
    for (int i = 0; i < merger->file->comm->size; i++) {
        struct weft_buffer view = merger->views[i];
        const struct weft_buffer *slice = &merger->theirs[i];
        view.base = weft_displace(image, merger->shares[i].base - low);
        if (into_image)
            weft_unpack(&view, merger->places[i], slice->base, slice->bytes);
        else
            weft_pack(&view, merger->places[i], slice->base, slice->bytes);
    }
}

/* Writes the covered stretches alone: the holes between them are not this call's to touch. */
static bool write_window(struct merger *merger, MPI_Offset low, size_t bytes)
{
    lay_out(merger, true, merger->window, low);
    for (int i = 0; i < merger->file->comm->size; i++)
        memset(merger->theirs[i].base, 1, merger->theirs[i].bytes);
    memset(merger->mask, 0, bytes + 1);
    lay_out(merger, true, merger->mask, low);

    char *start = merger->mask, *end = merger->mask + bytes;
    for (size_t moved; (start = memchr(start, 1, (size_t)(end - start))) != NULL; start += moved) {
        ptrdiff_t offset = start - merger->mask;
        if (!weft_file_move(merger->file, true, low + offset, merger->window + offset,
                            strlen(start), &moved))
            return false;
    }
    return true;
}

static bool read_window(struct merger *merger, MPI_Offset low, size_t bytes)
{
    size_t moved;
    if (!weft_file_move(merger->file, false, low, merger->window, bytes, &moved) ||
        !weft_require(moved == bytes, MPI_ERR_IO, "'%.300s' shrank while it was read.",
                      merger->file->path))
        return false;
    lay_out(merger, false, merger->window, low);
    return true;
}

static void move_window(struct merger *merger, MPI_Offset low, MPI_Offset high)
{
    bool writes = merger->access->writes;
    if (!merger->succeeded || low == high)
        return;
    merger->succeeded = weft_file_lock(merger->file, writes ? F_WRLCK : F_RDLCK, low, high) &&
                        (writes ? write_window : read_window)(merger, low, (size_t)(high - low));
    merger->succeeded = weft_file_lock(merger->file, F_UNLCK, 0, 0) && merger->succeeded;
}

/* Where a window starts, cut to the range that is accessed. */
static MPI_Offset boundary(const struct merger *merger, MPI_Offset round, int turn)
{
    MPI_Offset offset = round + turn * (MPI_Offset)merger->file->window_bytes;
    return offset < merger->low ? merger->low : offset > merger->high ? merger->high : offset;
}

/* Moves one window of each aggregator, and returns how many of this rank's bytes that took. */
static size_t run_round(struct merger *merger, MPI_Offset round, size_t done)
{
    const struct weft_access *access = merger->access;
    const struct weft_file *file = merger->file;
    const struct weft_buffer *view = &file->view.bytes, *data = &access->data;
    size_t first = access->place + done;
    size_t end = weft_view_place(view, first, access->place + data->bytes,
                                 boundary(merger, round, file->aggregators));
    char *stream = weft_displace(data->base, (ptrdiff_t)done);
    if (data->layout != NULL)
        stream = merger->staged = weft_realloc(merger->staged, end - first + 1, 1);
    size_t place = first;
    for (int turn = 0; turn < file->aggregators; turn++) {
        size_t next = weft_view_place(view, place, end, boundary(merger, round, turn + 1));
        merger->mine[aggregator_rank(file, turn)] =
            weft_plain_buffer(weft_displace(stream, (ptrdiff_t)(place - first)), next - place);
        place = next;
    }

    MPI_Offset low = 0, high = 0;
    if (merger->turn >= 0) {
        low = boundary(merger, round, merger->turn);
        high = boundary(merger, round, merger->turn + 1);
        plan_window(merger, low, high);
    }
    if (access->writes) {
        if (data->layout != NULL)
            weft_pack(data, done, stream, end - first);
        weft_alltoallv(file->comm->team, merger->mine, merger->theirs);
        move_window(merger, low, high);
    } else {
        move_window(merger, low, high);
        weft_alltoallv(file->comm->team, merger->theirs, merger->mine);
        if (data->layout != NULL)
            weft_unpack(data, done, stream, end - first);
    }
    return end - first;
}

static void merge(struct merger *merger)
{
    const struct weft_file *file = merger->file;
    size_t size = (size_t)file->comm->size;
    merger->mine = weft_alloc_zeroed(3 * size, sizeof *merger->mine);
    merger->theirs = merger->mine + size;
    merger->views = merger->theirs + size;
    merger->places = weft_alloc_zeroed(size, sizeof *merger->places);
    exchange_views(merger);
    if (merger->turn >= 0) {
        size_t room = weft_min(file->window_bytes, (size_t)(merger->high - merger->low));
        merger->window = weft_alloc(2 * room + 1);
        merger->mask = merger->window + room;
    }

    /* Windows start at multiples of their size, as file systems' stripes do. */
    MPI_Offset window = (MPI_Offset)file->window_bytes;
    size_t done = 0;
    for (MPI_Offset round = merger->low / window * window; round < merger->high;
         round += window * file->aggregators)
        done += run_round(merger, round, done);

    for (size_t i = 0; i < size; i++)
        weft_layout_release(merger->views[i].layout);
    free(merger->mine);
    free(merger->places);
    free(merger->window);
    free(merger->gathered);
    free(merger->staged);
}

bool weft_access_together(struct weft_access *access)
{
    struct weft_file *file = access->file;
    struct merger merger = {.access = access, .file = file, .turn = -1, .succeeded = true};
    struct share mine = describe(access, &merger.succeeded);
    merger.shares = weft_alloc_zeroed((size_t)file->comm->size, sizeof mine);
    weft_allgather(file->comm->team,
                   weft_numbers(&mine, sizeof mine / sizeof(int64_t), MPI_INT64_T), merger.shares);
    /* In atomic mode each rank's whole access must happen at once. */
    if (!file->atomic && is_worthwhile(&merger))
        merge(&merger);
    else if (merger.succeeded)
        merger.succeeded = weft_access_alone(access);
    free(merger.shares);
    return merger.succeeded;
}
