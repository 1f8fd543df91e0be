/* Opening, closing and sizing files, and their hints. */
#include "mpi/io/file.h"

#include "mpi/info.h"
#include "mpi/rma/window.h"
#include "runtime/job.h"
#include "runtime/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { USUAL_WINDOW = 1 << 20, LARGEST_WINDOW = 1 << 30, AGGREGATORS_A_NODE = 8 };

/* Programs name a kind of file system in front of a path, which changes nothing here. */
static const char *path_of(const char *name)
{
    static const char *const kinds[] = {"ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:"};
    for (size_t i = 0; i < weft_countof(kinds); i++)
        if (strncasecmp(name, kinds[i], strlen(kinds[i])) == 0)
            return name + strlen(kinds[i]);
    return name;
}

/* A file is deleted on closing by the name that it has now, wherever the program moves to. */
static char *lasting_path(const char *path, int mode)
{
    char *directory = mode & MPI_MODE_DELETE_ON_CLOSE && path[0] != '/' ? getcwd(NULL, 0) : NULL;
    char *lasting = directory ? weft_format("%s/%s", directory, path) : weft_format("%s", path);
    free(directory);
    return lasting;
}

static bool check_mode(int mode)
{
    int direction = mode & (MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR);
    int options = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE | MPI_MODE_APPEND |
                  MPI_MODE_UNIQUE_OPEN | MPI_MODE_SEQUENTIAL;
    return weft_require(
               __builtin_popcount((unsigned)direction) == 1 && (mode & ~options) == direction,
               MPI_ERR_AMODE, "the mode needs one of MPI_MODE_RDONLY, _WRONLY and _RDWR.") &&
           weft_require(direction != MPI_MODE_RDONLY || !(mode & (MPI_MODE_CREATE | MPI_MODE_EXCL)),
                        MPI_ERR_AMODE, "a file that is only read cannot be created.") &&
           weft_require(direction != MPI_MODE_RDWR || !(mode & MPI_MODE_SEQUENTIAL), MPI_ERR_AMODE,
                        "a sequential file is either read or written.");
}

static long hint(const struct weft_info *info, const char *key, int base, long most, long fallback)
{
    const char *text = weft_info_get(info, key);
    long value = text ? strtol(text, NULL, base) : 0;
    return value <= 0 ? fallback : value < most ? value : most;
}

void weft_file_take_hints(struct weft_file *file, const struct weft_info *info)
{
    int64_t values[] = {hint(info, "cb_nodes", 10, file->comm->size, file->aggregators),
                        hint(info, "cb_buffer_size", 10, LARGEST_WINDOW, (long)file->window_bytes)};
    weft_bcast(file->comm->team, weft_numbers(values, 2, MPI_INT64_T), 0, NULL);
    file->aggregators = (int)values[0];
    file->window_bytes = (size_t)values[1];
}

bool weft_file_size(const struct weft_file *file, MPI_Offset *size)
{
    *size = lseek(file->descriptor, 0, SEEK_END);
    return weft_check_system(*size >= 0, "find the size of", file->path);
}

static bool open_descriptor(struct weft_file *file, bool creates, mode_t permissions)
{
    int mode = file->mode;
    int flags = mode & MPI_MODE_RDONLY ? O_RDONLY : mode & MPI_MODE_WRONLY ? O_WRONLY : O_RDWR;
    if (creates && (mode & MPI_MODE_CREATE))
        flags |= mode & MPI_MODE_EXCL ? O_CREAT | O_EXCL : O_CREAT;
    file->descriptor = open(file->path, flags | O_CLOEXEC, permissions);
    struct stat status;
    struct statfs system;
    if (!weft_check_system(file->descriptor >= 0 && fstat(file->descriptor, &status) == 0 &&
                               fstatfs(file->descriptor, &system) == 0,
                           "open", file->path))
        return false;
    file->caches_loosely = system.f_type == NFS_SUPER_MAGIC && weft_job.node_count > 1;
    file->position = file->shared_position = mode & MPI_MODE_APPEND ? status.st_size : 0;
    return weft_require(!S_ISDIR(status.st_mode), MPI_ERR_BAD_FILE, "'%.300s' is a directory.",
                        file->path);
}

