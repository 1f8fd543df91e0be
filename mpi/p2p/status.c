#include "mpi/p2p/status.h"

#include "mpi/types/datatype.h"

#include <limits.h>
#include <string.h>

void weft_record_truncation(const struct weft_op *op)
{
    weft_record_error(MPI_ERR_TRUNCATE,
                      "the message from rank %d with tag %d has %zu bytes, and is truncated: the "
                      "receive has room for %zu.\nReceive into a longer buffer; MPI_Probe tells "
                      "a message's length.",
                      op->envelope.source, op->envelope.tag, op->message_bytes, op->buffer.bytes);
}

static size_t bytes_of(const MPI_Status *status)
{
    return (uint32_t)status->MPI_internal[0] | (size_t)((uint32_t)status->MPI_internal[1] >> 1)
                                                   << 32;
}

static bool was_cancelled(const MPI_Status *status)
{
    return status->MPI_internal[1] & 1;
}

static bool check_real_status(const MPI_Status *status)
{
    return weft_require(status != NULL && status != MPI_STATUS_IGNORE, MPI_ERR_ARG,
                        "this call needs a real status, not NULL or MPI_STATUS_IGNORE.");
}

static MPI_Count whole_items_in(const struct weft_datatype *type, size_t bytes)
{
    if (type->size == 0)
        return bytes == 0 ? 0 : MPI_UNDEFINED;
    return bytes % type->size == 0 ? (MPI_Count)(bytes / type->size) : MPI_UNDEFINED;
}

#define COUNT_CALL(name, count_type, largest, count_in)                                            \
    WEFT_API(name, const MPI_Status *status, MPI_Datatype datatype, count_type *count)             \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        struct weft_datatype *type;                                                                \
        if (!check_real_status(status) || !weft_check_datatype(datatype, &type) ||                 \
            !weft_check_pointer(count, "count"))                                                   \
            return weft_raise(NULL);                                                               \
        MPI_Count found = count_in(type, bytes_of(status));                                        \
        *count = found > (largest) ? MPI_UNDEFINED : (count_type)found;                            \
        return MPI_SUCCESS;                                                                        \
    }

COUNT_CALL(MPI_Get_count, int, INT_MAX, whole_items_in)
COUNT_CALL(MPI_Get_count_c, MPI_Count, INT64_MAX, whole_items_in)
COUNT_CALL(MPI_Get_elements, int, INT_MAX, weft_datatype_elements_in)
COUNT_CALL(MPI_Get_elements_c, MPI_Count, INT64_MAX, weft_datatype_elements_in)
COUNT_CALL(MPI_Get_elements_x, MPI_Count, INT64_MAX, weft_datatype_elements_in)

static int set_elements(MPI_Status *status, MPI_Datatype datatype, MPI_Count count)
{
    struct weft_datatype *type;
    if (!check_real_status(status) || !weft_check_datatype(datatype, &type) ||
        !weft_check_count(count))
        return weft_raise(NULL);
    weft_status_set_length(status, weft_datatype_bytes_of(type, (size_t)count),
                           was_cancelled(status));
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Status_set_elements, (MPI_Status * status, MPI_Datatype datatype, int count),
             set_elements(status, datatype, count))
WEFT_FORWARD(MPI_Status_set_elements_c,
             (MPI_Status * status, MPI_Datatype datatype, MPI_Count count),
             set_elements(status, datatype, count))
WEFT_FORWARD(MPI_Status_set_elements_x,
             (MPI_Status * status, MPI_Datatype datatype, MPI_Count count),
             set_elements(status, datatype, count))

WEFT_API(MPI_Test_cancelled, const MPI_Status *status, int *flag)
{
    WEFT_ENTER;
    if (!check_real_status(status))
        return weft_raise(NULL);
    return weft_answer(NULL, flag, "flag", was_cancelled(status));
}

WEFT_API(MPI_Status_set_cancelled, MPI_Status *status, int flag)
{
    WEFT_ENTER;
    if (!check_real_status(status))
        return weft_raise(NULL);
    weft_status_set_length(status, bytes_of(status), flag);
    return MPI_SUCCESS;
}

/* Fortran's array of integers has the layout of C's struct. */
static int convert(void *to, const void *from)
{
    if (!check_real_status(to) || !check_real_status(from))
        return weft_raise(NULL);
    memcpy(to, from, sizeof(MPI_Status));
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Status_c2f, (const MPI_Status *c_status, MPI_Fint *f_status),
             convert(f_status, c_status))
WEFT_FORWARD(MPI_Status_f2c, (const MPI_Fint *f_status, MPI_Status *c_status),
             convert(c_status, f_status))
