/* Synchronisation: fences, post-start-complete-wait, locks and flushes. */
#include "coll/team.h"
#include "mpi/rma/wire.h"

#include <stdlib.h>

_Thread_local struct weft_mapped weft_mapped;

static bool check_assertion(int assertion, int allowed)
{
    return weft_require((assertion & ~allowed) == 0, MPI_ERR_ASSERT,
                        "the assertion %d holds a mode that this call does not take.", assertion);
}

static inline bool check_no_access_epoch(const struct weft_window *window, int locks_allowed)
{
    return weft_require(!(window->epochs & WEFT_EPOCH_LOCKED) && !window->started.open &&
                            window->locked_targets <= locks_allowed,
                        MPI_ERR_RMA_SYNC, "the epoch that %s began is still open. End it first.",
                        window->started.open                 ? "MPI_Win_start"
                        : window->epochs & WEFT_EPOCH_LOCKED ? "MPI_Win_lock_all"
                                                             : "MPI_Win_lock");
}

static bool check_not_exposed(const struct weft_window *window)
{
    return weft_require(
        !window->posted.open, MPI_ERR_RMA_SYNC,
        "the epoch that MPI_Win_post began is still open. Call MPI_Win_wait first.");
}

/* Reports what only a target could know. */
static inline int conclude(struct weft_window *window)
{
    int rank = window->refused_by;
    if (weft_likely(rank < 0))
        return MPI_SUCCESS;
    window->refused_by = -1;
    weft_record_error(MPI_ERR_RMA_RANGE,
                      "an earlier access lay outside the memory that rank %d has attached to the "
                      "window, and was refused.",
                      rank);
    return weft_raise_on_window(window);
}

static void signal_to(struct weft_window *window, int rank, enum weft_window_tag tag)
{
    weft_send_note(window, rank, weft_window_envelope(window, window->comm->rank, tag), 0, NULL, 0);
}

static void await_signal(const struct weft_window *window, int rank, enum weft_window_tag tag)
{
    struct weft_op op;
    weft_recv_start(&op, weft_window_envelope(window, rank, tag), &(struct weft_buffer){0});
    weft_wait(&op);
}

/* A team's barrier first spins without serving, while others wait for their replies. Among a few
 * ranks that would be most of a fence. */
static void meet_everyone(struct weft_window *window)
{
    enum { FEW = 4 };
    if (window->all_mapped || window->size > FEW) {
        weft_barrier(window->comm->team);
        return;
    }
    for (int i = 1; i < window->size; i++)
        signal_to(window, (window->comm->rank + i) % window->size, WEFT_TAG_FENCED);
    for (int i = 1; i < window->size; i++)
        await_signal(window, (window->comm->rank + i) % window->size, WEFT_TAG_FENCED);
}

WEFT_API(MPI_Win_fence, int assertion, MPI_Win win)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!weft_check_window(win, &window) ||
        !check_assertion(assertion, MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE |
                                        MPI_MODE_NOSUCCEED | MPI_MODE_NOCHECK) ||
        !check_no_access_epoch(window, 0) || !check_not_exposed(window))
        return weft_raise_on_window(window);
    if (window->channels)
        weft_origin_flush_all(window, WEFT_AT_TARGET);
    meet_everyone(window);
    window->epochs = assertion & MPI_MODE_NOSUCCEED ? 0 : WEFT_EPOCH_FENCED;
    return conclude(window);
}

/* Opens an epoch with a group, whose translation is kept for the next time. */
static bool partner_with(const struct weft_window *window, struct weft_partners *partners,
                         MPI_Group handle)
{
    struct weft_group *group;
    if (!weft_check_group(handle, &group))
        return false;
    if (group != partners->group) {
        int *ranks = weft_group_translate(group, window->comm->group);
        for (int i = 0; i < group->size; i++) {
            if (ranks[i] == MPI_UNDEFINED) {
                free(ranks);
                return weft_misuse(MPI_ERR_GROUP, "rank %d of the group is not in the window.", i);
            }
        }
        if (partners->group)
            weft_group_release(partners->group);
        free(partners->ranks);
        partners->group = weft_group_retain(group);
        partners->ranks = ranks;
    }
    partners->open = true;
    partners->heard = 0;
    return true;
}

