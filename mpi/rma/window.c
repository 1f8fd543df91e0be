/* Making, asking about and freeing windows. */
#include "mpi/rma/window.h"

#include "coll/team.h"
#include "mpi/info.h"
#include "mpi/rma/origin.h"
#include "runtime/job.h"
#include "runtime/memory.h"

#include <endian.h>
#include <stdlib.h>

struct weft_window *weft_first_windows[WEFT_FIRST_WINDOWS];

/* Only the first changes what Weft does. It is fixed when the window is made. */
static const struct {
    const char *key, *usual;
} known_hints[WEFT_WINDOW_HINTS] = {
    {"alloc_shared_noncontig", "false"},
    {"no_locks", "false"},
    {"accumulate_ordering", "rar,raw,war,waw"},
    {"accumulate_ops", "same_op_no_op"},
    {"same_size", "false"},
    {"same_disp_unit", "false"},
};

static void take_hints(struct weft_window *window, const struct weft_info *info, int first)
{
    for (int i = first; info && i < WEFT_WINDOW_HINTS; i++) {
        const char *value = weft_info_get(info, known_hints[i].key);
        if (value) {
            free(window->hints[i]);
            window->hints[i] = weft_copy(value, strlen(value));
        }
    }
}

/* What each rank tells all others, little-endian. */
struct card {
    uint64_t bytes, unit;
    uint32_t flavor;
    uint8_t swaps_bytes, allows_gaps, unused[2];
};

/* Fills in the targets; false, as a check, on all ranks if they are not in the same call. */
static bool exchange_cards(struct weft_window *window, struct weft_team *team, size_t unit,
                           bool *contiguous)
{
    struct card own = {.bytes = htole64((uint64_t)window->bytes),
                       .unit = htole64(unit),
                       .flavor = htole32((uint32_t)(window->flavor - MPI_WIN_FLAVOR_CREATE)),
                       .swaps_bytes = weft_job.swaps_bytes,
                       .allows_gaps = window->hints[0] && strcmp(window->hints[0], "true") == 0};
    struct card *cards = weft_alloc((size_t)window->size * sizeof own);
    weft_allgather(team, weft_plain_buffer(&own, sizeof own), cards);

    int dissenter = -1;
    *contiguous = false;
    for (int rank = 0; rank < window->size; rank++) {
        window->targets[rank] = (struct weft_target){.bytes = le64toh(cards[rank].bytes),
                                                     .unit = le64toh(cards[rank].unit),
                                                     .swaps_bytes = cards[rank].swaps_bytes};
        *contiguous |= window->flavor == MPI_WIN_FLAVOR_SHARED && !cards[rank].allows_gaps;
        if (cards[rank].flavor != own.flavor)
            dissenter = rank;
    }
    free(cards);
    return weft_require(dissenter < 0, MPI_ERR_RMA_FLAVOR,
                        "rank %d is making another kind of window. All must make the same call.",
                        dissenter);
}

static void destroy(struct weft_window *window)
{
    weft_window_unmap(window);
    weft_comm_release(window->comm);
    free(window->started.ranks);
    free(window->posted.ranks);
    if (window->started.group)
        weft_group_release(window->started.group);
    if (window->posted.group)
        weft_group_release(window->posted.group);
    for (int i = 0; i < WEFT_WINDOW_HINTS; i++)
        free(window->hints[i]);
    free(window->regions);
    free(window);
}

struct weft_window *weft_window_open(struct weft_comm *parent, int flavor, void *memory,
                                     MPI_Aint size, MPI_Aint unit, const struct weft_info *hints)
{
    struct weft_window *window =
        weft_alloc(sizeof *window + (size_t)parent->size * sizeof *window->targets);
    *window = (struct weft_window){.size = parent->size,
                                   .flavor = flavor,
                                   .model = MPI_WIN_UNIFIED,
                                   .unit = unit > INT_MAX ? MPI_UNDEFINED : (int)unit,
                                   .bytes = size,
                                   .refused_by = -1};
    weft_comm_duplicate(parent, &window->comm);
    weft_list_init(&window->spare_batches);
    take_hints(window, hints, 0);
    bool contiguous;
    if (!exchange_cards(window, parent->team, (size_t)unit, &contiguous) ||
        !weft_window_map(window, parent->team, contiguous)) {
        destroy(window);
        return NULL;
    }
    if (!weft_allocates(flavor))
        window->targets[parent->rank].memory = memory;
    window->impatience = window->all_mapped && !weft_node.crowded ? 1 : WEFT_PATIENCE / 4;
    return window;
}

