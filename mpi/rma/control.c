#include "mpi/rma/control.h"

#include "runtime/job.h"
#include "transports/engine/node.h"

#include <sched.h>

void weft_control_release(struct weft_control *control, enum weft_hold hold)
{
    if (hold == WEFT_HOLD_EXCLUSIVE)
        atomic_store_explicit(&control->holders, 0, memory_order_release);
    else
        atomic_fetch_sub(&control->holders, 1);
    if (weft_unlikely(weft_node_has_sleepers()))
        for (int i = 0; i < weft_job.local_size; i++)
            if (weft_job.local_ranks[i] != weft_job.rank)
                weft_node_wake(weft_job.local_ranks[i]);
}

/* The holder never waits for anything, so a long wait means that it needs the processor. */
void weft_control_await_update(struct weft_control *control)
{
    enum { SPINS = 2000 };
    for (int n = 1; atomic_load_explicit(&control->updating, memory_order_relaxed); n++)
        if (n % SPINS == 0)
            sched_yield();
}

void weft_update_through_layout(const struct weft_buffer *target, const struct weft_update *update)
{
    _Alignas(64) char values[WEFT_UPDATE_PIECE];
    weft_pack(target, update->offset, values, update->bytes);
    if (weft_update_values(values, true, update))
        weft_unpack(target, update->offset, values, update->bytes);
}
