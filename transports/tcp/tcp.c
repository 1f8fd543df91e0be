/* The TCP path: listens, dials at first use, and turns connections that prove the job key into
 * streams. The dialler sends a hello, the listener answers, and the dialler confirms; each of the
 * later two is tied to the one before, so a recorded handshake is of no use. */
#include "runtime/clock.h"
#include "runtime/job.h"
#include "runtime/memory.h"
#include "transports/tcp/address.h"
#include "transports/tcp/stream.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    RETRY_MS = 250, /* also how long the preferred routes have to themselves */
    MAX_UNKNOWN = 64,
    UNKNOWN_SECONDS = 10,
    UNANSWERED_SECONDS = 15,
    /* A route is given up when the costs of its failures add up to this. */
    HOPELESS = 12,
    COST_OF_ERROR = 4,
    COST_OF_HANGUP = 1,
};

/* Places in a hello's path_data. */
enum { SENDER_RAIL, RECEIVER_RAIL, IS_REFUSAL };

enum stage {
    DIALLING,
    GREETED, /* we dialled, and await the answer */
    UNKNOWN, /* they dialled, and have proved nothing */
    ANSWERED /* they dialled, and we await the confirmation */
};

struct handshake {
    struct weft_watch watch;
    struct weft_list place; /* among its contact's, or the unknown */
    enum stage stage;
    struct contact *contact;
    struct attempt *attempt; /* if we dialled */
    struct weft_tcp_rails rails;
    uint64_t began_ns;
    bool greeted_late;
    struct weft_hello sent, heard;
    size_t heard_bytes;
};

struct attempt {
    struct weft_tcp_route route;
    unsigned cost;
    bool running, resting;
    bool knocking; /* the next call is to the closed port */
    int error;
};

/* Our dealings with one rank. Each interface, at either end, serves at most one link to it. */
struct contact {
    int rank;
    bool wanted, impatient;
    uint64_t linked_local, linked_remote; /* sets of rails */
    struct weft_list handshakes;
    struct weft_timer timer;
    size_t attempt_count;
    struct attempt attempts[];
};

extern const struct weft_path weft_tcp_path;

static struct weft_watch listener;
static int closed_socket;
static struct contact **contacts;
static struct weft_list unknown = {&unknown, &unknown}; /* oldest first */
static unsigned unknown_count, handshake_count;

static void handshake_ready(struct weft_watch *watch);

/* BBR is made for long paths. It spaces packets out with timers, which in a cluster cost several
 * times what the packets do. It cannot be undone once connected; any other choice is the site's. */
static int stream_socket(int family)
{
    int fd = weft_tcp_socket(family, SOCK_STREAM);
    char control[16] = "";
    socklen_t length = sizeof control;
    if (fd >= 0 && getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, control, &length) == 0 &&
        strncmp(control, "bbr", 3) == 0)
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", 4); /* which every user may choose */
    return fd;
}

static struct handshake *handshake_at(struct weft_list *place)
{
    return weft_container_of(place, struct handshake, place);
}

static struct handshake *begin(int fd, enum stage stage, struct weft_list *list)
{
    struct handshake *handshake = weft_alloc(sizeof *handshake);
    *handshake = (struct handshake){
        .watch = {.fd = fd, .ready = handshake_ready}, .stage = stage, .began_ns = weft_now_ns()};
    weft_list_append(list, &handshake->place);
    handshake_count++;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){UNANSWERED_SECONDS / 3}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){UNANSWERED_SECONDS * 1000}, sizeof(int));
    weft_watch(&handshake->watch, stage == DIALLING ? EPOLLOUT : EPOLLIN);
    return handshake;
}

/* Frees it, and returns the socket for the caller to close or keep. */
static int end(struct handshake *handshake)
{
    weft_watch(&handshake->watch, 0);
    if (handshake->attempt != NULL)
        handshake->attempt->running = false;
    unknown_count -= handshake->stage == UNKNOWN;
    handshake_count--;
    weft_list_remove(&handshake->place);
    int fd = handshake->watch.fd;
    free(handshake);
    return fd;
}

static bool clash(struct weft_tcp_rails a, struct weft_tcp_rails b)
{
    return a.local == b.local || a.remote == b.remote;
}

static bool clashes_with_link(const struct contact *contact, struct weft_tcp_rails rails)
{
    return (contact->linked_local >> rails.local | contact->linked_remote >> rails.remote) & 1;
}

static struct handshake *rival(struct contact *contact, struct weft_tcp_rails rails,
                               enum stage stage)
{
    for (struct weft_list *it = contact->handshakes.next; it != &contact->handshakes; it = it->next)
        if (handshake_at(it)->stage == stage && clash(handshake_at(it)->rails, rails))
            return handshake_at(it);
    return NULL;
}