static bool parcels_have_left(void *window)
{
    return ((struct weft_window *)window)->parcels == 0;
}

void weft_window_close(struct weft_window *window)
{
    weft_origin_flush_all(window, WEFT_AT_TARGET);
    weft_barrier(window->comm->team);
    weft_wait_until(parcels_have_left, window);
    weft_origin_close(window);
    if (window->server)
        weft_serve_close(window);
    destroy(window);
}

static void list_among_first(uint32_t handle, struct weft_window *window)
{
    if (handle - WEFT_FIRST_WINDOW < WEFT_FIRST_WINDOWS)
        weft_first_windows[handle - WEFT_FIRST_WINDOW] = window;
}

void weft_windows_close(void)
{
    memset(weft_first_windows, 0, sizeof weft_first_windows);
}

/* `base` is the memory of a created window, and otherwise where its address goes. */
static int make(int flavor, void *base, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm,
                MPI_Win *win)
{
    bool allocates = weft_allocates(flavor);
    struct weft_comm *parent;
    struct weft_info *hints;
    if (!weft_check_intracomm(comm, &parent) || !weft_check_info(info, &hints) ||
        !weft_check_pointer(win, "win") ||
        !weft_require(size >= 0, MPI_ERR_SIZE, "the size %ld is negative.", (long)size) ||
        !weft_require(unit > 0, MPI_ERR_DISP, "the displacement unit %ld is not positive.",
                      (long)unit) ||
        ((allocates || size > 0) && !weft_check_pointer(base, allocates ? "baseptr" : "base")))
        return weft_raise(parent);
    *win = MPI_WIN_NULL;
    struct weft_window *window = weft_window_open(parent, flavor, base, size, unit, hints);
    if (!window)
        return weft_raise(parent);
    if (allocates)
        *(void **)base = weft_own_target(window)->memory;
    if (!window->all_mapped)
        weft_serve_open(window);

    struct weft_object *object = &window->object;
    weft_object_open(object, WEFT_WINDOW);
    weft_object_preset(object, MPI_WIN_BASE, weft_own_target(window)->memory);
    weft_object_preset(object, MPI_WIN_SIZE, &window->bytes);
    weft_object_preset(object, MPI_WIN_DISP_UNIT, &window->unit);
    weft_object_preset(object, MPI_WIN_CREATE_FLAVOR, &window->flavor);
    weft_object_preset(object, MPI_WIN_MODEL, &window->model);
    list_among_first(object->handle, window);
    *win = weft_handle_as(MPI_Win, object->handle);
    return MPI_SUCCESS;
}

#define SIZED_CALLS(suffix, unit_type)                                                             \
    WEFT_API(MPI_Win_create##suffix, void *base, MPI_Aint size, unit_type disp_unit,               \
             MPI_Info info, MPI_Comm comm, MPI_Win *win)                                           \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        return make(MPI_WIN_FLAVOR_CREATE, base, size, disp_unit, info, comm, win);                \
    }                                                                                              \
    WEFT_API(MPI_Win_allocate##suffix, MPI_Aint size, unit_type disp_unit, MPI_Info info,          \
             MPI_Comm comm, void *baseptr, MPI_Win *win)                                           \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        return make(MPI_WIN_FLAVOR_ALLOCATE, baseptr, size, disp_unit, info, comm, win);           \
    }                                                                                              \
    WEFT_API(MPI_Win_allocate_shared##suffix, MPI_Aint size, unit_type disp_unit, MPI_Info info,   \
             MPI_Comm comm, void *baseptr, MPI_Win *win)                                           \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        return make(MPI_WIN_FLAVOR_SHARED, baseptr, size, disp_unit, info, comm, win);             \
    }

SIZED_CALLS(, int)
SIZED_CALLS(_c, MPI_Aint)

