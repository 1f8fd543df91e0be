/* The client of PMIx: srun --mpi=pmix, and prterun. */
#include "runtime/bootstrap.h"
#include "runtime/job.h"
#include "runtime/library.h"
#include "runtime/memory.h"

#include <limits.h>
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>

#define PMIX_FUNCTIONS(X)                                                                          \
    X(PMIx_Init)                                                                                   \
    X(PMIx_Put)                                                                                    \
    X(PMIx_Commit) X(PMIx_Fence) X(PMIx_Get) X(PMIx_Abort) X(PMIx_Finalize) X(PMIx_Error_string)

static struct {
    PMIX_FUNCTIONS(WEFT_LIBRARY_POINTER)
} pmix;

static pmix_proc_t self;

/* PMIx waits for a key that is not there, and if told not to, some servers deny keys that are. So
 * at each fence a rank also puts a list of its keys, " a b ", and only those are asked for. */
static char *keys;
static unsigned fence_count;

static weft_status check(pmix_status_t status, const char *call)
{
    return status == PMIX_SUCCESS ? WEFT_OK
                                  : weft_fail(WEFT_FAILED,
                                              "%s failed with %s: the launcher, or one "
                                              "of the other ranks, may have gone.",
                                              call, pmix.PMIx_Error_string(status));
}

static pmix_status_t get(pmix_rank_t rank, const char *key, pmix_value_t **value)
{
    pmix_proc_t owner = self;
    owner.rank = rank;
    return pmix.PMIx_Get(&owner, key, NULL, 0, value);
}

/* 0 if there is none. Launchers differ in the type. */
static int get_number(pmix_rank_t rank, const char *key)
{
    pmix_value_t *value = NULL;
    if (get(rank, key, &value) != PMIX_SUCCESS)
        return 0;
    int number = value->type == PMIX_UINT32 ? (int)value->data.uint32
                 : value->type == PMIX_INT  ? value->data.integer
                                            : 0;
    free(value);
    return number > 0 ? number : 0;
}

static weft_status join(void)
{
    if (weft_library_open("libpmix.so.2", RTLD_GLOBAL, PMIX_FUNCTIONS(WEFT_LIBRARY_NAME), &pmix) !=
        WEFT_OK)
        return weft_fail(WEFT_FAILED,
                         "the launcher speaks PMIx, but %s.\nPut the directory of libpmix.so.2 in "
                         "LD_LIBRARY_PATH, or use srun --mpi=pmi2 or Weft's mpirun.",
                         weft_reason());
    if (check(pmix.PMIx_Init(&self, NULL, 0), "PMIx_Init") != WEFT_OK)
        return WEFT_FAILED;
    /* An MPI program that this one starts is a job of its own. */
    unsetenv("PMIX_NAMESPACE");
    int size = get_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
    if (self.rank >= (pmix_rank_t)size)
        return weft_fail(WEFT_FAILED, "the launcher's PMIx did not give the size of the job.");
    keys = weft_format(" ");
    weft_job.size = size;
    weft_job.rank = (int)self.rank;
    weft_job.application = get_number(self.rank, PMIX_APPNUM);
    return WEFT_OK;
}

/* With a NUL after it, which also keeps it from being empty. */
static weft_status put_bytes(const char *key, const void *value, size_t bytes)
{
    pmix_key_t name;
    (void)snprintf(name, sizeof name, "weft.%s", key);
    pmix_value_t copy = {.type = PMIX_BYTE_OBJECT, .data.bo = {weft_copy(value, bytes), bytes + 1}};
    weft_status status = check(pmix.PMIx_Put(PMIX_GLOBAL, name, &copy), "PMIx_Put");
    free(copy.data.bo.bytes);
    return status;
}

static weft_status get_bytes(int rank, const char *key, void **value, size_t *bytes)
{
    pmix_key_t name;
    (void)snprintf(name, sizeof name, "weft.%s", key);
    pmix_value_t *found = NULL;
    if (check(get((pmix_rank_t)rank, name, &found), "PMIx_Get") != WEFT_OK)
        return WEFT_FAILED;
    bool is_whole = found->type == PMIX_BYTE_OBJECT && found->data.bo.size > 0;
    if (is_whole) {
        *value = found->data.bo.bytes;
        *bytes = found->data.bo.size - 1;
    }
    free(found);
    return is_whole ? WEFT_OK
                    : weft_fail(WEFT_FAILED, "the launcher damaged the %s of rank %d.", key, rank);
}

static weft_status publish(const char *key, const void *value, size_t bytes)
{
    char *longer = weft_format("%s%s ", keys, key);
    free(keys);
    keys = longer;
    return put_bytes(key, value, bytes);
}

static weft_status fence(void)
{
    static const pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                        .value = {.type = PMIX_BOOL, .data.flag = true}};
    char name[32];
    (void)snprintf(name, sizeof name, "keys_%u", ++fence_count);
    if (put_bytes(name, keys, strlen(keys)) != WEFT_OK ||
        check(pmix.PMIx_Commit(), "PMIx_Commit") != WEFT_OK)
        return WEFT_FAILED;
    return check(pmix.PMIx_Fence(NULL, 0, &collect, 1), "PMIx_Fence");
}

static weft_status fetch(int rank, const char *key, void **value, size_t *bytes)
{
    char name[64];
    void *listed = NULL;
    (void)snprintf(name, sizeof name, "keys_%u", fence_count);
    if (get_bytes(rank, name, &listed, bytes) != WEFT_OK)
        return WEFT_FAILED;
    (void)snprintf(name, sizeof name, " %s ", key);
    bool is_listed = memmem(listed, *bytes, name, strlen(name)) != NULL;
    free(listed);
    return is_listed ? get_bytes(rank, key, value, bytes)
                     : weft_fail(WEFT_ABSENT, "rank %d published no %s", rank, key);
}

static void abort_job(int status)
{
    pmix.PMIx_Abort(status, "a rank has ended the job", NULL, 0);
}

static void leave(void)
{
    pmix.PMIx_Finalize(NULL, 0);
    free(keys);
}

const struct weft_bootstrap weft_bootstrap_pmix = {join, publish, fence, fetch, abort_job, leave};
