/* MPI-IO on POSIX files. */
#ifndef WEFT_MPI_FILE_H
#define WEFT_MPI_FILE_H

#include "mpi/comm/create.h"

/* The bytes of a file that one rank sees, as the stream of a buffer whose addresses are offsets. */
struct weft_view {
    MPI_Offset displacement;
    struct weft_datatype *etype, *filetype;
    const char *representation;
    bool external;
    size_t unit;              /* an etype's bytes in the file */
    struct weft_buffer bytes; /* its length is the most that offsets can reach */
};

struct weft_file {
    struct weft_object object;
    struct weft_window *window; /* over `shared_position` */
    struct weft_comm *comm;     /* the window's */
    char *path;
    int descriptor, mode;
    bool atomic;
    bool caches_loosely; /* other hosts see changes only through locks */
    bool dirty;
    struct weft_view view;
    MPI_Offset position, shared_position; /* in etypes; the second counts on rank 0 */

    int aggregators;     /* ranks that read and write for all in a collective access */
    size_t window_bytes; /* what each of them takes at a time */

    bool split_open;
    size_t split_bytes;
};

/* Leaves NULL in *file on failure, so that weft_raise_file is always right. */
static inline bool weft_check_file(MPI_File handle, struct weft_file **file)
{
    struct weft_object *object;
    bool found = weft_check_object(WEFT_FILE, weft_number_of(handle), &object);
    *file = (struct weft_file *)object;
    return found;
}

static inline int weft_raise_file(struct weft_file *file)
{
    return weft_raise_on(file ? &file->object : &weft_null_file);
}

static inline bool weft_check_seekable(const struct weft_file *file)
{
    return weft_require(!(file->mode & MPI_MODE_SEQUENTIAL), MPI_ERR_UNSUPPORTED_OPERATION,
                        "a file opened with MPI_MODE_SEQUENTIAL takes only the shared pointer.");
}

/* Passes a system call's success; otherwise records errno. `action` reads as in "cannot open". */
bool weft_check_system(bool succeeded, const char *action, const char *path);

/* Collective: passes only if every rank's check did, and else all learn the first one's error. */
bool weft_check_all(const struct weft_comm *comm, bool passed);

/* Collective: passes if every rank gives the same value. */
bool weft_check_same(const struct weft_comm *comm, int64_t value, const char *what);

bool weft_file_size(const struct weft_file *file, MPI_Offset *size);

/* Collective. Rank 0's hints count, since all must cut a collective access alike. */
struct weft_info;
void weft_file_take_hints(struct weft_file *file, const struct weft_info *info);

/* Views (view.c). */
void weft_view_open(struct weft_view *view);
void weft_view_close(struct weft_view *view);

/* Where a byte of a view's stream lies in the file. */
MPI_Offset weft_view_offset(const struct weft_buffer *view, size_t place);

/* The first place in [low, high) of a view's stream that lies at `offset` or later; else `high`. */
size_t weft_view_place(const struct weft_buffer *view, size_t low, size_t high, MPI_Offset offset);

/* Passes if the view has so many bytes from this position, in etypes, on. */
bool weft_check_position(const struct weft_file *file, MPI_Offset position, size_t bytes);

/* Moves a file pointer if the arguments pass. */
bool weft_check_seek(const struct weft_file *file, MPI_Offset offset, int whence,
                     MPI_Offset *position);

/* The shared file pointer (shared.c). Moving it gives its old value; rank 0 must make progress. */
MPI_Offset weft_shared_move(struct weft_file *file, MPI_Offset distance);

/* Collective, and after the ranks have met: gives its old value. */
MPI_Offset weft_shared_reset(struct weft_file *file, MPI_Offset position);

/* Collective: moves it past every rank's distance, and gives where this rank's part starts. */
MPI_Offset weft_shared_move_in_order(struct weft_file *file, MPI_Offset distance);

/* One read or write: all of a buffer's stream, at a place in the view's. */
struct weft_access {
    struct weft_file *file;
    bool writes;
    size_t place;
    struct weft_buffer data; /* a read that meets the end of the file shortens this */
};

/* These are false as checks. The second is collective (merge.c), but fails on some ranks only. */
bool weft_access_alone(struct weft_access *access);
bool weft_access_together(struct weft_access *access);

/* The range of the file that an access of some bytes lies in, if its pieces come in order. */
bool weft_access_bounds(const struct weft_access *access, MPI_Offset *low, MPI_Offset *high);

/* Moves contiguous bytes; fewer only at the end of the file. False as a check. */
bool weft_file_move(struct weft_file *file, bool writes, MPI_Offset offset, char *memory,
                    size_t bytes, size_t *moved);

/* Takes a kind of fcntl's, if the file needs locks. An empty range reaches to its end. */
bool weft_file_lock(const struct weft_file *file, int kind, MPI_Offset low, MPI_Offset high);

#endif