static void hang_up_rival_dials(struct contact *contact, struct weft_tcp_rails rails)
{
    struct handshake *dial;
    while ((dial = rival(contact, rails, DIALLING)) != NULL ||
           (dial = rival(contact, rails, GREETED)) != NULL)
        close(end(dial));
}

/* A listener whose queue is full is as silent as a dead route, and stays so while its rank
 * computes. A refusal from its closed port tells the two apart. */
static void note_failure(struct attempt *attempt, int error, unsigned cost)
{
    if (attempt->knocking)
        attempt->cost += error == ECONNREFUSED ? 0 : HOPELESS;
    else if (error != ETIMEDOUT)
        attempt->cost += cost;
    attempt->knocking = !attempt->knocking && error == ETIMEDOUT;
    attempt->error = error;
    attempt->resting = true;
}

static void break_off(struct handshake *handshake, int error, unsigned cost)
{
    if (handshake->attempt != NULL)
        note_failure(handshake->attempt, error, cost);
    close(end(handshake));
}

/* A rank that computed between dialling and greeting was taken for a stranger. */
static void take_hangup(struct handshake *handshake, int error)
{
    break_off(handshake, error, handshake->greeted_late ? 0 : COST_OF_HANGUP);
}

static bool say_hello(struct handshake *handshake, const struct weft_hello *answers, bool refusal)
{
    handshake->sent = (struct weft_hello){.path_data = {[SENDER_RAIL] = handshake->rails.local,
                                                        [RECEIVER_RAIL] = handshake->rails.remote,
                                                        [IS_REFUSAL] = refusal}};
    weft_hello_seal(&handshake->sent, handshake->contact->rank, answers);
    handshake->heard_bytes = 0;
    return send(handshake->watch.fd, &handshake->sent, sizeof handshake->sent, MSG_NOSIGNAL) ==
           sizeof handshake->sent;
}

static void greet(struct handshake *handshake)
{
    handshake->greeted_late = weft_now_ns() - handshake->began_ns > 1000000000U;
    if (say_hello(handshake, NULL, false)) {
        handshake->stage = GREETED;
        weft_watch(&handshake->watch, EPOLLIN);
    } else if (errno == EPIPE || errno == ECONNRESET) {
        take_hangup(handshake, errno);
    } else if (errno != EAGAIN) {
        break_off(handshake, errno, COST_OF_ERROR);
    }
}

static void dial(struct contact *contact, struct attempt *attempt)
{
    const struct weft_tcp_route *route = &attempt->route;
    union weft_socket_address to =
        weft_socket_address(route->ip, attempt->knocking ? route->closed_port : route->port);
    int fd = stream_socket(to.any.sa_family);
    if (fd < 0 || (connect(fd, &to.any, sizeof to) != 0 && errno != EINPROGRESS)) {
        note_failure(attempt, errno, COST_OF_ERROR);
        if (fd >= 0)
            close(fd);
        return;
    }
    struct handshake *handshake = begin(fd, DIALLING, &contact->handshakes);
    handshake->contact = contact;
    handshake->attempt = attempt;
    handshake->rails = attempt->route.rails;
    attempt->running = true;
    greet(handshake);
}

static void give_up(struct contact *contact)
{
    weft_fail(WEFT_FAILED, "no address answered");
    for (size_t i = 0; i < contact->attempt_count; i++) {
        const struct attempt *attempt = &contact->attempts[i];
        weft_fail(WEFT_FAILED, "%s; %s from %s: %s", weft_reason(), weft_ip_text(attempt->route.ip),
                  weft_tcp_rail(attempt->route.rails.local)->name, strerror(attempt->error));
    }
    contact->wanted = false;
    weft_path_unreachable(&weft_tcp_path, contact->rank);
}

/* Dials whatever is due. Runs after every change to the contact. */
static void advance(struct contact *contact)
{
    if (!contact->wanted)
        return;
    bool waiting = false;
    for (size_t i = 0; i < contact->attempt_count; i++) {
        struct attempt *attempt = &contact->attempts[i];
        if (attempt->running || attempt->cost >= HOPELESS ||
            clashes_with_link(contact, attempt->route.rails))
            continue;
        if (!attempt->resting && (attempt->route.preferred || contact->impatient) &&
            rival(contact, attempt->route.rails, ANSWERED) == NULL)
            dial(contact, attempt);
        waiting |= !attempt->running;
    }
    if (waiting && contact->timer.due_ns == 0)
        weft_timer_start(&contact->timer, RETRY_MS);
    if (!waiting && weft_list_is_empty(&contact->handshakes) && contact->linked_local == 0)
        give_up(contact);
}

