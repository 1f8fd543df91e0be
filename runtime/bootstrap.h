/* What a launcher does for a rank. Only runtime/ sees this. */
#ifndef WEFT_RUNTIME_BOOTSTRAP_H
#define WEFT_RUNTIME_BOOTSTRAP_H

#include "runtime/status.h"

#include <stddef.h>

struct weft_bootstrap {
    /* Sets weft_job's rank, size and application. */
    weft_status (*join)(void);
    /* These three are the functions of job.h. A fetched value has a NUL after it. */
    weft_status (*publish)(const char *key, const void *value, size_t bytes);
    weft_status (*fence)(void);
    weft_status (*fetch)(int rank, const char *key, void **value, size_t *bytes);
    /* Optional: asks the launcher to end every rank. */
    void (*abort)(int status);
    void (*leave)(void);
};

extern const struct weft_bootstrap weft_bootstrap_alone, weft_bootstrap_pmi, weft_bootstrap_pmix;

/* The one in use, from join to leave; otherwise NULL. */
extern const struct weft_bootstrap *weft_bootstrap;

/* Asks the launcher, if there is one, to end the job once it has passed on this rank's output. */
void weft_bootstrap_abort(int status);

/* Without -K, Slurm lets a job wait for ever for a rank that has died. So under Slurm each rank
 * holds a lifeline to the next, and a thread ends the job if that closes without a goodbye.
 * The offer comes before a fence, and the tying after it, with the node map known. */
weft_status weft_lifeline_offer(void);
weft_status weft_lifeline_tie(void);
void weft_lifeline_untie(void);

#endif
