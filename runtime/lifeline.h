/* Without -K, Slurm lets a job wait for ever for a rank that has died. So under Slurm each rank
 * holds a connection to the next, and a thread ends the job if that closes without a goodbye. */
#ifndef WEFT_RUNTIME_LIFELINE_H
#define WEFT_RUNTIME_LIFELINE_H

#include "runtime/status.h"

/* Before a fence, and after it with the node map known. */
weft_status weft_lifeline_offer(void);
weft_status weft_lifeline_tie(void);

void weft_lifeline_untie(void);

#endif
