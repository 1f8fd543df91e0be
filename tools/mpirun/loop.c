#include "tools/mpirun/loop.h"

#include "runtime/clock.h"

#include <unistd.h>

enum { NS_PER_MS = 1000000, LONGEST_SLEEP_MS = 60000 };

static struct watch **watches;
static struct pollfd *polled;
static size_t watch_count;
static struct timer *timers;

void loop_watch(struct watch *watch, int fd, short events, void (*ready)(struct watch *watch))
{
    *watch = (struct watch){fd, events, ready};
    watches = (struct watch **)weft_realloc((void *)watches, watch_count + 1, sizeof(void *));
    polled = weft_realloc(polled, watch_count + 1, sizeof *polled);
    watches[watch_count++] = watch;
}

void loop_close(struct watch *watch)
{
    if (watch->fd >= 0)
        close(watch->fd);
    watch->fd = -1;
}

void loop_after(struct timer *timer, long milliseconds, void (*fire)(struct timer *timer))
{
    timer->fire = fire;
    timer->due = weft_now_ns() + (uint64_t)milliseconds * NS_PER_MS;
    if (!timer->is_listed) {
        timer->is_listed = true;
        timer->next = timers;
        timers = timer;
    }
}

static int milliseconds_to_next_timer(void)
{
    uint64_t now = weft_now_ns();
    size_t least = LONGEST_SLEEP_MS;
    for (struct timer *timer = timers; timer; timer = timer->next)
        if (timer->due)
            least = weft_min(least, timer->due > now ? (timer->due - now) / NS_PER_MS + 1 : 0);
    return (int)least;
}

void loop_turn(void)
{
    size_t count = watch_count;
    for (size_t i = 0; i < count; i++)
        polled[i] =
            (struct pollfd){watches[i]->events ? watches[i]->fd : -1, watches[i]->events, 0};
    poll(polled, count, milliseconds_to_next_timer());
    for (size_t i = 0; i < count; i++)
        if (polled[i].revents && watches[i]->fd >= 0)
            watches[i]->ready(watches[i]);

    uint64_t now = weft_now_ns();
    for (struct timer *timer = timers; timer; timer = timer->next) {
        if (timer->due && timer->due <= now) {
            timer->due = 0;
            if (timer->fire)
                timer->fire(timer);
        }
    }
}
