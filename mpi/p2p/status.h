/* Statuses. The private fields hold the length in bytes and whether the request was cancelled. */
#ifndef WEFT_MPI_STATUS_H
#define WEFT_MPI_STATUS_H

#include "mpi/error.h"
#include "transports/engine/engine.h"

static inline void weft_status_set_length(MPI_Status *status, size_t bytes, bool cancelled)
{
    status->MPI_internal[0] = (int)(uint32_t)bytes;
    status->MPI_internal[1] = (int)(uint32_t)(bytes >> 32 << 1 | cancelled);
}

/* Leaves MPI_ERROR alone, as the standard asks. */
static inline void weft_status_set(MPI_Status *status, int source, int tag, size_t bytes)
{
    if (status == MPI_STATUS_IGNORE)
        return;
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    weft_status_set_length(status, bytes, false);
}

static inline void weft_status_set_empty(MPI_Status *status)
{
    weft_status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
}

/* Passes MPI_STATUS_IGNORE, but not a NULL that differs from it. */
static inline bool weft_check_status_pointer(const MPI_Status *status)
{
    return weft_require(status == MPI_STATUS_IGNORE || status != NULL, MPI_ERR_ARG,
                        "the status is NULL. Pass MPI_STATUS_IGNORE to do without one.");
}

__attribute__((cold)) void weft_record_truncation(const struct weft_op *op);

/* Gives the status of a done receive; false, as a check, if its message was cut short. */
static inline bool weft_status_of_receive(MPI_Status *status, const struct weft_op *op)
{
    bool fits = op->message_bytes <= op->buffer.bytes;
    weft_status_set(status, op->envelope.source, op->envelope.tag,
                    fits ? op->message_bytes : op->buffer.bytes);
    if (weft_unlikely(!fits))
        weft_record_truncation(op);
    return fits;
}

#endif
