#ifndef WEFT_RUNTIME_THREAD_H
#define WEFT_RUNTIME_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* Starts a helper thread that takes none of the program's signals. */
static inline bool weft_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

#endif