static void destroy(struct weft_file *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    weft_view_close(&file->view);
    weft_window_close(file->window);
    weft_object_hide(&file->object);
    weft_object_close(&file->object);
    free(file->path);
    free(file);
}

WEFT_API(MPI_File_open, MPI_Comm comm, const char *name, int mode, MPI_Info info, MPI_File *result)
{
    WEFT_ENTER;
    struct weft_comm *parent;
    struct weft_info *hints = NULL;
    if (result != NULL)
        *result = MPI_FILE_NULL;
    if (!weft_check_intracomm(comm, &parent) ||
        !weft_check_all(parent, weft_check_pointer(name, "filename") && check_mode(mode) &&
                                    weft_check_info(info, &hints) &&
                                    weft_check_pointer(result, "fh")) ||
        !weft_check_same(parent, mode, "the access mode"))
        return weft_raise_file(NULL);

    struct weft_file *file = weft_alloc(sizeof *file);
    struct weft_window *window = weft_window_open(
        parent, MPI_WIN_FLAVOR_CREATE, &file->shared_position, sizeof(MPI_Offset), 1, NULL);
    if (!window) {
        free(file);
        return weft_raise_file(NULL);
    }
    *file = (struct weft_file){
        .window = window,
        .comm = window->comm,
        .path = lasting_path(path_of(name), mode),
        .descriptor = -1,
        .mode = mode,
        .aggregators =
            (int)weft_min((size_t)parent->size, (size_t)weft_job.node_count * AGGREGATORS_A_NODE),
        .window_bytes = USUAL_WINDOW};
    weft_object_open(&file->object, WEFT_FILE);
    weft_object_set_errhandler(&file->object, weft_null_file.errhandler);
    weft_view_open(&file->view);

    /* Rank 0 goes first, and alone may create the file. */
    mode_t permissions = (mode_t)hint(hints, "file_perm", 8, 07777, 0666);
    bool first = parent->rank == 0;
    if (!weft_check_all(file->comm, !first || open_descriptor(file, true, permissions)) ||
        !weft_check_all(file->comm, first || open_descriptor(file, false, 0))) {
        destroy(file);
        return weft_raise_file(NULL);
    }
    weft_file_take_hints(file, hints);
    if (first)
        weft_serve_open(window);
    *result = weft_handle_as(MPI_File, file->object.handle);
    return MPI_SUCCESS;
}

static bool flush(struct weft_file *file)
{
    /* Devices such as /dev/null have nothing to flush, and say so with EINVAL. */
    bool flushed = !file->dirty || fdatasync(file->descriptor) == 0 || errno == EINVAL;
    file->dirty = !flushed;
    return weft_check_system(flushed, "flush", file->path);
}

WEFT_API(MPI_File_sync, MPI_File handle)
{
    WEFT_ENTER;
    struct weft_file *file;
    if (!weft_check_file(handle, &file) || !weft_check_all(file->comm, flush(file)))
        return weft_raise_file(file);
    return MPI_SUCCESS;
}

WEFT_API(MPI_File_close, MPI_File *handle)
{
    WEFT_ENTER;
    struct weft_file *file = NULL;
    if (!weft_check_pointer(handle, "fh") || !weft_check_file(*handle, &file))
        return weft_raise_file(file);
    bool doomed = file->mode & MPI_MODE_DELETE_ON_CLOSE, closed = doomed || flush(file);
    closed = weft_check_system(close(file->descriptor) == 0, "close", file->path) && closed;
    file->descriptor = -1;
    closed = weft_check_all(file->comm, closed);
    if (doomed) {
        bool gone = file->comm->rank != 0 ||
                    weft_check_system(unlink(file->path) == 0, "delete", file->path);
        closed = weft_check_all(file->comm, gone) && closed;
    }
    int code = closed ? MPI_SUCCESS : weft_raise_file(file);
    destroy(file);
    *handle = MPI_FILE_NULL;
    return code;
}

WEFT_API(MPI_File_delete, const char *name, MPI_Info info)
{
    WEFT_ENTER;
    struct weft_info *hints;
    if (!weft_check_pointer(name, "filename") || !weft_check_info(info, &hints) ||
        !weft_check_system(unlink(path_of(name)) == 0, "delete", name))
        return weft_raise_file(NULL);
    return MPI_SUCCESS;
}

