/* Synchronisation: fences, post-start-complete-wait, locks and flushes. */
#include "coll/team.h"
#include "mpi/rma/origin.h"
#include "mpi/rma/wire.h"
#include "transports/engine/node.h"

#include <stdlib.h>

#include "mpi/rma/calls.def"

static bool check_assertion(int assertion, int allowed)
{
    return weft_require((assertion & ~allowed) == 0, MPI_ERR_ASSERT,
                        "the assertion %d holds a mode that this call does not take.", assertion);
}

static inline bool check_no_access_epoch(const struct weft_window *window, int locks_allowed)
{
    return weft_require(!window->started.open && !window->locked_all &&
                            window->locked_targets <= locks_allowed,
                        MPI_ERR_RMA_SYNC, "the epoch that %s began is still open. End it first.",
                        window->started.open ? "MPI_Win_start"
                        : window->locked_all ? "MPI_Win_lock_all"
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
    weft_origin_flush_all(window, WEFT_AT_TARGET);
    meet_everyone(window);
    window->fenced = !(assertion & MPI_MODE_NOSUCCEED);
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
    window->fenced = false;
    if (!(assertion & MPI_MODE_NOCHECK))
        hear(window, &window->started, WEFT_TAG_POSTED, true);
    for (int i = 0; i < window->started.group->size; i++)
        window->targets[window->started.ranks[i]].epoch = WEFT_EPOCH_STARTED;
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
        target->epoch = WEFT_EPOCH_NONE;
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

/* Programs poll a word with these calls, while the rank that will change it may need this one's
 * progress or its processor. */
static inline void keep_moving(struct weft_window *window)
{
    enum { CALLS_PER_POLL = 64, CROWDED_CALLS_PER_POLL = 4 };
    if (weft_unlikely(++window->calls % CROWDED_CALLS_PER_POLL == 0) &&
        (weft_node.crowded || !window->all_mapped || window->calls % CALLS_PER_POLL == 0))
        weft_poll();
}

struct attempt {
    struct weft_target *target;
    enum weft_hold hold;
};

static bool is_held(void *argument)
{
    const struct attempt *attempt = argument;
    struct weft_target *target = attempt->target;
    if (target->hold == WEFT_HOLD_NONE && weft_control_try(target->control, attempt->hold))
        target->hold = attempt->hold;
    return target->hold != WEFT_HOLD_NONE;
}

static inline void lock_mapped(struct weft_target *target, enum weft_hold hold)
{
    struct attempt attempt = {target, hold};
    if (weft_unlikely(!is_held(&attempt)))
        weft_wait_until(is_held, &attempt);
}

/* Without a lock to order them, stores must still be seen before whatever follows. */
static inline void unlock_mapped(struct weft_target *target)
{
    if (target->hold != WEFT_HOLD_NONE)
        weft_control_release(target->control, target->hold);
    else
        atomic_thread_fence(memory_order_seq_cst);
    target->hold = WEFT_HOLD_NONE;
}

WEFT_API(MPI_Win_lock, int lock_type, int rank, int assertion, MPI_Win win)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!weft_check_window(win, &window) ||
        !weft_require(
            lock_type == MPI_LOCK_SHARED || lock_type == MPI_LOCK_EXCLUSIVE, MPI_ERR_LOCKTYPE,
            "the lock type %d is neither MPI_LOCK_SHARED nor MPI_LOCK_EXCLUSIVE.", lock_type) ||
        !check_assertion(assertion, MPI_MODE_NOCHECK) || !check_no_access_epoch(window, INT_MAX))
        return weft_raise_on_window(window);
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if (!weft_check_target(window, rank) ||
        !weft_require(window->targets[rank].epoch == WEFT_EPOCH_NONE, MPI_ERR_RMA_SYNC,
                      "this rank has already locked rank %d.", rank))
        return weft_raise_on_window(window);

    struct weft_target *target = &window->targets[rank];
    enum weft_hold hold = lock_type == MPI_LOCK_SHARED ? WEFT_HOLD_SHARED : WEFT_HOLD_EXCLUSIVE;
    target->epoch = WEFT_EPOCH_LOCKED;
    window->locked_targets++;
    if (assertion & MPI_MODE_NOCHECK)
        return MPI_SUCCESS;
    if (target->control) {
        lock_mapped(target, hold);
    } else {
        weft_origin_lock(window, rank, hold);
        target->hold = hold;
    }
    return MPI_SUCCESS;
}