static void retry(struct weft_timer *timer)
{
    struct contact *contact = weft_container_of(timer, struct contact, timer);
    contact->impatient = true;
    for (size_t i = 0; i < contact->attempt_count; i++)
        contact->attempts[i].resting = false;
    advance(contact);
}

static struct contact *contact_with(int rank)
{
    if (contacts[rank] != NULL)
        return contacts[rank];
    struct weft_tcp_route routes[WEFT_TCP_MAX_ADDRESSES];
    size_t count = weft_tcp_routes(rank, routes);
    struct contact *contact =
        weft_alloc_zeroed(1, sizeof *contact + count * sizeof(struct attempt));
    contact->rank = rank;
    contact->impatient = true;
    contact->timer.fire = retry;
    contact->attempt_count = count;
    weft_list_init(&contact->handshakes);
    for (size_t i = 0; i < count; i++) {
        contact->attempts[i].route = routes[i];
        contact->impatient &= !routes[i].preferred;
    }
    return contacts[rank] = contact;
}

static void become_link(struct handshake *handshake)
{
    struct contact *contact = handshake->contact;
    struct weft_tcp_rails rails = handshake->rails;
    struct weft_link link = {.path = &weft_tcp_path,
                             .rail = weft_tcp_rail(rails.local),
                             .sole = contact->linked_local == 0};
    for (size_t i = 0; i < contact->attempt_count; i++) {
        const struct weft_tcp_route *route = &contact->attempts[i].route;
        link.sole &= clash(route->rails, rails);
        if (route->rails.remote == rails.remote)
            link.megabits = route->megabits;
    }
    contact->linked_local |= UINT64_C(1) << rails.local;
    contact->linked_remote |= UINT64_C(1) << rails.remote;
    int fd = end(handshake);
    hang_up_rival_dials(contact, rails);
    weft_tcp_stream_start(fd, contact->rank, &link);
}

static void answer(struct handshake *handshake, int rank)
{
    struct weft_hello hello = handshake->heard;
    struct weft_tcp_rails rails = {hello.path_data[RECEIVER_RAIL], hello.path_data[SENDER_RAIL]};
    if (weft_tcp_rail(rails.local) == NULL || rails.remote > WEFT_TCP_MAX_ADDRESSES) {
        close(end(handshake));
        return;
    }
    struct contact *contact = handshake->contact = contact_with(rank);
    handshake->rails = rails;
    /* Where both have dialled, the lower rank's connection stays. */
    bool refuse = clashes_with_link(contact, rails) || rival(contact, rails, ANSWERED) != NULL ||
                  (weft_job.rank < rank && rival(contact, rails, GREETED) != NULL);
    if (!say_hello(handshake, &hello, refuse) || refuse) {
        close(end(handshake));
        return;
    }
    hang_up_rival_dials(contact, rails);
    unknown_count--;
    handshake->stage = ANSWERED;
    weft_list_remove(&handshake->place);
    weft_list_append(&contact->handshakes, &handshake->place);
}

static void listen_to(struct handshake *handshake)
{
    ssize_t got = recv(handshake->watch.fd, (char *)&handshake->heard + handshake->heard_bytes,
                       sizeof handshake->heard - handshake->heard_bytes, 0);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got <= 0) {
        take_hangup(handshake, got == 0 ? ECONNRESET : errno);
        return;
    }
    handshake->heard_bytes += (size_t)got;
    if (handshake->heard_bytes < sizeof handshake->heard)
        return;

    struct weft_hello heard = handshake->heard;
    int rank = weft_hello_sender(&heard, handshake->stage == UNKNOWN ? NULL : &handshake->sent);
    if (rank < 0)
        break_off(handshake, EPROTO, HOPELESS);
    else if (handshake->stage == UNKNOWN)
        answer(handshake, rank);
    else if (heard.path_data[IS_REFUSAL] != 0)
        break_off(handshake, EALREADY, 0);
    else if (handshake->stage == ANSWERED || say_hello(handshake, &heard, false))
        become_link(handshake);
    else
        break_off(handshake, errno, COST_OF_HANGUP);
}

static void handshake_ready(struct weft_watch *watch)
{
    struct handshake *handshake = weft_container_of(watch, struct handshake, watch);
    struct contact *contact = handshake->contact;
    if (handshake->stage == DIALLING)
        greet(handshake);
    else
        listen_to(handshake);
    if (contact != NULL)
        advance(contact);
}

