/* The node's one shared file: a memfd, so it has no name and vanishes with the job. It is sparse,
 * and holds a directory of ranks, then the rings of each pair, then a slab for each rank. */
#ifndef WEFT_SHM_SEGMENT_H
#define WEFT_SHM_SEGMENT_H

#include "runtime/status.h"
#include "transports/shm/bell.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Processors fetch cache lines in pairs, so words with different writers stay this far apart. */
enum { WEFT_SHM_APART = 128, WEFT_SHM_KNOCK_WORDS = 14 };

struct weft_shm_member {
    /* A rank knocks when it has written to a ring that this one does not watch. Local rank r has
     * bit r, modulo the number of bits. */
    _Alignas(WEFT_SHM_APART) atomic_uint knocked;
    _Atomic uint64_t knocks[WEFT_SHM_KNOCK_WORDS];

    _Alignas(WEFT_SHM_APART) atomic_uint asleep;
    pid_t pid;
    struct weft_bell_address bell;
};

struct weft_shm_directory {
    _Alignas(WEFT_SHM_APART) atomic_uint sleepers;
    uint64_t slab_bytes;
    bool crowded, copies_across;
    struct weft_shm_member members[];
};

extern struct weft_shm_directory *weft_shm_directory;

/* `pair_bytes` is a whole number of pages. */
weft_status weft_segment_create(size_t pair_bytes, int *fd);

/* Takes the descriptor over. */
weft_status weft_segment_open(size_t pair_bytes, int fd);
void weft_segment_close(void);

/* Where the pair of this rank and another local one lies, for weft_node_map. */
uint64_t weft_segment_pair(int other);

/* The local rank of one of this node's ranks. */
int weft_shm_local_rank(int rank);

#endif
