/* Windows. A target whose memory this process has mapped is reached by loads and stores; any other
 * by batches of records (origin.h), which it serves in whatever MPI call it is in (serve.c). */
#ifndef WEFT_MPI_WINDOW_H
#define WEFT_MPI_WINDOW_H

#include "mpi/comm/comm.h"
#include "mpi/rma/control.h"
#include "runtime/list.h"

/* A set of these is open on a whole window, and another on each target. */
enum { WEFT_EPOCH_FENCED = 1, WEFT_EPOCH_STARTED = 2, WEFT_EPOCH_LOCKED = 4 };

struct weft_target {
    struct weft_control *control; /* NULL unless mapped */
    char *memory;                 /* if mapped; NULL in a dynamic window */
    size_t bytes, unit;
    struct weft_channel *channel; /* NULL until the first batch */
    enum weft_hold hold;          /* of its lock, as this rank has asked for it */
    bool holds;                   /* ends the wait for a mapped lock */
    uint8_t epochs;
    bool swaps_bytes;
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

enum { WEFT_WINDOW_HINTS = 6, WEFT_FIRST_WINDOWS = 1024, WEFT_PATIENCE = 64 };

struct weft_window {
    struct weft_object object;
    int size;
    uint8_t epochs;
    bool locks_lazily;  /* MPI_Win_lock_all locks a target that is not mapped by its first batch */
    bool all_mapped;    /* so nothing is served, on any rank */
    int locked_targets; /* by MPI_Win_lock */
    int impatience;     /* what a flush takes from weft_mapped.patience */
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

    struct weft_target targets[];
};

/* What a thread has done to mapped memory. Whatever another did was seen before the two met. */
struct weft_mapped {
    bool stored, updated; /* since the last fence: by a put, by an atomic access */
    int patience;         /* when it runs out, a call that needs no progress makes some */
};
extern WEFT_INTERNAL _Thread_local struct weft_mapped weft_mapped;

static inline void weft_mapped_fence(void)
{
    atomic_thread_fence(memory_order_seq_cst);
    weft_mapped.stored = weft_mapped.updated = false;
}

/* The start of the table of handles again, since another thread may be moving that. */
extern WEFT_INTERNAL struct weft_window *weft_first_windows[WEFT_FIRST_WINDOWS];

/* Fails for bad arguments and for some good handles, and records no error. */
WEFT_INLINE bool weft_find_without_lock(MPI_Win handle, int rank, struct weft_window **window)
{
    uint32_t index = weft_number_of(handle) - WEFT_FIRST_WINDOW;
    return weft_likely(index < WEFT_FIRST_WINDOWS) &&
           weft_likely((*window = weft_first_windows[index]) != NULL) &&
           weft_likely((unsigned)rank < (unsigned)(*window)->size);
}

/* WEFT_ENTER for the slow half of an entry point, which passes its __func__. */
#define WEFT_ENTER_AS(function)                                                                    \
    weft_current_call = (function) + 1;                                                            \
    WEFT_LOCK_SCOPE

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

static inline unsigned weft_epochs_on(const struct weft_window *window, int rank)
{
    return window->epochs | window->targets[rank].epochs;
}

static inline const struct weft_target *weft_own_target(const struct weft_window *window)
{
    return &window->targets[window->comm->rank];
}

static inline bool weft_allocates(int flavor)
{
    return flavor == MPI_WIN_FLAVOR_ALLOCATE || flavor == MPI_WIN_FLAVOR_SHARED;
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

/* Collective. The window has no handle, and serves only after weft_serve_open. NULL, as a check. */
struct weft_info;
struct weft_window *weft_window_open(struct weft_comm *parent, int flavor, void *memory,
                                     MPI_Aint size, MPI_Aint unit, const struct weft_info *hints);
void weft_window_close(struct weft_window *window);

/* For MPI_Finalize: calls on windows that were never freed then take the path that checks. */
void weft_windows_close(void);

/* The second comes once every origin has had all its replies. */
void weft_serve_open(struct weft_window *window);
void weft_serve_close(struct weft_window *window);

/* Collective, over `team`: gives the mapped targets their controls and, if the flavor asks for it,
 * their memory. False, as a check, on every rank if any has failed. */
bool weft_window_map(struct weft_window *window, struct weft_team *team, bool contiguous);

/* Once no rank will touch the memory again. */
void weft_window_unmap(struct weft_window *window);

#endif