WEFT_API(MPI_Win_create_dynamic, MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    WEFT_ENTER;
    return make(MPI_WIN_FLAVOR_DYNAMIC, NULL, 0, 1, info, comm, win);
}

WEFT_API(MPI_Win_free, MPI_Win *win)
{
    WEFT_ENTER;
    struct weft_window *window = NULL;
    if (!weft_check_pointer(win, "win") || !weft_check_window(*win, &window) ||
        !weft_require(!(window->epochs & WEFT_EPOCH_LOCKED) && window->locked_targets == 0 &&
                          !window->started.open && !window->posted.open,
                      MPI_ERR_RMA_SYNC,
                      "an epoch is still open. End it first, with MPI_Win_unlock, "
                      "MPI_Win_unlock_all, MPI_Win_complete or MPI_Win_wait.") ||
        !weft_object_delete_attributes(&window->object))
        return weft_raise_on_window(window);
    list_among_first(window->object.handle, NULL);
    weft_object_hide(&window->object);
    weft_object_close(&window->object);
    weft_window_close(window);
    *win = MPI_WIN_NULL;
    return MPI_SUCCESS;
}

/* A part that is not mapped here has no size and no address. */
static int query(MPI_Win win, int rank, MPI_Aint *size, int *unit, MPI_Aint *large_unit,
                 void **memory)
{
    struct weft_window *window;
    if (!weft_check_window(win, &window) ||
        !weft_require(window->flavor != MPI_WIN_FLAVOR_DYNAMIC, MPI_ERR_RMA_FLAVOR,
                      "a dynamic window has no shared memory.") ||
        (rank != MPI_PROC_NULL && !weft_check_target(window, rank)) ||
        !weft_check_pointer(size, "size") || !weft_check_pointer(memory, "baseptr") ||
        !weft_check_pointer(unit ? (void *)unit : large_unit, "disp_unit"))
        return weft_raise_on_window(window);

    const struct weft_target *target = &window->targets[rank == MPI_PROC_NULL ? 0 : rank];
    for (int i = window->size - 1; rank == MPI_PROC_NULL && i >= 0; i--)
        if (window->targets[i].control && window->targets[i].bytes > 0)
            target = &window->targets[i];
    *size = target->control ? (MPI_Aint)target->bytes : 0;
    *memory = target->memory;
    if (unit)
        *unit = target->unit > INT_MAX ? MPI_UNDEFINED : (int)target->unit;
    else
        *large_unit = (MPI_Aint)target->unit;
    return MPI_SUCCESS;
}

WEFT_API(MPI_Win_shared_query, MPI_Win win, int rank, MPI_Aint *size, int *disp_unit, void *baseptr)
{
    WEFT_ENTER;
    return query(win, rank, size, disp_unit, NULL, baseptr);
}

WEFT_API(MPI_Win_shared_query_c, MPI_Win win, int rank, MPI_Aint *size, MPI_Aint *disp_unit,
         void *baseptr)
{
    WEFT_ENTER;
    return query(win, rank, size, NULL, disp_unit, baseptr);
}

WEFT_API(MPI_Win_get_group, MPI_Win win, MPI_Group *group)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!weft_check_window(win, &window) || !weft_check_pointer(group, "group"))
        return weft_raise_on_window(window);
    *group = weft_group_handle(window->comm->group);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Win_set_info, MPI_Win win, MPI_Info info)
{
    WEFT_ENTER;
    struct weft_window *window;
    struct weft_info *hints;
    if (!weft_check_window(win, &window) || !weft_check_info(info, &hints))
        return weft_raise_on_window(window);
    take_hints(window, hints, 1);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Win_get_info, MPI_Win win, MPI_Info *info_used)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!weft_check_window(win, &window) || !weft_check_pointer(info_used, "info_used"))
        return weft_raise_on_window(window);
    struct weft_info *info = weft_info_copy(NULL);
    for (int i = 0; i < WEFT_WINDOW_HINTS; i++)
        weft_info_set(info, known_hints[i].key,
                      window->hints[i] ? window->hints[i] : known_hints[i].usual);
    *info_used = weft_info_handle(info);
    return MPI_SUCCESS;
}
