#include "transports/shm/bell.h"

#include "runtime/job.h"
#include "transports/engine/node.h"
#include "transports/engine/path.h"
#include "transports/shm/segment.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

int weft_bell_fd = -1;

weft_status weft_bell_open(struct weft_bell_address *address)
{
    /* Given no name, the kernel picks one. */
    *address = (struct weft_bell_address){sizeof address->name, {.sun_family = AF_UNIX}};
    struct sockaddr *name = (struct sockaddr *)&address->name;
    weft_bell_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (weft_bell_fd >= 0 && bind(weft_bell_fd, name, sizeof(sa_family_t)) == 0 &&
        getsockname(weft_bell_fd, name, &address->length) == 0)
        return WEFT_OK;
    weft_fail(WEFT_FAILED, "cannot open a local socket: %s.\nCheck 'ulimit -n'.", strerror(errno));
    weft_bell_close();
    return WEFT_FAILED;
}

static void silence(struct weft_watch *watch)
{
    char ring;
    recv(watch->fd, &ring, sizeof ring, MSG_DONTWAIT);
}

void weft_bell_listen(void)
{
    static struct weft_watch watch;
    watch = (struct weft_watch){weft_bell_fd, silence};
    weft_watch(&watch, EPOLLIN);
}

void weft_bell_close(void)
{
    if (weft_bell_fd >= 0)
        close(weft_bell_fd);
    weft_bell_fd = -1;
}

void weft_bell_arm(void)
{
    /* Counted first, so that the count is never below the number of marks. */
    atomic_fetch_add(&weft_shm_directory->sleepers, 1);
    if (atomic_exchange(&weft_shm_directory->members[weft_job.local_rank].asleep, 1))
        atomic_fetch_sub(&weft_shm_directory->sleepers, 1);
}

void weft_bell_ring(int local_rank)
{
    struct weft_shm_member *member = &weft_shm_directory->members[local_rank];
    if (!atomic_load(&member->asleep) || !atomic_exchange(&member->asleep, 0))
        return;
    atomic_fetch_sub(&weft_shm_directory->sleepers, 1);
    sendto(weft_bell_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL, (struct sockaddr *)&member->bell.name,
           member->bell.length);
}

void weft_node_wake(int rank)
{
    weft_bell_ring(weft_shm_local_rank(rank));
}
