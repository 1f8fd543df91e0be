#include "transports/shm/process_copy.h"

#include "runtime/job.h"
#include "transports/engine/node.h"
#include "transports/shm/segment.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

/* A pid from another namespace may name some other process, so a probe reads this back. */
static struct token {
    struct weft_job_key key;
    int rank;
} token;

static bool copy(bool writes, pid_t pid, const void *local, uint64_t remote, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        struct iovec here = {(char *)local + done, bytes - done};
        struct iovec there = {(void *)(uintptr_t)(remote + done), bytes - done};
        ssize_t moved =
            (writes ? process_vm_writev : process_vm_readv)(pid, &here, 1, &there, 1, 0);
        if (moved <= 0)
            return false;
        done += (size_t)moved;
    }
    return true;
}

struct weft_copy_card weft_process_copy_allow(void)
{
    token = (struct token){weft_job.key, weft_job.rank};
    prctl(PR_SET_PTRACER, (unsigned long)weft_job.launcher);
    return (struct weft_copy_card){getpid(), weft_job.rank, (uintptr_t)&token};
}

bool weft_process_copy_works(struct weft_copy_card card)
{
    struct token theirs = {0};
    return copy(false, card.pid, &theirs, card.token_address, sizeof theirs) &&
           weft_job_key_matches(&theirs.key) && theirs.rank == card.rank &&
           copy(true, card.pid, &theirs, card.token_address, sizeof theirs);
}

static pid_t pid_of(int rank)
{
    return weft_shm_directory->members[weft_shm_local_rank(rank)].pid;
}

static weft_status copy_with_rank(bool writes, int rank, const void *local, uint64_t remote,
                                  size_t bytes)
{
    if (copy(writes, pid_of(rank), local, remote, bytes))
        return WEFT_OK;
    return weft_fail(WEFT_FAILED, "cannot %s %zu bytes at %#llx in rank %d: %s.",
                     writes ? "write" : "read", bytes, (unsigned long long)remote, rank,
                     strerror(errno));
}

weft_status weft_node_read(int rank, void *local, uint64_t remote, size_t bytes)
{
    return copy_with_rank(false, rank, local, remote, bytes);
}

weft_status weft_node_write(int rank, const void *local, uint64_t remote, size_t bytes)
{
    return copy_with_rank(true, rank, local, remote, bytes);
}

weft_status weft_node_gather(int rank, void *local, const struct iovec *pieces, size_t count)
{
    struct iovec here = {local, 0};
    for (size_t i = 0; i < count; i++)
        here.iov_len += pieces[i].iov_len;
    if (process_vm_readv(pid_of(rank), &here, 1, pieces, count, 0) == (ssize_t)here.iov_len)
        return WEFT_OK;
    return weft_fail(WEFT_FAILED, "cannot read %zu bytes in rank %d.", here.iov_len, rank);
}
