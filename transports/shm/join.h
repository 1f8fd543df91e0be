/* How the ranks of a node meet. Each writes to the node's first rank, which then answers them all
 * with the segment's descriptor. That needs no file name and no right to inspect a process. */
#ifndef WEFT_SHM_JOIN_H
#define WEFT_SHM_JOIN_H

#include "runtime/status.h"

#include <stddef.h>

/* Before the job's fence, and after it. */
weft_status weft_join_announce(void);
weft_status weft_join_meet(size_t pair_bytes);

#endif
