/* A process that no launcher started: rank 0 of 1. */
#include "runtime/bootstrap.h"
#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/table.h"
#include "runtime/text.h"

#include <limits.h>
#include <stdlib.h>

static struct weft_table published;

static weft_status join(void)
{
    const char *text = getenv("SLURM_STEP_NUM_TASKS");
    long tasks = 0;
    if (text && weft_parse_number(text, 2, INT_MAX, &tasks))
        return weft_fail(WEFT_FAILED,
                         "srun started %ld tasks but gave them no way to find each other.\n"
                         "Add --mpi=pmix or --mpi=pmi2 to srun, or start the program with mpirun.",
                         tasks);
    weft_job.size = 1;
    return WEFT_OK;
}

static weft_status publish(const char *key, const void *value, size_t bytes)
{
    struct weft_table_row *row = weft_table_row(&published, key);
    row->value = weft_copy(value, bytes);
    row->bytes = bytes;
    return WEFT_OK;
}

static weft_status fence(void)
{
    return WEFT_OK;
}

static weft_status fetch(int rank, const char *key, void **value, size_t *bytes)
{
    const struct weft_table_row *row = weft_table_row(&published, key);
    if (!row->value)
        return weft_fail(WEFT_ABSENT, "rank %d published no %s", rank, key);
    *value = weft_copy(row->value, row->bytes);
    *bytes = row->bytes;
    return WEFT_OK;
}

static void leave(void)
{
    weft_table_clear(&published);
}

const struct weft_bootstrap weft_bootstrap_alone = {join, publish, fence, fetch, NULL, leave};
