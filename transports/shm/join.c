#include "transports/shm/join.h"

#include "runtime/job.h"
#include "runtime/memory.h"
#include "transports/shm/process_copy.h"
#include "transports/shm/segment.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

struct card {
    struct weft_copy_card copy;
    struct weft_bell_address bell;
};

/* The same letter goes both ways. One without the job's key is a stranger's, and is dropped. */
struct letter {
    struct weft_job_key key;
    struct card card;
    bool copies_with_first;
    cpu_set_t cpus[8];
};

union descriptor_room {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static struct letter own;

weft_status weft_join_announce(void)
{
    own.key = weft_job.key;
    own.card.copy = weft_process_copy_allow();
    sched_getaffinity(0, sizeof own.cpus, own.cpus);
    weft_status status = weft_bell_open(&own.card.bell);
    if (status == WEFT_OK && weft_job.local_rank == 0)
        status = weft_job_publish("shm", &own.card, sizeof own.card);
    return status;
}

/* Encloses the descriptor unless it is -1. */
static weft_status post(const struct card *to, int fd)
{
    union descriptor_room room = {.bytes = {0}};
    struct msghdr message = {.msg_name = (void *)&to->bell.name,
                             .msg_namelen = to->bell.length,
                             .msg_iov = &(struct iovec){&own, sizeof own},
                             .msg_iovlen = 1};
    if (fd >= 0) {
        room.header.cmsg_level = SOL_SOCKET;
        room.header.cmsg_type = SCM_RIGHTS;
        room.header.cmsg_len = CMSG_LEN(sizeof fd);
        memcpy(CMSG_DATA(&room.header), &fd, sizeof fd);
        message.msg_control = &room;
        message.msg_controllen = sizeof room;
    }
    if (TEMP_FAILURE_RETRY(sendmsg(weft_bell_fd, &message, MSG_NOSIGNAL)) >= 0)
        return WEFT_OK;
    return weft_fail(WEFT_FAILED,
                     "cannot reach rank %d on this host to share memory: %s.\nRun a host's ranks "
                     "in one network namespace, or leave shm out of WEFT_TRANSPORTS.",
                     to->copy.rank, strerror(errno));
}

/* Takes an enclosed descriptor only if `fd` is not NULL. */
static weft_status collect(struct letter *letter, int *fd)
{
    for (;;) {
        union descriptor_room room = {.bytes = {0}};
        struct msghdr message = {.msg_iov = &(struct iovec){letter, sizeof *letter},
                                 .msg_iovlen = 1,
                                 .msg_control = &room,
                                 .msg_controllen = fd ? CMSG_LEN(sizeof *fd) : 0};
        ssize_t bytes = TEMP_FAILURE_RETRY(recvmsg(weft_bell_fd, &message, MSG_CMSG_CLOEXEC));
        if (bytes < 0)
            return weft_fail(WEFT_FAILED, "cannot read a local socket: %s.", strerror(errno));
        int enclosed = -1;
        if (room.header.cmsg_type == SCM_RIGHTS)
            memcpy(&enclosed, CMSG_DATA(&room.header), sizeof enclosed);
        if (bytes != sizeof *letter || !weft_job_key_matches(&letter->key)) {
            if (enclosed >= 0)
                close(enclosed);
            continue;
        }
        if (fd && (*fd = enclosed) < 0)
            return weft_fail(WEFT_FAILED, "no descriptor is left for shared memory.\n"
                                          "Raise 'ulimit -n' on this host.");
        return WEFT_OK;
    }
}

static void enter(const struct card *card)
{
    struct weft_shm_member *member =
        &weft_shm_directory->members[weft_shm_local_rank(card->copy.rank)];
    member->pid = card->copy.pid;
    member->bell = card->bell;
}

/* Trying both directions between the first rank and each other one finds every rank that may not
 * copy, and every rank that may not be copied from. */
static weft_status receive_all(void)
{
    struct letter all = own;
    bool copies = true;
    enter(&own.card);
    for (int others = weft_job.local_size - 1; others > 0; others--) {
        struct letter letter;
        weft_status status = collect(&letter, NULL);
        if (status != WEFT_OK)
            return status;
        enter(&letter.card);
        copies = copies && letter.copies_with_first && weft_process_copy_works(letter.card.copy);
        CPU_OR_S(sizeof all.cpus, all.cpus, all.cpus, letter.cpus);
    }
    weft_shm_directory->copies_across = copies;
    weft_shm_directory->crowded = weft_job.local_size > CPU_COUNT_S(sizeof all.cpus, all.cpus);
    return WEFT_OK;
}

static weft_status host(size_t pair_bytes)
{
    int fd = -1;
    weft_status status = weft_segment_create(pair_bytes, &fd);
    if (status == WEFT_OK)
        status = receive_all();
    for (int guest = 1; status == WEFT_OK && guest < weft_job.local_size; guest++)
        status = post(&(struct card){{.rank = weft_job.local_ranks[guest]},
                                     weft_shm_directory->members[guest].bell},
                      fd);
    return status;
}

static weft_status visit(size_t pair_bytes)
{
    void *published;
    size_t bytes;
    weft_status status = weft_job_fetch(weft_job.local_ranks[0], "shm", &published, &bytes);
    if (status == WEFT_ABSENT)
        return weft_fail(WEFT_FAILED,
                         "rank %d on this host offers no shared memory.\n"
                         "Give all ranks the same WEFT_TRANSPORTS.",
                         weft_job.local_ranks[0]);
    if (status != WEFT_OK)
        return status;
    struct card first = {0};
    memcpy(&first, published, weft_min(bytes, sizeof first));
    free(published);

    struct letter answer;
    int fd = -1;
    own.copies_with_first = weft_process_copy_works(first.copy);
    status = post(&first, -1);
    if (status == WEFT_OK)
        status = collect(&answer, &fd);
    return status == WEFT_OK ? weft_segment_open(pair_bytes, fd) : status;
}

weft_status weft_join_meet(size_t pair_bytes)
{
    return weft_job.local_rank == 0 ? host(pair_bytes) : visit(pair_bytes);
}
