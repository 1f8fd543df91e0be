/* The calls that read and write. Nonblocking ones do their work before they return, each rank by
 * itself; split collective ones do it when they begin. */
#include "mpi/io/file.h"
#include "mpi/p2p/request.h"
#include "mpi/p2p/status.h"
#include "mpi/types/external.h"
#include "runtime/memory.h"

#include <stdlib.h>

enum start { AT_OFFSET, AT_OWN_POINTER, AT_SHARED_POINTER, IN_ORDER };

struct call {
    MPI_File handle;
    bool writes, collective;
    enum start start;
    MPI_Offset offset;
    const void *address;
    MPI_Count count;
    MPI_Datatype datatype;
};

/* A call's data as it is in the file, which in external32 is a copy. */
struct payload {
    struct weft_datatype *type;
    struct weft_buffer user, stored;
};

static bool check_call(const struct weft_file *file, const struct call *call, struct payload *data)
{
    if (!weft_require(!call->writes || !(file->mode & MPI_MODE_RDONLY), MPI_ERR_READ_ONLY,
                      "the file is open only for reading.") ||
        !weft_require(call->writes || !(file->mode & MPI_MODE_WRONLY), MPI_ERR_ACCESS,
                      "the file is open only for writing.") ||
        (call->start <= AT_OWN_POINTER && !weft_check_seekable(file)) ||
        !weft_check_datatype(call->datatype, &data->type) ||
        !weft_check_buffer(call->address, call->count, call->datatype, &data->user))
        return false;
    size_t bytes =
        file->view.external ? (size_t)call->count * data->type->external_size : data->user.bytes;
    if (!weft_require(bytes % file->view.unit == 0, MPI_ERR_TYPE,
                      "%zu bytes are not a whole number of the view's etypes.", bytes))
        return false;
    if (!file->view.external) {
        data->stored = data->user;
        data->stored.layout = weft_layout_unconverted(data->user.layout);
        return true;
    }
    data->stored = weft_plain_buffer(weft_alloc(bytes + 1), bytes);
    return !call->writes || weft_external_encode(&data->user, data->type, data->stored.base);
}

/* Releases the payload, and returns the bytes of the user's data that `moved` stands for. */
static size_t conclude(const struct weft_file *file, bool writes, struct payload *data,
                       size_t moved)
{
    weft_layout_release(data->stored.layout);
    if (!file->view.external)
        return moved;
    data->user.bytes = moved == 0 ? 0 : moved / data->type->external_size * data->type->size;
    if (!writes)
        weft_external_decode(&data->user, data->type, data->stored.base);
    free(data->stored.base);
    return data->user.bytes;
}

static MPI_Offset find_start(struct weft_file *file, const struct call *call, MPI_Offset etypes)
{
    switch (call->start) {
    case AT_OFFSET:
        return call->offset;
    case AT_OWN_POINTER:
        return file->position;
    case AT_SHARED_POINTER:
        return etypes > 0 ? weft_shared_move(file, etypes) : 0;
    default:
        return weft_shared_move_in_order(file, etypes);
    }
}

/* A rank whose arguments are wrong still takes part in a collective call, with no data. */
static bool perform(struct weft_file *file, const struct call *call, bool valid, size_t *bytes)
{
    struct payload data = {0};
    valid = valid && check_call(file, call, &data);
    size_t unit = file->view.unit, wanted = valid ? data.stored.bytes : 0;
    MPI_Offset position = find_start(file, call, (MPI_Offset)(wanted / unit));
    /* Reading through an empty view meets the end of the file at once. */
    if (!call->writes && file->view.bytes.bytes == 0)
        wanted = 0;
    valid = valid && weft_check_position(file, position, wanted);

    struct weft_access access = {file, call->writes, valid ? (size_t)position * unit : 0,
                                 data.stored};
    access.data.bytes = valid ? wanted : 0;
    if (call->collective)
        valid = weft_check_all(file->comm, weft_access_together(&access) && valid);
    else
        valid = weft_access_alone(&access) && valid;

    size_t moved = valid ? access.data.bytes : 0;
    if (call->start == AT_OWN_POINTER)
        file->position += (MPI_Offset)(moved / unit);
    *bytes = conclude(file, call->writes, &data, moved);
    return valid;
}

static int run_blocking(struct call call, MPI_Status *status)
{
    struct weft_file *file;
    size_t bytes;
    if (!weft_check_file(call.handle, &file))
        return weft_raise_file(NULL);
    bool succeeded = perform(file, &call, weft_check_status_pointer(status), &bytes);
    if (status != NULL)
        weft_status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, bytes);
    return succeeded ? MPI_SUCCESS : weft_raise_file(file);
}

static bool report_length(struct weft_request *request, MPI_Status *status)
{
    weft_status_set_length(status, (uintptr_t)request->state, false);
    return true;
}

