/* See bootstrap.h. */
#include "runtime/bootstrap.h"
#include "runtime/clock.h"
#include "runtime/job.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "runtime/settings.h"
#include "runtime/text.h"
#include "runtime/thread.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_ADDRESSES = 32, TYING_MS = 5000, SECRET_BYTES = 16 };

/* An address may lead to a stranger, so the ends show secrets that are good for nothing else. */
struct offer {
    char call[SECRET_BYTES], response[SECRET_BYTES];
    char port[8];
    char addresses[MOST_ADDRESSES * (INET6_ADDRSTRLEN + 1)]; /* published up to its NUL */
};

static struct offer own;
static int listener = -1, from_previous = -1, to_next = -1;
static const char *next_host;
static pthread_t watcher; /* of the time until all ranks have come, and then of the next rank */
static bool is_watching;
static atomic_bool is_untying;

static int next_rank(void)
{
    return (weft_job.rank + 1) % weft_job.size;
}

static void close_once(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static bool listen_on(int family)
{
    struct sockaddr_in6 any = {.sin6_family = (sa_family_t)family}; /* for IPv4 too */
    socklen_t bytes = sizeof any;
    close_once(&listener);
    listener = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    /* So that a connection is accepted together with its secret, and a silent one not at all. */
    setsockopt(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){2 * TYING_MS / 1000}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&any, bytes) != 0 || listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&any, &bytes) != 0)
        return false;
    (void)snprintf(own.port, sizeof own.port, "%u", ntohs(any.sin6_port));
    return true;
}

/* A rank that dies before MPI_Init has no lifeline yet, and cannot be told from a slow one. */
static void *watch_time(void *unused)
{
    if (weft_long_patience() == 0)
        return unused;
    sleep((unsigned)weft_long_patience());
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    weft_warn_once("some rank has not come to MPI_Init in %ld seconds, and may have died.\n"
                   "If it is only slow, raise WEFT_HOST_TIMEOUT.",
                   weft_long_patience());
    _exit(1); /* as each of the others will: PMIx_Abort would wait for the open fence */
}

weft_status weft_lifeline_offer(void)
{
    struct ifaddrs *all = NULL;
    if ((!listen_on(AF_INET6) && !listen_on(AF_INET)) || getifaddrs(&all) != 0 ||
        getentropy(&own, offsetof(struct offer, port)) != 0)
        return weft_fail(WEFT_FAILED, "cannot listen for the previous rank: %m.");
    size_t used = 0, count = 0;
    for (const struct ifaddrs *each = all; each && count < MOST_ADDRESSES; each = each->ifa_next) {
        char text[INET6_ADDRSTRLEN];
        if (each->ifa_addr && (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP &&
            getnameinfo(each->ifa_addr, sizeof(struct sockaddr_in6), text, sizeof text, NULL, 0,
                        NI_NUMERICHOST) == 0 &&
            !strchr(text, '%')) {
            used += (size_t)snprintf(own.addresses + used, sizeof text + 1, "%s ", text);
            count++;
        }
    }
    freeifaddrs(all);
    is_watching = weft_start_thread(&watcher, watch_time, NULL);
    return weft_job_publish("lifeline", &own, offsetof(struct offer, addresses) + used);
}

static int start_connecting(const char *address, const char *port)
{
    struct addrinfo *found = NULL;
    if (getaddrinfo(address, port, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found) != 0)
        return -1;
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(fd, found->ai_addr, found->ai_addrlen) != 0 && errno != EINPROGRESS)
        close_once(&fd);
    freeaddrinfo(found);
    return fd;
}

static bool shows(int fd, const char *secret)
{
    char shown[SECRET_BYTES];
    return recv(fd, shown, sizeof shown, MSG_DONTWAIT) == sizeof shown &&
           memcmp(shown, secret, sizeof shown) == 0;
}

