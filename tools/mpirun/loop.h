/* Waits for descriptors and timers. Watches and timers live as long as the process. */
#ifndef WEFT_MPIRUN_LOOP_H
#define WEFT_MPIRUN_LOOP_H

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

/* The owner changes `fd` and `events` at will; with -1 or 0 the watch rests. */
struct watch {
    int fd;
    short events;
    void (*ready)(struct watch *watch);
};

struct timer {
    void (*fire)(struct timer *timer);
    uint64_t due; /* 0 while it rests */
    struct timer *next;
    bool is_listed;
};

void loop_watch(struct watch *watch, int fd, short events, void (*ready)(struct watch *watch));
void loop_close(struct watch *watch);

/* Starts the timer anew. */
void loop_after(struct timer *timer, long milliseconds, void (*fire)(struct timer *timer));

/* Sleeps until something is ready or due, and runs it. */
void loop_turn(void);

#endif
