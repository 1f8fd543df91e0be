/* What a launcher does for a rank. Only runtime/ sees this. */
#ifndef WEFT_RUNTIME_BOOTSTRAP_H
#define WEFT_RUNTIME_BOOTSTRAP_H

#include "runtime/status.h"

#include <stdbool.h>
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

#endif
