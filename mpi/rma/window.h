/* Windows. A target whose memory this process has mapped is reached by loads and stores; any other
 * by batches of records (origin.h), which it serves in whatever MPI call it is in (serve.h). */
#ifndef WEFT_MPI_WINDOW_H
#define WEFT_MPI_WINDOW_H

#include "mpi/comm/comm.h"
#include "mpi/rma/control.h"
#include "runtime/list.h"

enum weft_epoch {
    WEFT_EPOCH_NONE,
    WEFT_EPOCH_STARTED,
    WEFT_EPOCH_LOCKED,
};

struct weft_target {
    struct weft_control *control; /* NULL unless mapped */
    char *memory;                 /* if mapped; NULL in a dynamic window */
    size_t bytes, unit;
    enum weft_epoch epoch;
    enum weft_hold hold; /* of its lock, by this rank: taken if mapped, otherwise asked for */
    bool swaps_bytes;
    struct weft_channel *channel; /* NULL until the first batch */
};

/* The ranks of a group, in the window. */
struct weft_partners {
    struct weft_group *group;
    int *ranks;
    bool open;
    int heard; /* those before this one have sent their signal */
};

struct weft_region {
    uintptr_t start, end;
};

/* The node's controls and allocated memory; or this rank's alone, from the heap. */
struct weft_window_segment {
    void *start;
    size_t bytes;
    uint64_t place;
    bool shared, reserved_here;
};

enum { WEFT_WINDOW_HINTS = 6 };

struct weft_window {
    struct weft_object object;
    struct weft_target *targets;
    int size;
    bool fenced;        /* the last fence began an epoch */
    bool locked_all;    /* MPI_Win_lock_all began one */
    bool locks_lazily;  /* and a target that is not mapped is locked by its first batch */
    bool all_mapped;    /* so nothing is served, on any rank */
    int locked_targets; /* by MPI_Win_lock */
    bool stored;        /* to mapped memory, since the last flush */
    unsigned calls;     /* paces progress in loops that need none themselves */
    struct weft_partners started, posted;
    struct weft_comm *comm; /* private */

    int flavor, model, unit; /* the predefined attributes point here */
    MPI_Aint bytes;
    char *hints[WEFT_WINDOW_HINTS];

    struct weft_window_segment segment;

    struct weft_region *regions; /* attached, ascending */
    size_t region_count;

    struct weft_channel *channels;
    struct weft_list spare_batches;
    int refused_by; /* a rank that found an access outside its memory, or -1 */
    struct weft_server *server;
    size_t parcels; /* on their way */
};

/* Leaves NULL in *window on failure. */
static inline bool weft_check_window(MPI_Win handle, struct weft_window **window)
{
    *window = weft_handle_find(&weft_objects[WEFT_WINDOW], weft_number_of(handle));
    if (weft_likely(*window != NULL))
        return true;
    weft_record_bad_handle(MPI_ERR_WIN, "window", weft_number_of(handle),
                           weft_number_of(MPI_WIN_NULL));
    return false;
}

static inline int weft_raise_on_window(struct weft_window *window)
{
    return weft_raise_on((struct weft_object *)window);
}

static inline bool weft_check_target(const struct weft_window *window, int rank)
{
    return weft_require((unsigned)rank < (unsigned)window->size, MPI_ERR_RANK,
                        "there is no rank %d: the window's ranks are 0 to %d.", rank,
                        window->size - 1);
}

static inline struct weft_target *weft_own_target(const struct weft_window *window)
{
    return &window->targets[window->comm->rank];
}

/* Whether a buffer that starts `offset` bytes into a window of `bytes` stays inside it. */
static inline bool weft_fits(const struct weft_buffer *buffer, size_t offset, size_t bytes)
{
    ptrdiff_t low, high;
    if (weft_likely(!buffer->layout))
        return offset <= bytes && buffer->bytes <= bytes - offset;
    return weft_buffer_span(buffer, &low, &high) && !__builtin_add_overflow(low, offset, &low) &&
           !__builtin_add_overflow(high, offset, &high) && low >= 0 && (size_t)high <= bytes;
}

/* Whether this rank has attached all the memory of a range of the buffer's stream. */
bool weft_is_attached(const struct weft_window *window, const struct weft_buffer *buffer,
                      size_t offset, size_t bytes);

/* Collective, over `team`: gives the mapped targets their controls and, if the flavor asks for it,
 * their memory. False, as a check, on every rank if any has failed. */
struct weft_team;
bool weft_window_map(struct weft_window *window, struct weft_team *team, bool contiguous);

/* Once no rank will touch the memory again. */
void weft_window_unmap(struct weft_window *window);

#endif