WEFT_API(MPI_Win_unlock, int rank, MPI_Win win)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!weft_check_window(win, &window))
        return weft_raise_on_window(window);
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if (!weft_check_target(window, rank) ||
        !weft_require(window->targets[rank].epoch == WEFT_EPOCH_LOCKED, MPI_ERR_RMA_SYNC,
                      "this rank has not locked rank %d with MPI_Win_lock.", rank))
        return weft_raise_on_window(window);

    struct weft_target *target = &window->targets[rank];
    if (target->control) {
        unlock_mapped(target);
        keep_moving(window);
    } else {
        if (target->hold != WEFT_HOLD_NONE)
            weft_origin_end_epoch(window, rank, WEFT_BATCH_UNLOCKS);
        weft_origin_flush(window, rank, WEFT_AT_TARGET);
        target->hold = WEFT_HOLD_NONE;
    }
    target->epoch = WEFT_EPOCH_NONE;
    window->locked_targets--;
    return conclude(window);
}

WEFT_API(MPI_Win_lock_all, int assertion, MPI_Win win)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!weft_check_window(win, &window) || !check_assertion(assertion, MPI_MODE_NOCHECK) ||
        !check_no_access_epoch(window, 0))
        return weft_raise_on_window(window);
    window->locked_all = true;
    window->locks_lazily = !(assertion & MPI_MODE_NOCHECK);
    for (int rank = 0; window->locks_lazily && rank < window->size; rank++)
        if (window->targets[rank].control)
            lock_mapped(&window->targets[rank], WEFT_HOLD_SHARED);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Win_unlock_all, MPI_Win win)
{
    WEFT_ENTER;
    struct weft_window *window;
    if (!weft_check_window(win, &window) || !weft_require(window->locked_all, MPI_ERR_RMA_SYNC,
                                                          "MPI_Win_lock_all has not been called."))
        return weft_raise_on_window(window);
    for (int rank = 0; rank < window->size; rank++)
        if (window->targets[rank].control)
            unlock_mapped(&window->targets[rank]);
    window->locked_all = window->locks_lazily = false;
    weft_origin_unlock_all(window);
    weft_origin_flush_all(window, WEFT_AT_TARGET);
    keep_moving(window);
    return conclude(window);
}

/* Loads are complete once ordered; stores must also have left the processor. */
static inline void complete_mapped(struct weft_window *window, enum weft_completion where)
{
    if (where == WEFT_AT_TARGET && (window->stored || weft_threaded)) {
        atomic_thread_fence(memory_order_seq_cst);
        window->stored = false;
    } else {
        atomic_thread_fence(memory_order_acq_rel);
    }
}

static inline int flush(int rank, MPI_Win win, enum weft_completion where)
{
    struct weft_window *window;
    if (!weft_check_window(win, &window))
        return weft_raise_on_window(window);
    if (weft_unlikely(rank == MPI_PROC_NULL))
        return MPI_SUCCESS;
    if (!weft_check_target(window, rank) ||
        !weft_require(window->locked_all || window->targets[rank].epoch == WEFT_EPOCH_LOCKED,
                      MPI_ERR_RMA_SYNC,
                      "rank %d is not locked. Call MPI_Win_lock or MPI_Win_lock_all first.", rank))
        return weft_raise_on_window(window);

    if (window->targets[rank].control)
        complete_mapped(window, where);
    else if (weft_origin_flush(window, rank, where))
        return conclude(window);
    keep_moving(window);
    return conclude(window);
}

static int flush_all(MPI_Win win, enum weft_completion where)
{
    struct weft_window *window;
    if (!weft_check_window(win, &window) ||
        !weft_require(window->locked_all || window->locked_targets > 0, MPI_ERR_RMA_SYNC,
                      "no rank is locked. Call MPI_Win_lock or MPI_Win_lock_all first."))
        return weft_raise_on_window(window);
    if (window->channels)
        weft_origin_flush_all(window, where);
    complete_mapped(window, where);
    keep_moving(window);
    return conclude(window);
}

WEFT_API(MPI_Win_flush, int rank, MPI_Win win)
{
    WEFT_ENTER;
    return flush(rank, win, WEFT_AT_TARGET);
}

WEFT_API(MPI_Win_flush_local, int rank, MPI_Win win)
{
    WEFT_ENTER;
    return flush(rank, win, WEFT_AT_ORIGIN);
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
    atomic_thread_fence(memory_order_seq_cst);
    return MPI_SUCCESS;
}
