/* One rank's reads and writes. A write touches no byte but its own, so ranks need no locks to
 * write side by side. */
#include "mpi/io/file.h"
#include "runtime/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    STAGE_BYTES = 1 << 20,
    PIECES_AT_ONCE = 1024,
    GAP_WORTH_READING = 4096, /* costs less than one more call */
    SIEVE_BYTES = 256 << 10
};

bool weft_file_lock(const struct weft_file *file, int kind, MPI_Offset low, MPI_Offset high)
{
    struct flock lock = {
        .l_type = (short)kind, .l_whence = SEEK_SET, .l_start = low, .l_len = high - low};
    while ((file->atomic || file->caches_loosely) &&
           fcntl(file->descriptor, F_OFD_SETLKW, &lock) != 0)
        if (errno != EINTR)
            return weft_check_system(false, "lock", file->path);
    return true;
}

bool weft_file_move(struct weft_file *file, bool writes, MPI_Offset offset, char *memory,
                    size_t bytes, size_t *moved)
{
    file->dirty |= writes;
    for (*moved = 0; *moved < bytes;) {
        MPI_Offset at = offset + (MPI_Offset)*moved;
        ssize_t done = writes ? pwrite(file->descriptor, memory + *moved, bytes - *moved, at)
                              : pread(file->descriptor, memory + *moved, bytes - *moved, at);
        if (done == 0)
            return weft_require(!writes, MPI_ERR_IO, "'%.300s' takes no more bytes.", file->path);
        if (done < 0 && errno != EINTR)
            return weft_check_system(false, writes ? "write to" : "read", file->path);
        *moved += done < 0 ? 0 : (size_t)done;
    }
    return true;
}

static MPI_Offset start_of(const struct iovec *piece)
{
    return (MPI_Offset)(uintptr_t)piece->iov_base;
}

static MPI_Offset end_of(const struct iovec *piece)
{
    return start_of(piece) + (MPI_Offset)piece->iov_len;
}

/* How many pieces from the first on are close enough to be read in one call. */
static size_t count_close(const struct iovec *pieces, size_t count)
{
    size_t close = 1;
    while (close < count &&
           (uint64_t)(start_of(&pieces[close]) - end_of(&pieces[close - 1])) <= GAP_WORTH_READING &&
           end_of(&pieces[close]) - start_of(pieces) <= SIEVE_BYTES)
        close++;
    return close;
}

static bool read_sieved(struct weft_file *file, const struct iovec *pieces, size_t count,
                        char *memory, size_t *moved)
{
    size_t span = (size_t)(end_of(&pieces[count - 1]) - start_of(pieces)), present;
    char *sieve = weft_alloc(span);
    bool succeeded = weft_file_move(file, false, start_of(pieces), sieve, span, &present);
    *moved = 0;
    for (size_t i = 0; i < count; i++) {
        size_t start = weft_min((size_t)(start_of(&pieces[i]) - start_of(pieces)), present);
        size_t bytes = weft_min(pieces[i].iov_len, present - start);
        memcpy(memory + *moved, sieve + start, bytes);
        *moved += bytes;
    }
    free(sieve);
    return succeeded;
}

/* Moves a range of the view's stream to or from contiguous memory, up to the end of the file. */
static bool move_stream(const struct weft_access *access, size_t place, char *memory, size_t bytes,
                        size_t *moved)
{
    struct weft_file *file = access->file;
    struct iovec pieces[PIECES_AT_ONCE];
    for (*moved = 0; *moved < bytes;) {
        size_t count = PIECES_AT_ONCE;
        weft_buffer_pieces(&file->view.bytes, place + *moved, bytes - *moved, pieces, &count);
        for (size_t i = 0, group; i < count; i += group) {
            size_t wanted = 0, done;
            group = access->writes ? 1 : count_close(&pieces[i], count - i);
            for (size_t j = i; j < i + group; j++)
                wanted += pieces[j].iov_len;
            if (group > 1 ? !read_sieved(file, &pieces[i], group, memory + *moved, &done)
                          : !weft_file_move(file, access->writes, start_of(&pieces[i]),
                                            memory + *moved, wanted, &done))
                return false;
            *moved += done;
            if (done < wanted)
                return true;
        }
    }
    return true;
}

static bool move_in_stages(const struct weft_access *access, size_t *moved)
{
    const struct weft_buffer *data = &access->data;
    char *stage = weft_alloc(weft_min(data->bytes, STAGE_BYTES));
    bool succeeded = true;
    size_t bytes = 0, done = 0;
    for (*moved = 0; succeeded && done == bytes && *moved < data->bytes; *moved += done) {
        bytes = weft_min(data->bytes - *moved, STAGE_BYTES);
        if (access->writes)
            weft_pack(data, *moved, stage, bytes);
        succeeded = move_stream(access, access->place + *moved, stage, bytes, &done);
        if (!access->writes)
            weft_unpack(data, *moved, stage, done);
    }
    free(stage);
    return succeeded;
}

bool weft_access_alone(struct weft_access *access)
{
    struct weft_file *file = access->file;
    struct weft_buffer *data = &access->data;
    if (data->bytes == 0)
        return true;
    MPI_Offset low = 0, high = 0;
    weft_access_bounds(access, &low, &high);
    if (!weft_file_lock(file, access->writes ? F_WRLCK : F_RDLCK, low, high))
        return false;
    size_t moved;
    bool succeeded = data->layout
                         ? move_in_stages(access, &moved)
                         : move_stream(access, access->place, data->base, data->bytes, &moved);
    data->bytes = moved;
    return weft_file_lock(file, F_UNLCK, 0, 0) && succeeded;
}

bool weft_access_bounds(const struct weft_access *access, MPI_Offset *low, MPI_Offset *high)
{
    const struct weft_buffer *view = &access->file->view.bytes;
    size_t end = access->place + access->data.bytes;
    if (!weft_buffer_ascends(&(struct weft_buffer){view->base, end, view->layout}))
        return false;
    *low = weft_view_offset(view, access->place);
    *high = weft_view_offset(view, end - 1) + 1;
    return true;
}