/* Takes the partners' signals; without `waits`, only as far as they have come. */
static bool hear(const struct weft_window *window, struct weft_partners *partners,
                 enum weft_window_tag tag, bool waits)
{
    for (; partners->heard < partners->group->size; partners->heard++) {
        int rank = partners->ranks[partners->heard];
        if (!waits && !weft_probe(weft_window_envelope(window, rank, tag)))
            return false;
        await_signal(window, rank, tag);
    }
    return true;
}

WEFT_API(MPI_Win_post, MPI_Group group, int assertion, MPI_Win win)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!weft_check_window(win, &window) ||
        !check_assertion(assertion, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT) ||
        !check_not_exposed(window) || !partner_with(window, &window->posted, group))
        return weft_raise_on_window(window);
    for (int i = 0; !(assertion & MPI_MODE_NOCHECK) && i < window->posted.group->size; i++)
        signal_to(window, window->posted.ranks[i], WEFT_TAG_POSTED);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Win_start, MPI_Group group, int assertion, MPI_Win win)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!weft_check_window(win, &window) || !check_assertion(assertion, MPI_MODE_NOCHECK) ||
        !check_no_access_epoch(window, 0) || !partner_with(window, &window->started, group))
        return weft_raise_on_window(window);
    window->epochs = 0;
    if (!(assertion & MPI_MODE_NOCHECK))
        hear(window, &window->started, WEFT_TAG_POSTED, true);
    for (int i = 0; i < window->started.group->size; i++)
        window->targets[window->started.ranks[i]].epochs = WEFT_EPOCH_STARTED;
    return MPI_SUCCESS;
}

WEFT_API(MPI_Win_complete, MPI_Win win)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!weft_check_window(win, &window) ||
        !weft_require(window->started.open, MPI_ERR_RMA_SYNC, "MPI_Win_start has not been called."))
        return weft_raise_on_window(window);

    const struct weft_partners *targets = &window->started;
    for (int i = 0; i < targets->group->size; i++) {
        struct weft_target *target = &window->targets[targets->ranks[i]];
        target->epochs = 0;
        if (target->control)
            signal_to(window, targets->ranks[i], WEFT_TAG_COMPLETED);
        else
            weft_origin_end_epoch(window, targets->ranks[i], WEFT_BATCH_COMPLETES);
    }
    bool may_be_refused = window->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    for (int i = 0; i < targets->group->size; i++)
        weft_origin_flush(window, targets->ranks[i],
                          may_be_refused ? WEFT_AT_TARGET : WEFT_AT_ORIGIN);
    window->started.open = false;
    return conclude(window);
}

static bool check_exposed(MPI_Win win, struct weft_window **window)
{
    return weft_check_window(win, window) && weft_require((*window)->posted.open, MPI_ERR_RMA_SYNC,
                                                          "MPI_Win_post has not been called.");
}

WEFT_API(MPI_Win_wait, MPI_Win win)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!check_exposed(win, &window))
        return weft_raise_on_window(window);
    hear(window, &window->posted, WEFT_TAG_COMPLETED, true);
    window->posted.open = false;
    return MPI_SUCCESS;
}

WEFT_API(MPI_Win_test, MPI_Win win, int *flag)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!check_exposed(win, &window) || !weft_check_pointer(flag, "flag"))
        return weft_raise_on_window(window);
    weft_poll();
    *flag = hear(window, &window->posted, WEFT_TAG_COMPLETED, false);
    window->posted.open = !*flag;
    return MPI_SUCCESS;
}

/* Programs poll a word with the calls below, while the rank that will change it may need this one's
 * progress or its processor. */
static inline bool has_patience(const struct weft_window *window)
{
    return weft_likely((weft_mapped.patience -= window->impatience) >= 0);
}

static inline void keep_moving(const struct weft_window *window)
{
    if (!has_patience(window)) {
        weft_mapped.patience = WEFT_PATIENCE - 1;
        weft_poll();
    }
}

WEFT_INLINE bool find_mapped(MPI_Win win, int rank, struct weft_window **window)
{
    return weft_find_without_lock(win, rank, window) &&
           weft_likely((*window)->targets[rank].control);
}

static bool take_lock(void *argument)
{
    struct weft_target *target = argument;
    if (!target->holds)
        target->holds = weft_control_try(target->control, target->hold);
    return target->holds;
}

static inline void lock(struct weft_window *window, int rank, enum weft_hold hold)
{
    struct weft_target *target = &window->targets[rank];
    target->hold = hold;
    target->holds = false;
    if (!target->control)
        weft_origin_lock(window, rank, hold);
    else if (weft_unlikely(!weft_control_try(target->control, hold)))
        weft_wait_until(take_lock, target);
}

