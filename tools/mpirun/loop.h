/* Waits for descriptors, timers, signals and children. Watches and timers live as long as the
 * process. */
#ifndef WEFT_MPIRUN_LOOP_H
#define WEFT_MPIRUN_LOOP_H

#include "tools/mpirun/buffer.h"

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

/* Starts the timer anew. With no `fire`, it only wakes the loop. */
void loop_after(struct timer *timer, long milliseconds, void (*fire)(struct timer *timer));

/* Sleeps until something is ready or due, and runs it. */
void loop_turn(void);

/* process.c */

/* From now on the loop calls these, for signals and for children that have ended. */
weft_status process_start(void (*signalled)(int number), void (*reaped)(pid_t pid, int status));

/* fork(2). The child has the signals and limits that mpirun was given, and dies with mpirun. */
pid_t process_fork(void);

/* Runs a command to its end, or for at most that long, and appends what it prints on stdout. */
void process_capture(const char *const *command, unsigned seconds, struct buffer *output);

/* For errno after fork, pipe or socketpair: the cause, and the limit to raise. */
const char *process_explain_shortage(void);

#endif
