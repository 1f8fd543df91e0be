#ifndef WEFT_PSM2_KEY_H
#define WEFT_PSM2_KEY_H

#include "runtime/job.h"

/* The job's key for libpsm2. Without an adapter's address, the library can make rank 0's endpoint
 * id from the first two bytes alone, and it aborts if that id is zero. */
static inline struct weft_job_key weft_psm2_key(struct weft_job_key job_key)
{
    job_key.bytes[0] |= 1;
    return job_key;
}

#endif
