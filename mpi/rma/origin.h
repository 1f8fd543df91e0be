/* The origin's side of accesses to targets that are not mapped. Short accesses gather in a batch,
 * which leaves when it is full, at a synchronisation, or in the next round of progress. A lock and
 * an unlock ride on batches, so a whole epoch can be one round trip. */
#ifndef WEFT_MPI_RMA_ORIGIN_H
#define WEFT_MPI_RMA_ORIGIN_H

#include "mpi/rma/window.h"

/* One checked access. All buffers in use have the same length, but a compare-and-swap's origin. */
struct weft_window_access {
    int rank;
    size_t place;              /* bytes into the window; an address in a dynamic one */
    struct weft_buffer target; /* its base is set only if the target is mapped */
    struct weft_buffer origin, result;
    enum weft_operation operation;
    enum weft_element element;
    bool fetches;
};

void weft_origin_put(struct weft_window *window, const struct weft_window_access *access);
void weft_origin_get(struct weft_window *window, const struct weft_window_access *access);
void weft_origin_update(struct weft_window *window, const struct weft_window_access *access);

/* A request that is done when the latest access to `rank` no longer needs the user's buffers. */
MPI_Request weft_origin_request(struct weft_window *window, int rank);

/* Asks for a target's lock; accesses that follow wait at the target until it is granted. */
void weft_origin_lock(struct weft_window *window, int rank, enum weft_hold hold);

/* Sends WEFT_BATCH_UNLOCKS or WEFT_BATCH_COMPLETES, to take effect after all earlier accesses. */
void weft_origin_end_epoch(struct weft_window *window, int rank, unsigned flag);

/* Unlocks every target that is locked. */
void weft_origin_unlock_all(struct weft_window *window);

enum weft_completion { WEFT_AT_ORIGIN, WEFT_AT_TARGET };

/* Waits for the accesses so far: to one rank, or to all. The first returns whether it had to. */
bool weft_origin_flush(struct weft_window *window, int rank, enum weft_completion where);
void weft_origin_flush_all(struct weft_window *window, enum weft_completion where);

/* After a flush of all. */
void weft_origin_close(struct weft_window *window);

#endif
