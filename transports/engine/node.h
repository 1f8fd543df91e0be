/* Memory that the ranks of one node share, for collectives and windows. */
#ifndef WEFT_ENGINE_NODE_H
#define WEFT_ENGINE_NODE_H

#include "runtime/list.h"
#include "runtime/status.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

/* Equal on all ranks of a node, from weft_engine_open on. */
struct weft_node {
    bool shares_memory; /* false for a rank alone, or with the shm path off (then on every node) */
    bool crowded;       /* ranks outnumber the CPUs that they may use */
    bool copies_across; /* every rank may use weft_node_read and weft_node_write on every other */
    const atomic_uint *sleepers;
};

extern struct weft_node weft_node;

/* Reserves zeroed pages, which cost nothing until touched. Any rank of the node can map the place,
 * or any whole pages of it. The reserver releases it when no rank will touch it again. */
weft_status weft_node_reserve(size_t bytes, uint64_t *place);
void weft_node_release(uint64_t place, size_t bytes);

/* Undone with munmap. */
weft_status weft_node_map(uint64_t place, size_t bytes, void **memory);

/* Copies from or to the private memory of another rank of the node. */
weft_status weft_node_read(int rank, void *local, uint64_t remote, size_t bytes);
weft_status weft_node_write(int rank, const void *local, uint64_t remote, size_t bytes);

/* The same from pieces, of which there may be IOV_MAX. */
weft_status weft_node_gather(int rank, void *local, const struct iovec *pieces, size_t count);

/* Whether the frames of a message this long would all find room just now. */
bool weft_node_has_room(int rank, size_t bytes);

/* Words that two ranks share, for the engine: each direction of a pair that talks has a few. */
enum { WEFT_NODE_COUNTERS = 4 };
_Atomic uint64_t *weft_node_counter(int receiver, int sender, unsigned which);

/* While this is empty, a frame that waits in shared memory is better left there: the program may be
 * about to post its receive. */
extern const struct weft_list *const weft_recent_receives;

/* Between two looks at shared memory. Without it the look that succeeds flushes the pipeline. */
static inline void weft_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* After a store to shared memory that other ranks may be waiting for:
 *     if (weft_node_has_sleepers()) for each of those ranks: weft_node_wake(rank);
 * No fence is needed: a rank that goes to sleep soon looks again. */
static inline bool weft_node_has_sleepers(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    return atomic_load_explicit(weft_node.sleepers, memory_order_relaxed) != 0;
}

void weft_node_wake(int rank);

#endif