static void accept_previous(void)
{
    from_previous = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (shows(from_previous, own.call) &&
        send(from_previous, own.response, SECRET_BYTES, MSG_NOSIGNAL) == SECRET_BYTES)
        close_once(&listener);
    else
        close_once(&from_previous);
}

static void advance(struct pollfd *attempt, const struct offer *next)
{
    if (attempt->events == POLLOUT &&
        send(attempt->fd, next->call, SECRET_BYTES, MSG_NOSIGNAL) == SECRET_BYTES) {
        attempt->events = POLLIN;
    } else if (attempt->events == POLLIN && shows(attempt->fd, next->response)) {
        to_next = attempt->fd;
        attempt->fd = -1;
    } else {
        close_once(&attempt->fd);
    }
}

/* Tries all of the next rank's addresses at once, and meanwhile answers the previous rank. */
static void shake_hands(const struct offer *next, const char *address_list)
{
    struct pollfd fds[1 + MOST_ADDRESSES];
    size_t count = 1;
    char **addresses = weft_split(address_list, " ");
    for (char **address = addresses; *address && count < weft_countof(fds); address++)
        fds[count++] = (struct pollfd){start_connecting(*address, next->port), POLLOUT, 0};
    free((void *)addresses);

    uint64_t deadline = weft_now_ns() + TYING_MS * 1000000ULL;
    while ((from_previous < 0 || to_next < 0) && weft_now_ns() < deadline) {
        fds[0] = (struct pollfd){listener, POLLIN, 0};
        if (poll(fds, count, 100) <= 0)
            continue;
        if (fds[0].revents)
            accept_previous();
        for (size_t i = 1; i < count; i++)
            if (fds[i].revents)
                advance(&fds[i], next);
    }
    for (size_t i = 1; i < count; i++)
        close_once(&fds[i].fd);
    close_once(&listener);
}

static void *watch_next(void *unused)
{
    char goodbye = 0;
    while (poll(&(struct pollfd){to_next, POLLIN, 0}, 1, -1) < 0)
        continue;
    ssize_t got = read(to_next, &goodbye, 1);
    if (got > 0 || (got < 0 && errno != ECONNRESET) || atomic_load(&is_untying))
        return unused;
    usleep(500000); /* the job may be ending already, for a reason that has been given */
    weft_warn_once("rank %d on %s has ended without calling MPI_Finalize.", next_rank(), next_host);
    weft_bootstrap_abort(1);
    _exit(1);
}

/* A forked child must not keep its parent's line open. */
static void drop_in_child(void)
{
    close_once(&from_previous);
    close_once(&to_next);
    is_watching = false;
}

weft_status weft_lifeline_tie(void)
{
    if (is_watching) {
        pthread_cancel(watcher);
        pthread_join(watcher, NULL);
    }
    void *next = NULL;
    size_t bytes = 0;
    if (weft_job_fetch(next_rank(), "lifeline", &next, &bytes) != WEFT_OK)
        return WEFT_FAILED;
    next_host = weft_job_host_of(next_rank());
    bool is_near = weft_job.node_of[next_rank()] == weft_job.node_of[weft_job.rank];
    if (bytes >= offsetof(struct offer, addresses))
        shake_hands(next, is_near ? "127.0.0.1" : (char *)next + offsetof(struct offer, addresses));
    free(next);
    pthread_atfork(NULL, NULL, drop_in_child);

    is_watching = to_next >= 0 && weft_start_thread(&watcher, watch_next, NULL);
    if (!is_watching)
        weft_warn_once(
            "cannot watch rank %d on %s over TCP.\nAdd -K to srun, so that the job ends if "
            "that rank dies.",
            next_rank(), next_host);
    return WEFT_OK;
}

void weft_lifeline_untie(void)
{
    if (from_previous >= 0)
        send(from_previous, "", 1, MSG_NOSIGNAL);
    if (is_watching) {
        atomic_store(&is_untying, true);
        shutdown(to_next, SHUT_RD);
        pthread_join(watcher, NULL);
    }
    drop_in_child();
}