/* A target that is not mapped must still be flushed. */
WEFT_INLINE void unlock(struct weft_window *window, int rank)
{
    struct weft_target *target = &window->targets[rank];
    enum weft_hold hold = target->hold;
    target->hold = WEFT_HOLD_NONE;
    if (target->control && hold != WEFT_HOLD_NONE)
        weft_control_release(target->control, hold);
    else if (target->control) /* with no lock to order them, stores must still come first */
        weft_mapped_fence();
    else if (hold != WEFT_HOLD_NONE)
        weft_origin_end_epoch(window, rank, WEFT_BATCH_UNLOCKS);
}

WEFT_NOT_INLINE int lock_any(int lock_type, int rank, int assertion, MPI_Win win)
{
    WEFT_ENTER_AS("PMPI_Win_lock");
    struct weft_window *window;
    if (!weft_check_window(win, &window) ||
        !weft_require(
            lock_type == MPI_LOCK_SHARED || lock_type == MPI_LOCK_EXCLUSIVE, MPI_ERR_LOCKTYPE,
            "the lock type %d is neither MPI_LOCK_SHARED nor MPI_LOCK_EXCLUSIVE.", lock_type) ||
        !check_assertion(assertion, MPI_MODE_NOCHECK) || !check_no_access_epoch(window, INT_MAX))
        return weft_raise_on_window(window);
    if (weft_unlikely(rank == MPI_PROC_NULL))
        return MPI_SUCCESS;
    if (!weft_check_target(window, rank) ||
        !weft_require(!window->targets[rank].epochs, MPI_ERR_RMA_SYNC,
                      "this rank has already locked rank %d.", rank))
        return weft_raise_on_window(window);

    window->targets[rank].epochs = WEFT_EPOCH_LOCKED;
    window->locked_targets++;
    if (!(assertion & MPI_MODE_NOCHECK))
        lock(window, rank, lock_type == MPI_LOCK_SHARED ? WEFT_HOLD_SHARED : WEFT_HOLD_EXCLUSIVE);
    return MPI_SUCCESS;
}

/* The usual cases of this and the next calls, on mapped memory, need no frame and no lock. */
WEFT_API(MPI_Win_lock, int lock_type, int rank, int assertion, MPI_Win win)
{
    struct weft_window *window;
    enum weft_hold hold = lock_type == MPI_LOCK_SHARED ? WEFT_HOLD_SHARED : WEFT_HOLD_EXCLUSIVE;
    if (weft_threaded || assertion != 0 ||
        (lock_type != MPI_LOCK_SHARED && lock_type != MPI_LOCK_EXCLUSIVE) ||
        !find_mapped(win, rank, &window) || weft_epochs_on(window, rank) || window->started.open ||
        !weft_control_try(window->targets[rank].control, hold))
        return lock_any(lock_type, rank, assertion, win);
    window->targets[rank].epochs = WEFT_EPOCH_LOCKED;
    window->targets[rank].hold = hold;
    window->locked_targets++;
    return MPI_SUCCESS;
}

WEFT_NOT_INLINE int unlock_any(int rank, MPI_Win win)
{
    WEFT_ENTER_AS("PMPI_Win_unlock");
    struct weft_window *window;
    if (!weft_check_window(win, &window))
        return weft_raise_on_window(window);
    if (weft_unlikely(rank == MPI_PROC_NULL))
        return MPI_SUCCESS;
    if (!weft_check_target(window, rank) ||
        !weft_require(window->targets[rank].epochs == WEFT_EPOCH_LOCKED, MPI_ERR_RMA_SYNC,
                      "this rank has not locked rank %d with MPI_Win_lock.", rank))
        return weft_raise_on_window(window);

    unlock(window, rank);
    if (window->targets[rank].control)
        keep_moving(window);
    else
        weft_origin_flush(window, rank, WEFT_AT_TARGET);
    window->targets[rank].epochs = 0;
    window->locked_targets--;
    return conclude(window);
}