/* What it has sent is read first: the delay may have been ours. */
static void settle_oldest_unknown(void)
{
    struct handshake *oldest = handshake_at(unknown.next);
    unsigned before = unknown_count;
    listen_to(oldest);
    if (unknown_count == before)
        close(end(oldest));
}

static void drop_silent(struct weft_timer *timer)
{
    while (unknown_count != 0 && weft_now_ns() - handshake_at(unknown.next)->began_ns >
                                     UNKNOWN_SECONDS * UINT64_C(1000000000))
        settle_oldest_unknown();
    if (unknown_count != 0)
        weft_timer_start(timer, 1000);
}

static struct weft_timer silence_timer = {.fire = drop_silent};

static void accept_callers(struct weft_watch *watch)
{
    for (int turn = 0; turn < MAX_UNKNOWN; turn++) {
        int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            unknown_count++;
            listen_to(begin(fd, UNKNOWN, &unknown));
            if (unknown_count > MAX_UNKNOWN)
                settle_oldest_unknown();
        } else if (errno != EMFILE) {
            break;
        } else if (unknown_count != 0) {
            settle_oldest_unknown();
        } else if (turn == 0) { /* later on there may be no caller: accept checks the limit first */
            weft_tcp_need_descriptors();
        }
    }
    if (unknown_count != 0 && silence_timer.due_ns == 0)
        weft_timer_start(&silence_timer, 1000);
}

/* Takes a free port, on loopback alone if the job has one node. Returns the socket, or -1. */
static int take_port(in_port_t *port)
{
    union weft_socket_address address = {.v6 = {.sin6_family = AF_INET6}};
    int fd = weft_job.node_count > 1 ? stream_socket(AF_INET6) : -1;
    if (fd >= 0) {
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    } else {
        address.v4.sin_family = AF_INET;
        address.v4.sin_addr.s_addr = htonl(weft_job.node_count > 1 ? INADDR_ANY : INADDR_LOOPBACK);
        fd = stream_socket(AF_INET);
    }
    socklen_t length = sizeof address;
    if (fd >= 0 &&
        (bind(fd, &address.any, length) != 0 || getsockname(fd, &address.any, &length) != 0)) {
        close(fd);
        return -1;
    }
    *port = address.v4.sin_port;
    return fd;
}

static weft_status tcp_open(void)
{
    in_port_t port = 0, closed_port = 0;
    listener = (struct weft_watch){.fd = take_port(&port), .ready = accept_callers};
    closed_socket = take_port(&closed_port);
    weft_status status =
        listener.fd >= 0 && closed_socket >= 0 && listen(listener.fd, 65535) == 0
            ? weft_tcp_publish(port, closed_port)
            : weft_fail(WEFT_FAILED, "cannot listen on a TCP port: %s", strerror(errno));
    if (status != WEFT_OK) {
        close(listener.fd);
        close(closed_socket);
        return status;
    }
    contacts = weft_alloc_zeroed((size_t)weft_job.size, sizeof(struct contact *));
    weft_watch(&listener, EPOLLIN);
    return WEFT_OK;
}

static weft_status tcp_connect(int rank)
{
    struct contact *contact = contact_with(rank);
    if (contact->attempt_count == 0 && weft_list_is_empty(&contact->handshakes))
        return WEFT_ABSENT;
    contact->wanted = true;
    advance(contact);
    return WEFT_OK;
}

static bool tcp_progress(void)
{
    bool shaking_hands = handshake_count != unknown_count && weft_watches_poll();
    return weft_tcp_streams_progress() || shaking_hands;
}

static void hang_up_all(struct weft_list *handshakes)
{
    while (!weft_list_is_empty(handshakes))
        close(end(handshake_at(handshakes->next)));
}

static void tcp_close(void)
{
    weft_watch(&listener, 0);
    close(listener.fd);
    close(closed_socket);
    weft_timer_stop(&silence_timer);
    weft_tcp_streams_close();
    hang_up_all(&unknown);
    for (int rank = 0; rank < weft_job.size; rank++) {
        if (contacts[rank] == NULL)
            continue;
        hang_up_all(&contacts[rank]->handshakes);
        weft_timer_stop(&contacts[rank]->timer);
        free(contacts[rank]);
    }
    free((void *)contacts);
}

const struct weft_path weft_tcp_path = {.name = "tcp",
                                        .survey = weft_tcp_survey,
                                        .open = tcp_open,
                                        .connect = tcp_connect,
                                        .progress = tcp_progress,
                                        .arm = weft_tcp_streams_arm,
                                        .idle = weft_tcp_streams_idle,
                                        .close = tcp_close};