static int run_nonblocking(struct call call, MPI_Request *handle)
{
    static const struct weft_request_kind kind = {.conclude = report_length};
    struct weft_file *file;
    size_t bytes;
    if (!weft_check_file(call.handle, &file) ||
        !perform(file, &call, weft_check_pointer(handle, "request"), &bytes))
        return weft_raise_file(file);
    struct weft_request *request = weft_request_new(&kind, NULL, (void *)(uintptr_t)bytes);
    weft_request_complete(request);
    *handle = weft_request_handle(request);
    return MPI_SUCCESS;
}

static int begin_split(struct call call)
{
    struct weft_file *file;
    if (!weft_check_file(call.handle, &file) ||
        !weft_require(!file->split_open, MPI_ERR_IO, "a split collective access is still open.") ||
        !perform(file, &call, true, &file->split_bytes))
        return weft_raise_file(file);
    file->split_open = true;
    return MPI_SUCCESS;
}

static int end_split(MPI_File handle, MPI_Status *status)
{
    struct weft_file *file;
    if (!weft_check_file(handle, &file) || !weft_check_status_pointer(status) ||
        !weft_require(file->split_open, MPI_ERR_IO, "no split collective access has begun."))
        return weft_raise_file(file);
    file->split_open = false;
    weft_status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, file->split_bytes);
    return MPI_SUCCESS;
}

/* A call takes its start from an argument, or from a file pointer. */
#define PARAMETERS_AT_OFFSET MPI_File file, MPI_Offset offset
#define PARAMETERS_AT_OWN_POINTER MPI_File file
#define PARAMETERS_AT_SHARED_POINTER MPI_File file
#define PARAMETERS_IN_ORDER MPI_File file
#define OFFSET_AT_OFFSET offset
#define OFFSET_AT_OWN_POINTER 0
#define OFFSET_AT_SHARED_POINTER 0
#define OFFSET_IN_ORDER 0

#define ONE_CALL(name, Buffer, Count, writes, start, collective, body, ...)                        \
    WEFT_API(name, PARAMETERS_##start, Buffer buf, Count count,                                    \
             MPI_Datatype datatype __VA_OPT__(, __VA_ARGS__ result))                               \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        struct call call = {                                                                       \
            file, writes, collective, start, OFFSET_##start, buf, count, datatype};                \
        return body(call __VA_OPT__(, result));                                                    \
    }

/* The last argument, if there is one, is the type of the call's result. */
#define READ_AND_WRITE(read, write, ...)                                                           \
    ONE_CALL(read, void *, int, false, __VA_ARGS__)                                                \
    ONE_CALL(read##_c, void *, MPI_Count, false, __VA_ARGS__)                                      \
    ONE_CALL(write, const void *, int, true, __VA_ARGS__)                                          \
    ONE_CALL(write##_c, const void *, MPI_Count, true, __VA_ARGS__)

#define BLOCKING(read, write, start, collective)                                                   \
    READ_AND_WRITE(read, write, start, collective, run_blocking, MPI_Status *)
#define NONBLOCKING(read, write, start)                                                            \
    READ_AND_WRITE(read, write, start, false, run_nonblocking, MPI_Request *)
#define END(name, Buffer)                                                                          \
    WEFT_API(name, MPI_File file, WEFT_UNUSED Buffer buf, MPI_Status *status)                      \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        return end_split(file, status);                                                            \
    }
#define COLLECTIVE(read, write, start)                                                             \
    BLOCKING(read, write, start, true)                                                             \
    READ_AND_WRITE(read##_begin, write##_begin, start, true, begin_split)                          \
    END(read##_end, void *)                                                                        \
    END(write##_end, const void *)

BLOCKING(MPI_File_read_at, MPI_File_write_at, AT_OFFSET, false)
BLOCKING(MPI_File_read, MPI_File_write, AT_OWN_POINTER, false)
BLOCKING(MPI_File_read_shared, MPI_File_write_shared, AT_SHARED_POINTER, false)
COLLECTIVE(MPI_File_read_at_all, MPI_File_write_at_all, AT_OFFSET)
COLLECTIVE(MPI_File_read_all, MPI_File_write_all, AT_OWN_POINTER)
COLLECTIVE(MPI_File_read_ordered, MPI_File_write_ordered, IN_ORDER)
NONBLOCKING(MPI_File_iread_at, MPI_File_iwrite_at, AT_OFFSET)
NONBLOCKING(MPI_File_iread, MPI_File_iwrite, AT_OWN_POINTER)
NONBLOCKING(MPI_File_iread_shared, MPI_File_iwrite_shared, AT_SHARED_POINTER)
NONBLOCKING(MPI_File_iread_at_all, MPI_File_iwrite_at_all, AT_OFFSET)
NONBLOCKING(MPI_File_iread_all, MPI_File_iwrite_all, AT_OWN_POINTER)