static bool set_size(struct weft_file *file, MPI_Offset size, bool allocates)
{
    file->dirty = true;
    if (!allocates)
        return weft_check_system(ftruncate(file->descriptor, size) == 0, "resize", file->path);
    errno = size == 0 ? 0 : posix_fallocate(file->descriptor, 0, size);
    return weft_check_system(errno == 0, "allocate space for", file->path);
}

static int resize(MPI_File handle, MPI_Offset size, bool allocates)
{
    struct weft_file *file;
    if (!weft_check_file(handle, &file) || !weft_check_seekable(file) ||
        !weft_require(!(file->mode & MPI_MODE_RDONLY), MPI_ERR_READ_ONLY,
                      "the file is open only for reading.") ||
        !weft_check_same(file->comm, size, "the size") ||
        !weft_require(size >= 0, MPI_ERR_ARG, "the size is negative.") ||
        !weft_check_all(file->comm, file->comm->rank != 0 || set_size(file, size, allocates)))
        return weft_raise_file(file);
    return MPI_SUCCESS;
}

WEFT_API(MPI_File_set_size, MPI_File handle, MPI_Offset size)
{
    WEFT_ENTER;
    return resize(handle, size, false);
}

WEFT_API(MPI_File_preallocate, MPI_File handle, MPI_Offset size)
{
    WEFT_ENTER;
    return resize(handle, size, true);
}

WEFT_API(MPI_File_get_size, MPI_File handle, MPI_Offset *size)
{
    WEFT_ENTER;
    struct weft_file *file;
    if (!weft_check_file(handle, &file) || !weft_check_pointer(size, "size") ||
        !weft_file_size(file, size))
        return weft_raise_file(file);
    return MPI_SUCCESS;
}

WEFT_API(MPI_File_get_group, MPI_File handle, MPI_Group *group)
{
    WEFT_ENTER;
    struct weft_file *file;
    if (!weft_check_file(handle, &file) || !weft_check_pointer(group, "group"))
        return weft_raise_file(file);
    *group = weft_group_handle(file->comm->group);
    return MPI_SUCCESS;
}

WEFT_API(MPI_File_get_amode, MPI_File handle, int *mode)
{
    WEFT_ENTER;
    struct weft_file *file;
    if (!weft_check_file(handle, &file) || !weft_check_pointer(mode, "amode"))
        return weft_raise_file(file);
    *mode = file->mode;
    return MPI_SUCCESS;
}

WEFT_API(MPI_File_set_atomicity, MPI_File handle, int flag)
{
    WEFT_ENTER;
    struct weft_file *file;
    if (!weft_check_file(handle, &file) || !weft_check_same(file->comm, flag != 0, "the flag"))
        return weft_raise_file(file);
    file->atomic = flag != 0;
    return MPI_SUCCESS;
}

WEFT_API(MPI_File_get_atomicity, MPI_File handle, int *flag)
{
    WEFT_ENTER;
    struct weft_file *file;
    if (!weft_check_file(handle, &file) || !weft_check_pointer(flag, "flag"))
        return weft_raise_file(file);
    *flag = file->atomic;
    return MPI_SUCCESS;
}

WEFT_API(MPI_File_set_info, MPI_File handle, MPI_Info info)
{
    WEFT_ENTER;
    struct weft_file *file;
    struct weft_info *hints = NULL;
    if (!weft_check_file(handle, &file) ||
        !weft_check_all(file->comm, weft_check_info(info, &hints)))
        return weft_raise_file(file);
    weft_file_take_hints(file, hints);
    return MPI_SUCCESS;
}

static void report_hint(struct weft_info *info, const char *key, size_t value)
{
    char text[24];
    (void)snprintf(text, sizeof text, "%zu", value);
    weft_info_set(info, key, text);
}

WEFT_API(MPI_File_get_info, MPI_File handle, MPI_Info *info)
{
    WEFT_ENTER;
    struct weft_file *file;
    if (!weft_check_file(handle, &file) || !weft_check_pointer(info, "info"))
        return weft_raise_file(file);
    struct weft_info *hints = weft_info_copy(NULL);
    report_hint(hints, "cb_nodes", (size_t)file->aggregators);
    report_hint(hints, "cb_buffer_size", file->window_bytes);
    *info = weft_info_handle(hints);
    return MPI_SUCCESS;
}
