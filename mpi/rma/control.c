#include "mpi/rma/control.h"

#include "runtime/job.h"

#include <sched.h>

void weft_wake_node(void)
{
    for (int i = 0; i < weft_job.local_size; i++)
        if (weft_job.local_ranks[i] != weft_job.rank)
            weft_node_wake(weft_job.local_ranks[i]);
}

/* Returns whether the values may have changed. */
static inline bool update_values(char *values, bool packed, const struct weft_update *update)
{
    const char *operand = update->operand;
    size_t bytes = update->bytes;
    if (update->fetched)
        weft_move(update->fetched, values, bytes);
    if (update->operation == WEFT_OP_NO_OP || (update->operation == WEFT_OP_COMPARE_AND_SWAP &&
                                               memcmp(values, operand + bytes, bytes) != 0))
        return false;
    if (update->operation >= WEFT_OP_REPLACE)
        weft_move(values, operand, bytes);
    else if (packed)
        weft_combine_streams(update->operation, update->element, values, values, operand, bytes);
    else
        weft_elements[update->element].kernels[update->operation](values, values, operand, bytes);
    return true;
}

void weft_update(struct weft_control *control, const struct weft_buffer *target,
                 const struct weft_update *update)
{
    /* The holder never waits for anything, so a long wait means that it needs the processor. */
    enum { SPINS = 2000 };
    while (weft_unlikely(atomic_exchange(&control->updating, true)))
        for (int n = 1; atomic_load_explicit(&control->updating, memory_order_relaxed); n++)
            if (n % SPINS == 0)
                sched_yield();
    if (weft_unlikely(target->layout)) {
        char packed[WEFT_UPDATE_PIECE];
        weft_pack(target, update->offset, packed, update->bytes);
        if (update_values(packed, true, update))
            weft_unpack(target, update->offset, packed, update->bytes);
    } else {
        update_values((char *)target->base + update->offset, false, update);
    }
    atomic_store_explicit(&control->updating, false, memory_order_release);
}