WEFT_API(MPI_Win_unlock, int rank, MPI_Win win)
{
    struct weft_window *window;
    if (weft_threaded || !find_mapped(win, rank, &window) ||
        window->targets[rank].epochs != WEFT_EPOCH_LOCKED || !has_patience(window))
        return unlock_any(rank, win);
    window->targets[rank].epochs = 0;
    window->locked_targets--;
    unlock(window, rank);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Win_lock_all, int assertion, MPI_Win win)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!weft_check_window(win, &window) || !check_assertion(assertion, MPI_MODE_NOCHECK) ||
        !check_no_access_epoch(window, 0))
        return weft_raise_on_window(window);
    window->epochs |= WEFT_EPOCH_LOCKED;
    window->locks_lazily = !(assertion & MPI_MODE_NOCHECK);
    for (int rank = 0; window->locks_lazily && rank < window->size; rank++)
        if (window->targets[rank].control)
            lock(window, rank, WEFT_HOLD_SHARED);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Win_unlock_all, MPI_Win win)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!weft_check_window(win, &window) ||
        !weft_require(window->epochs & WEFT_EPOCH_LOCKED, MPI_ERR_RMA_SYNC,
                      "MPI_Win_lock_all has not been called."))
        return weft_raise_on_window(window);
    window->epochs &= ~WEFT_EPOCH_LOCKED;
    window->locks_lazily = false;
    /* The mapped targets go first, since the others may have to wait. */
    for (int rank = 0; rank < window->size; rank++)
        if (window->targets[rank].control)
            unlock(window, rank);
    for (int rank = 0; window->channels && rank < window->size; rank++)
        if (window->targets[rank].channel)
            unlock(window, rank);
    weft_origin_flush_all(window, WEFT_AT_TARGET);
    keep_moving(window);
    return conclude(window);
}

/* Loads are complete once ordered, but a put's stores must also have left the processor. An update
 * needs no fence here: other updates wait for its control, and this thread's next get fences. */
static inline void complete_mapped(enum weft_completion where)
{
    if (where == WEFT_AT_TARGET && weft_mapped.stored)
        weft_mapped_fence();
    else
        atomic_thread_fence(memory_order_acq_rel);
}

WEFT_NOT_INLINE int flush_any(int rank, MPI_Win win, enum weft_completion where,
                              const char *function)
{
    WEFT_ENTER_AS(function);
    struct weft_window *window;
    if (!weft_check_window(win, &window))
        return weft_raise_on_window(window);
    if (weft_unlikely(rank == MPI_PROC_NULL))
        return MPI_SUCCESS;
    if (!weft_check_target(window, rank) ||
        !weft_require(weft_epochs_on(window, rank) & WEFT_EPOCH_LOCKED, MPI_ERR_RMA_SYNC,
                      "rank %d is not locked. Call MPI_Win_lock or MPI_Win_lock_all first.", rank))
        return weft_raise_on_window(window);

    if (window->targets[rank].control)
        complete_mapped(where);
    else if (weft_origin_flush(window, rank, where))
        return conclude(window);
    keep_moving(window);
    return conclude(window);
}

WEFT_INLINE int flush(int rank, MPI_Win win, enum weft_completion where, const char *function)
{
    struct weft_window *window;
    if (!find_mapped(win, rank, &window) || !(weft_epochs_on(window, rank) & WEFT_EPOCH_LOCKED) ||
        !has_patience(window))
        return flush_any(rank, win, where, function);
    complete_mapped(where);
    return MPI_SUCCESS;
}

static int flush_all(MPI_Win win, enum weft_completion where)
{
    struct weft_window *window;
    if (!weft_check_window(win, &window) ||
        !weft_require(window->epochs & WEFT_EPOCH_LOCKED || window->locked_targets > 0,
                      MPI_ERR_RMA_SYNC,
                      "no rank is locked. Call MPI_Win_lock or MPI_Win_lock_all first."))
        return weft_raise_on_window(window);
    if (window->channels)
        weft_origin_flush_all(window, where);
    complete_mapped(where);
    keep_moving(window);
    return conclude(window);
}

WEFT_API(MPI_Win_flush, int rank, MPI_Win win)
{
    return flush(rank, win, WEFT_AT_TARGET, __func__);
}

WEFT_API(MPI_Win_flush_local, int rank, MPI_Win win)
{
    return flush(rank, win, WEFT_AT_ORIGIN, __func__);
}

WEFT_API(MPI_Win_flush_all, MPI_Win win)
{
    WEFT_ENTER;
    return flush_all(win, WEFT_AT_TARGET);
}

WEFT_API(MPI_Win_flush_local_all, MPI_Win win)
{
    WEFT_ENTER;
    return flush_all(win, WEFT_AT_ORIGIN);
}

WEFT_API(MPI_Win_sync, MPI_Win win)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!weft_check_window(win, &window))
        return weft_raise_on_window(window);
    keep_moving(window);
    weft_mapped_fence();
    return MPI_SUCCESS;
}
