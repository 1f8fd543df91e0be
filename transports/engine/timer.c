/* The paths' timers share one descriptor, so that progress never reads the clock. */
#include "runtime/clock.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "transports/engine/paths.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

static struct weft_list running = {&running, &running}; /* earliest first */
static struct weft_watch alarm_clock = {.fd = -1};

static struct weft_timer *timer_at(struct weft_list *place)
{
    return weft_container_of(place, struct weft_timer, place);
}

static void set_alarm(void)
{
    uint64_t due = weft_list_is_empty(&running) ? 0 : timer_at(running.next)->due_ns;
    struct itimerspec when = {.it_value = {(time_t)(due / 1000000000U), (long)(due % 1000000000U)}};
    timerfd_settime(alarm_clock.fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static void fire_due_timers(struct weft_watch *watch)
{
    (void)watch;
    uint64_t now = weft_now_ns();
    while (!weft_list_is_empty(&running) && timer_at(running.next)->due_ns <= now) {
        struct weft_timer *timer = timer_at(running.next);
        weft_timer_stop(timer);
        timer->fire(timer);
    }
    set_alarm();
}

void weft_timer_start(struct weft_timer *timer, unsigned milliseconds)
{
    if (alarm_clock.fd < 0) {
        alarm_clock.fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
        if (alarm_clock.fd < 0)
            weft_die(1, "cannot make a timer: %s.\nRaise 'ulimit -n'.", strerror(errno));
        alarm_clock.ready = fire_due_timers;
        weft_watch(&alarm_clock, EPOLLIN);
    }
    weft_timer_stop(timer);
    timer->due_ns = weft_now_ns() + (uint64_t)milliseconds * 1000000U;
    struct weft_list *later = &running;
    while (later->previous != &running && timer_at(later->previous)->due_ns > timer->due_ns)
        later = later->previous;
    weft_list_append(later, &timer->place);
    if (running.next == &timer->place)
        set_alarm();
}

void weft_timer_stop(struct weft_timer *timer)
{
    if (timer->due_ns != 0)
        weft_list_remove(&timer->place);
    timer->due_ns = 0;
}

void weft_timers_close(void)
{
    if (alarm_clock.fd < 0)
        return;
    weft_watch(&alarm_clock, 0);
    close(alarm_clock.fd);
    alarm_clock.fd = -1;
}
