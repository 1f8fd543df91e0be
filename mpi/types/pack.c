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

/* Macros, since positions and sizes are of three types. */
#define MOVE_CALL(name, parameters, move, way, form)                                               \
    WEFT_API_RETURNING(int, name, parameters)                                                      \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        struct packed packed = {bytes, size, position ? *position : -1};                           \
        int code = move(way, form, (struct typed){data, count, type}, &packed);                    \
        if (code == MPI_SUCCESS && position != NULL)                                               \
            *position = (__typeof__(*position))packed.position;                                    \
        return code;                                                                               \
    }

#define SIZE_CALL(name, parameters, check, size_field)                                             \
    WEFT_API_RETURNING(int, name, parameters)                                                      \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        struct weft_comm *self = NULL;                                                             \
        struct weft_datatype *type;                                                                \
        if (!(check) || !weft_check_count(count) || !weft_check_datatype(datatype, &type) ||       \
            !weft_check_pointer(size, "size") ||                                                   \
            !weft_require(!__builtin_mul_overflow(count, type->size_field, size),                  \
                          MPI_ERR_VALUE_TOO_LARGE,                                                 \
                          "the size does not fit in its argument. Use the _c form of this call.")) \
            return weft_raise(self);                                                               \
        return MPI_SUCCESS;                                                                        \
    }

#define PACK_CALLS(width, Count, Aint)                                                             \
    MOVE_CALL(MPI_Pack##width,                                                                     \
              (const void *data, Count count, MPI_Datatype type, void *bytes, Count size,          \
               Count *position, MPI_Comm comm),                                                    \
              move_native, PACK, comm)                                                             \
    MOVE_CALL(MPI_Unpack##width,                                                                   \
              (const void *bytes, Count size, Count *position, void *data, Count count,            \
               MPI_Datatype type, MPI_Comm comm),                                                  \
              move_native, UNPACK, comm)                                                           \
    SIZE_CALL(MPI_Pack_size##width,                                                                \
              (Count count, MPI_Datatype datatype, MPI_Comm comm, Count * size),                   \
              weft_check_comm(comm, &self), size)                                                  \
    MOVE_CALL(MPI_Pack_external##width,                                                            \
              (const char *representation, const void *data, Count count, MPI_Datatype type,       \
               void *bytes, Aint size, Aint *position),                                            \
              move_external, PACK, representation)                                                 \
    MOVE_CALL(MPI_Unpack_external##width,                                                          \
              (const char *representation, const void *bytes, Aint size, Aint *position,           \
               void *data, Count count, MPI_Datatype type),                                        \
              move_external, UNPACK, representation)                                               \
    SIZE_CALL(MPI_Pack_external_size##width,                                                       \
              (const char *representation, Count count, MPI_Datatype datatype, Aint *size),        \
              check_representation(representation), external_size)

PACK_CALLS(, int, MPI_Aint)
PACK_CALLS(_c, MPI_Count, MPI_Count)
