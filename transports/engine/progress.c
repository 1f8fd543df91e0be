/* One round of progress: paths, tasks and, now and then, watched descriptors. */
#include "transports/engine/progress.h"

#include "runtime/memory.h"
#include "runtime/message.h"
#include "transports/engine/engine.h"
#include "transports/engine/path.h"
#include "transports/engine/paths.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* Asking the kernel costs as much as a dozen rounds. */
enum { ROUNDS_PER_WATCH = 2048 };

static struct weft_list tasks = {&tasks, &tasks};
static bool tasks_have_work;
static unsigned rounds_to_watch = ROUNDS_PER_WATCH, watches_ended;
static int epoll_fd = -1;

void weft_task_poll(struct weft_task *task)
{
    if (task->scheduled)
        return;
    task->scheduled = true;
    weft_list_append(&tasks, &task->queue);
}

void weft_task_schedule(struct weft_task *task)
{
    tasks_have_work = true;
    weft_task_poll(task);
}

void weft_task_cancel(struct weft_task *task)
{
    if (task->scheduled)
        weft_list_remove(&task->queue);
    task->scheduled = false;
}

static bool run_tasks(void)
{
    /* Those scheduled from here on wait for the next round. */
    struct weft_list due = tasks;
    due.next->previous = due.previous->next = &due;
    weft_list_init(&tasks);
    bool worked = tasks_have_work;
    tasks_have_work = false;
    while (!weft_list_is_empty(&due)) {
        struct weft_task *task = weft_container_of(due.next, struct weft_task, queue);
        weft_task_cancel(task);
        task->run(task);
    }
    return worked || tasks_have_work;
}

__attribute__((noinline)) static bool full_round(void)
{
    /* Watches come first, so that no system call lies between a message and its receiver. */
    bool worked = false;
    if (rounds_to_watch == 0) {
        rounds_to_watch = ROUNDS_PER_WATCH;
        worked = weft_watches_poll();
    }
    worked |= weft_paths_progress();
    return (!weft_list_is_empty(&tasks) && run_tasks()) || worked;
}

bool weft_progress(void)
{
    if (weft_unlikely(--rounds_to_watch == 0 || !weft_list_is_empty(&tasks)))
        return full_round();
    if (!weft_paths_progress())
        return false;
    if (weft_unlikely(tasks_have_work) && !weft_list_is_empty(&tasks))
        run_tasks();
    return true;
}

void weft_watch(struct weft_watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    watches_ended += events == 0;
    if (events == 0)
        epoll_ctl(epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    else if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, watch->fd, &event) != 0 &&
             (errno != EEXIST || epoll_ctl(epoll_fd, EPOLL_CTL_MOD, watch->fd, &event) != 0))
        weft_die(1, "cannot watch a descriptor: %s.\nCheck 'sysctl fs.epoll.max_user_watches'.",
                 strerror(errno));
}

bool weft_watches_poll(void)
{
    struct epoll_event events[16];
    int count = epoll_wait(epoll_fd, events, weft_countof(events), 0);
    /* A handler may end any watch, which makes the remaining events stale; they come again. */
    unsigned ended = watches_ended;
    for (int i = 0; i < count && ended == watches_ended; i++) {
        struct weft_watch *watch = events[i].data.ptr;
        watch->ready(watch);
    }
    return count > 0;
}

void weft_watches_sleep(long microseconds)
{
    struct pollfd any = {.fd = epoll_fd, .events = POLLIN};
    struct timespec limit = {microseconds / 1000000, microseconds % 1000000 * 1000};
    ppoll(&any, 1, &limit, NULL);
}

weft_status weft_progress_open(void)
{
    epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_fd < 0)
        return weft_fail(WEFT_FAILED, "cannot create an epoll descriptor: %s.\nRaise 'ulimit -n'.",
                         strerror(errno));
    return WEFT_OK;
}

void weft_progress_close(void)
{
    close(epoll_fd);
    epoll_fd = -1;
}
