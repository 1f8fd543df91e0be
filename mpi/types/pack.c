/* Packing by the program. The native form is the stream that a message would carry. */
#include "mpi/comm/comm.h"
#include "mpi/types/external.h"

#include <string.h>

/* One side of a call: typed data, or packed bytes from `position` on. */
struct typed {
    const void *address;
    MPI_Count count;
    MPI_Datatype type;
};
struct packed {
    const void *address;
    MPI_Count size, position;
};

enum direction { PACK, UNPACK };

/* Finds the next `bytes` of the packed buffer, and moves its position past them. */
static bool claim(struct packed *packed, size_t bytes, char **start)
{
    if (!weft_require(packed->position >= 0 && packed->size >= 0, MPI_ERR_ARG,
                      "the position or the size of the packed buffer is negative or missing.") ||
        !weft_require(packed->size - packed->position >= (MPI_Count)bytes, MPI_ERR_TRUNCATE,
                      "%zu bytes from position %lld on do not fit in the packed buffer of %lld.",
                      bytes, (long long)packed->position, (long long)packed->size) ||
        !weft_require(packed->address != NULL || bytes == 0, MPI_ERR_BUFFER,
                      "the packed buffer is NULL."))
        return false;
    *start = weft_displace(packed->address, packed->position);
    packed->position += (MPI_Count)bytes;
    return true;
}

static int move_native(enum direction way, MPI_Comm handle, struct typed typed,
                       struct packed *packed)
{
    struct weft_comm *comm;
    struct weft_buffer data;
    char *start;
    if (!weft_check_comm(handle, &comm) ||
        !weft_check_buffer(typed.address, typed.count, typed.type, &data) ||
        !claim(packed, data.bytes, &start))
        return weft_raise(comm);
    if (way == PACK)
        weft_pack(&data, 0, start, data.bytes);
    else
        weft_unpack(&data, 0, start, data.bytes);
    return MPI_SUCCESS;
}

static bool check_representation(const char *name)
{
    return weft_require(name != NULL && strcmp(name, "external32") == 0,
                        MPI_ERR_UNSUPPORTED_DATAREP, "the representation must be \"external32\".");
}

static int move_external(enum direction way, const char *representation, struct typed typed,
                         struct packed *packed)
{
    struct weft_datatype *type;
    struct weft_buffer data;
    char *start;
    if (!check_representation(representation) || !weft_check_datatype(typed.type, &type) ||
        !weft_check_buffer(typed.address, typed.count, typed.type, &data) ||
        !claim(packed, (size_t)typed.count * type->external_size, &start) ||
        (way == PACK && !weft_external_encode(&data, type, start)))
        return weft_raise(NULL);
    if (way == UNPACK)
        weft_external_decode(&data, type, start);
    return MPI_SUCCESS;
}

/* The body of all eight calls, whose positions are of three types. */
#define MOVE(function, way, form)                                                                  \
    WEFT_ENTER;                                                                                    \
    struct packed packed = {bytes, size, position ? *position : -1};                               \
    int code = function(way, form, (struct typed){data, count, type}, &packed);                    \
    if (code == MPI_SUCCESS && position != NULL)                                                   \
        *position = (__typeof__(*position))packed.position;                                        \
    return code

WEFT_API(MPI_Pack, const void *data, int count, MPI_Datatype type, void *bytes, int size,
         int *position, MPI_Comm comm)
{
    MOVE(move_native, PACK, comm);
}

WEFT_API(MPI_Pack_c, const void *data, MPI_Count count, MPI_Datatype type, void *bytes,
         MPI_Count size, MPI_Count *position, MPI_Comm comm)
{
    MOVE(move_native, PACK, comm);
}

WEFT_API(MPI_Unpack, const void *bytes, int size, int *position, void *data, int count,
         MPI_Datatype type, MPI_Comm comm)
{
    MOVE(move_native, UNPACK, comm);
}

WEFT_API(MPI_Unpack_c, const void *bytes, MPI_Count size, MPI_Count *position, void *data,
         MPI_Count count, MPI_Datatype type, MPI_Comm comm)
{
    MOVE(move_native, UNPACK, comm);
}

WEFT_API(MPI_Pack_external, const char *representation, const void *data, int count,
         MPI_Datatype type, void *bytes, MPI_Aint size, MPI_Aint *position)
{
    MOVE(move_external, PACK, representation);
}

WEFT_API(MPI_Pack_external_c, const char *representation, const void *data, MPI_Count count,
         MPI_Datatype type, void *bytes, MPI_Count size, MPI_Count *position)
{
    MOVE(move_external, PACK, representation);
}

WEFT_API(MPI_Unpack_external, const char *representation, const void *bytes, MPI_Aint size,
         MPI_Aint *position, void *data, int count, MPI_Datatype type)
{
    MOVE(move_external, UNPACK, representation);
}

WEFT_API(MPI_Unpack_external_c, const char *representation, const void *bytes, MPI_Count size,
         MPI_Count *position, void *data, MPI_Count count, MPI_Datatype type)
{
    MOVE(move_external, UNPACK, representation);
}

/* Sets *size, of any integer type, to count times a size of the datatype's; false as a check. */
#define CHECK_SIZE(field)                                                                          \
    (weft_check_count(count) && weft_check_datatype(datatype, &type) &&                            \
     weft_check_pointer(size, "size") &&                                                           \
     weft_require(!__builtin_mul_overflow(count, type->field, size), MPI_ERR_VALUE_TOO_LARGE,      \
                  "the size does not fit in its argument. Use the _c form of this call."))

WEFT_API(MPI_Pack_size, int count, MPI_Datatype datatype, MPI_Comm comm, int *size)
{
    WEFT_ENTER;
    struct weft_comm *self;
    struct weft_datatype *type;
    return weft_check_comm(comm, &self) && CHECK_SIZE(size) ? MPI_SUCCESS : weft_raise(self);
}

WEFT_API(MPI_Pack_size_c, MPI_Count count, MPI_Datatype datatype, MPI_Comm comm, MPI_Count *size)
{
    WEFT_ENTER;
    struct weft_comm *self;
    struct weft_datatype *type;
    return weft_check_comm(comm, &self) && CHECK_SIZE(size) ? MPI_SUCCESS : weft_raise(self);
}

WEFT_API(MPI_Pack_external_size, const char *representation, int count, MPI_Datatype datatype,
         MPI_Aint *size)
{
    WEFT_ENTER;
    struct weft_datatype *type;
    return check_representation(representation) && CHECK_SIZE(external_size) ? MPI_SUCCESS
                                                                             : weft_raise(NULL);
}

WEFT_API(MPI_Pack_external_size_c, const char *representation, MPI_Count count,
         MPI_Datatype datatype, MPI_Count *size)
{
    WEFT_ENTER;
    struct weft_datatype *type;
    return check_representation(representation) && CHECK_SIZE(external_size) ? MPI_SUCCESS
                                                                             : weft_raise(NULL);
}
