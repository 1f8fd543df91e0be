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
static inline void begin_update(struct weft_control *control)
{
    enum { SPINS = 2000 };
    while (weft_unlikely(atomic_exchange_explicit(&control->updating, true, memory_order_acquire)))
        for (int n = 1; atomic_load_explicit(&control->updating, memory_order_relaxed); n++)
            if (n % SPINS == 0)
                sched_yield();
}

static inline void end_update(struct weft_control *control)
{
    atomic_store_explicit(&control->updating, false, memory_order_release);
}

static inline bool equal(const void *a, const void *b, size_t bytes)
{
    return (bytes == sizeof(uint64_t) ? memcmp(a, b, sizeof(uint64_t)) : memcmp(a, b, bytes)) == 0;
}

/* Returns whether the values may have changed. */
static inline bool apply(void *values, bool packed, const struct weft_update *update)
{
    const char *operand = update->operand;
    size_t bytes = update->bytes;
    if (update->fetched)
        weft_move(update->fetched, values, bytes);
    if (update->operation == WEFT_OP_NO_OP)
        return false;
    if (update->operation == WEFT_OP_COMPARE_AND_SWAP && !equal(values, operand + bytes, bytes))
        return false;

    if (update->operation >= WEFT_OP_REPLACE)
        weft_move(values, operand, bytes);
    else if (packed)
        weft_combine_streams(update->operation, update->element, values, values, operand, bytes);
    else
        weft_elements[update->element].kernels[update->operation](values, values, operand, bytes);
    return true;
}

__attribute__((noinline)) static void apply_through_layout(const struct weft_buffer *target,
                                                           const struct weft_update *update)
{
    _Alignas(64) char values[WEFT_UPDATE_PIECE];
    weft_pack(target, update->offset, values, update->bytes);
    if (apply(values, true, update))
        weft_unpack(target, update->offset, values, update->bytes);
}

void weft_update(struct weft_control *control, const struct weft_buffer *target,
                 const struct weft_update *update)
{
    begin_update(control);
    if (weft_unlikely(target->layout))
        apply_through_layout(target, update);
    else
        apply((char *)target->base + update->offset, false, update);
    end_update(control);
}
