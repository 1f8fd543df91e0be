/* The origin's side of accesses to targets that are not mapped. Short accesses gather in a batch,
 * which leaves when it is full, at a synchronisation, or in the next round of progress. A lock and
 * an unlock ride on batches, so a whole epoch can be one round trip. */
#ifndef WEFT_MPI_RMA_ORIGIN_H
#define WEFT_MPI_RMA_ORIGIN_H

#include "mpi/rma/window.h"

enum { WEFT_ACCESS_FETCHES = 1, WEFT_ACCESS_IS_ATOMIC = 2 };

enum weft_access_kind {
    WEFT_ACCESS_PUT,
    WEFT_ACCESS_GET = WEFT_ACCESS_FETCHES,
    WEFT_ACCESS_UPDATE = WEFT_ACCESS_IS_ATOMIC,
    WEFT_ACCESS_FETCHING_UPDATE = WEFT_ACCESS_IS_ATOMIC | WEFT_ACCESS_FETCHES
};

/* One checked access. All buffers in use have the same length, which is not 0. */
struct weft_window_access {
    enum weft_access_kind kind;
    enum weft_operation operation; /* WEFT_OP_REPLACE in a put, WEFT_OP_NO_OP in a get */
    enum weft_element element;
    size_t place;              /* bytes into the window; an address in a dynamic one */
    struct weft_buffer target; /* its base counts only if the target is mapped */
    struct weft_buffer origin, result;
    const void *compared; /* laid out as the origin */
};

/* Packs a piece of the origin, and after it any value to compare with. Returns `to`. */
WEFT_INLINE void *weft_pack_operand(const struct weft_window_access *access, size_t offset,
                                    char *to, size_t bytes)
{
    if (access->operation != WEFT_OP_NO_OP)
        weft_pack_inline(&access->origin, offset, to, bytes);
    if (access->operation == WEFT_OP_COMPARE_AND_SWAP)
        weft_pack_inline(
            &(struct weft_buffer){(void *)access->compared, bytes, access->origin.layout}, 0,
            to + bytes, bytes);
    return to;
}

void weft_origin_access(struct weft_window *window, int rank,
                        const struct weft_window_access *access);

/* A request that is done when the latest access to `rank` no longer needs the user's buffers. */
MPI_Request weft_origin_request(struct weft_window *window, int rank);

/* Asks for a target's lock; accesses that follow wait at the target until it is granted. */
void weft_origin_lock(struct weft_window *window, int rank, enum weft_hold hold);

/* Sends WEFT_BATCH_UNLOCKS or WEFT_BATCH_COMPLETES, to take effect after all earlier accesses. */
void weft_origin_end_epoch(struct weft_window *window, int rank, unsigned flag);

enum weft_completion { WEFT_AT_ORIGIN, WEFT_AT_TARGET };

/* Waits for the accesses so far: to one rank, or to all. The first returns whether it had to. */
bool weft_origin_flush(struct weft_window *window, int rank, enum weft_completion where);
void weft_origin_flush_all(struct weft_window *window, enum weft_completion where);

/* After a flush of all. */
void weft_origin_close(struct weft_window *window);

#endif
