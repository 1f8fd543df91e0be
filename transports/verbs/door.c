/* The thread alone uses its datagram queue pair, and talks to the rank over a socket pair. It also
 * takes the waits for address resolution, which on RoCE last a second when nobody answers. */
#include "transports/verbs/door.h"

#include "runtime/thread.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { QUEUE_KEY = 0x57656674, SLOT_BYTES = 128, ROUTE_HEADER_BYTES = 40, SEND_POLLS = 1000 };

/* The path's part of a hello. It holds the sender's address, so an echo needs no lookup. */
struct wire_knock {
    struct in6_addr address;
    uint32_t service, kind_and_queue_pair;
    uint16_t lid;
    uint8_t ports, needs_route_header;
};
_Static_assert(sizeof(struct wire_knock) == sizeof(struct weft_hello){0}.path_data, "it fills it");

struct knock {
    int rank; /* the other */
    enum weft_knock kind;
    unsigned here, there;
    uint32_t queue_pair;
};

struct letter {
    struct knock knock;
    struct weft_port_address to;
};

struct door {
    const struct weft_port *port;
    struct weft_watch rank_end;
    int thread_end;
    pthread_t thread;
    bool running;
    struct ibv_comp_channel *channel;
    struct ibv_cq *sent, *received;
    struct ibv_qp *queue_pair;
    struct ibv_ah *route;     /* of the datagram that is on its way */
    struct weft_region slots; /* the first is for sending */
};

/* The thread */

static bool finish_sending(struct door *door)
{
    struct ibv_wc completion;
    for (int polls = 0; door->route && polls < SEND_POLLS; polls++)
        if (ibv_poll_cq(door->sent, 1, &completion)) {
            weft_verbs.ibv_destroy_ah(door->route);
            door->route = NULL;
        } else {
            usleep(10);
        }
    return !door->route;
}

static void send_letter(struct door *door, const struct letter *letter)
{
    const struct weft_port_address *own = &door->port->address;
    const struct knock *knock = &letter->knock;
    struct ibv_ah_attr route = weft_port_route(door->port, &letter->to);
    if (!finish_sending(door) ||
        !(door->route = weft_verbs.ibv_create_ah(door->queue_pair->pd, &route)))
        return;
    struct wire_knock wire = {.address = own->address,
                              .service = own->service,
                              .kind_and_queue_pair =
                                  htole32((uint32_t)knock->kind << 24 | knock->queue_pair),
                              .lid = own->lid,
                              .ports = (uint8_t)(knock->here << 4 | knock->there),
                              .needs_route_header = own->needs_route_header};
    struct weft_hello *hello = (struct weft_hello *)(void *)door->slots.start;
    memcpy(hello->path_data, &wire, sizeof wire);
    weft_hello_seal(hello, knock->rank, NULL);

    struct ibv_sge piece = {(uintptr_t)hello, sizeof *hello, door->slots.registration->lkey};
    struct ibv_send_wr *refused;
    struct ibv_send_wr request = {.sg_list = &piece,
                                  .num_sge = 1,
                                  .opcode = IBV_WR_SEND,
                                  .send_flags = IBV_SEND_SIGNALED,
                                  .wr.ud = {door->route, le32toh(letter->to.service), QUEUE_KEY}};
    if (ibv_post_send(door->queue_pair, &request, &refused)) {
        weft_verbs.ibv_destroy_ah(door->route);
        door->route = NULL;
    }
}

static int post_receive(struct door *door, size_t slot)
{
    struct ibv_sge piece = {(uintptr_t)door->slots.start + slot * SLOT_BYTES, SLOT_BYTES,
                            door->slots.registration->lkey};
    struct ibv_recv_wr *refused, request = {.wr_id = slot, .sg_list = &piece, .num_sge = 1};
    return ibv_post_recv(door->queue_pair, &request, &refused);
}

static void hello_arrived(struct door *door, const struct weft_hello *hello)
{
    struct wire_knock wire;
    memcpy(&wire, hello->path_data, sizeof wire);
    uint32_t kind_and_queue_pair = le32toh(wire.kind_and_queue_pair);
    struct letter echo = {.knock = {.rank = weft_hello_sender(hello, NULL),
                                    .kind = kind_and_queue_pair >> 24,
                                    .here = wire.ports & 15U,
                                    .there = wire.ports >> 4,
                                    .queue_pair = kind_and_queue_pair & 0xffffff},
                          .to = {.address = wire.address,
                                 .service = wire.service,
                                 .lid = wire.lid,
                                 .needs_route_header = wire.needs_route_header}};
    /* On another fabric, the address of one of this rank's ports may be that of another. */
    if (echo.knock.rank < 0 || echo.knock.here != door->port->index)
        return;
    if (echo.knock.kind != WEFT_PROBE)
        send(door->thread_end, &echo.knock, sizeof echo.knock, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (echo.knock.kind != WEFT_PROBE && echo.knock.kind != WEFT_OFFER)
        return;
    echo.knock.kind = WEFT_ECHO;
    send_letter(door, &echo);
}

/* False once the queue pair has failed. */
static bool take_datagrams(struct door *door)
{
    struct ibv_cq *queue;
    void *unused;
    if (weft_verbs.ibv_get_cq_event(door->channel, &queue, &unused))
        return errno == EAGAIN;
    weft_verbs.ibv_ack_cq_events(queue, 1);
    ibv_req_notify_cq(queue, 0);
    for (struct ibv_wc completion; ibv_poll_cq(queue, 1, &completion) > 0;) {
        struct weft_hello hello;
        memcpy(&hello, door->slots.start + completion.wr_id * SLOT_BYTES + ROUTE_HEADER_BYTES,
               sizeof hello);
        if (completion.status == IBV_WC_WR_FLUSH_ERR || post_receive(door, completion.wr_id))
            return false;
        if (completion.status == IBV_WC_SUCCESS &&
            completion.byte_len == ROUTE_HEADER_BYTES + sizeof hello)
            hello_arrived(door, &hello);
    }
    return true;
}

static void *keep_door(void *argument)
{
    struct door *door = argument;
    struct pollfd sources[] = {{.fd = door->thread_end, .events = POLLIN},
                               {.fd = door->channel->fd, .events = POLLIN}};
    while (poll(sources, 2, -1) < 0 || !(sources[0].revents & POLLHUP)) {
        struct letter letter;
        if (sources[1].revents && !take_datagrams(door))
            break;
        if (recv(door->thread_end, &letter, sizeof letter, MSG_DONTWAIT) == sizeof letter)
            send_letter(door, &letter);
    }
    return NULL;
}

/* The rank */

void weft_door_knock(const struct weft_call *call, enum weft_knock kind, uint32_t queue_pair)
{
    const struct door *door = weft_port_of(call)->door;
    struct letter letter = {{call->contact->rank, kind, call->here, call->there, queue_pair},
                            *(const struct weft_port_address *)call->address};
    send(door->rank_end.fd, &letter, sizeof letter, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void take_knocks(struct weft_watch *watch)
{
    const struct door *door = weft_container_of(watch, struct door, rank_end);
    struct weft_contacts *contacts = &door->port->adapter->fabric->contacts;
    for (struct knock knock; recv(watch->fd, &knock, sizeof knock, MSG_DONTWAIT) == sizeof knock;) {
        struct weft_call *call = weft_call_with(contacts, knock.rank, knock.here, knock.there);
        if (call)
            weft_door_answer(call, knock.kind, knock.queue_pair);
    }
}

static int start_queue_pair(struct door *door, size_t slot_count)
{
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_INIT,
                                     .pkey_index = door->port->pkey_index,
                                     .port_num = door->port->number,
                                     .qkey = QUEUE_KEY};
    int error =
        weft_verbs.ibv_modify_qp(door->queue_pair, &attributes,
                                 IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    for (size_t slot = 1; slot < slot_count && !error; slot++)
        error = post_receive(door, slot);
    attributes.qp_state = IBV_QPS_RTR;
    if (!error)
        error = weft_verbs.ibv_modify_qp(door->queue_pair, &attributes, IBV_QP_STATE);
    attributes.qp_state = IBV_QPS_RTS;
    if (!error)
        error =
            weft_verbs.ibv_modify_qp(door->queue_pair, &attributes, IBV_QP_STATE | IBV_QP_SQ_PSN);
    return error ? error : ibv_req_notify_cq(door->received, 0);
}

static weft_status open_queue_pair(struct door *door)
{
    const struct weft_adapter *adapter = door->port->adapter;
    unsigned slot_count = (unsigned)weft_max(adapter->size.buffers, 32);
    if (!weft_region_open(&door->slots, adapter->domain, (size_t)slot_count * SLOT_BYTES, 0))
        return weft_pin_fail("pin buffers");
    if (!(door->channel = weft_verbs.ibv_create_comp_channel(adapter->context)) ||
        !(door->sent = weft_verbs.ibv_create_cq(adapter->context, 1, NULL, NULL, 0)) ||
        !(door->received =
              weft_verbs.ibv_create_cq(adapter->context, (int)slot_count, NULL, door->channel, 0)))
        return weft_pin_fail("create a completion queue");
    weft_set_nonblocking(door->channel->fd);
    struct ibv_qp_init_attr attributes = {
        .send_cq = door->sent,
        .recv_cq = door->received,
        .cap = {.max_send_wr = 1, .max_recv_wr = slot_count, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_UD};
    if (!(door->queue_pair = weft_verbs.ibv_create_qp(adapter->domain, &attributes)) ||
        (errno = start_queue_pair(door, slot_count)))
        return weft_pin_fail("create a datagram queue pair");
    return WEFT_OK;
}

static weft_status start_thread(struct door *door)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return weft_fail(WEFT_FAILED, "cannot create a socket: %s. Check 'ulimit -n'",
                         strerror(errno));
    door->rank_end = (struct weft_watch){.fd = ends[0], .ready = take_knocks};
    door->thread_end = ends[1];
    weft_watch(&door->rank_end, EPOLLIN);
    door->running = weft_start_thread(&door->thread, keep_door, door);
    return door->running ? WEFT_OK
                         : weft_fail(WEFT_FAILED, "cannot start a thread. Check 'ulimit -u'");
}

weft_status weft_door_open(struct weft_port *port)
{
    struct door *door = port->door = weft_alloc(sizeof *door);
    *door = (struct door){.port = port};
    weft_status status = open_queue_pair(door);
    if (status == WEFT_OK) {
        port->address.service = htole32(door->queue_pair->qp_num);
        status = start_thread(door);
    }
    if (status != WEFT_OK)
        weft_door_close(port);
    return status;
}

void weft_door_close(struct weft_port *port)
{
    struct door *door = port->door;
    if (door->rank_end.ready) {
        weft_watch(&door->rank_end, 0);
        shutdown(door->rank_end.fd, SHUT_RDWR);
        if (door->running)
            pthread_join(door->thread, NULL);
        close(door->rank_end.fd);
        close(door->thread_end);
    }
    if (door->queue_pair)
        weft_verbs.ibv_destroy_qp(door->queue_pair);
    if (door->route)
        weft_verbs.ibv_destroy_ah(door->route);
    if (door->received)
        weft_verbs.ibv_destroy_cq(door->received);
    if (door->sent)
        weft_verbs.ibv_destroy_cq(door->sent);
    if (door->channel)
        weft_verbs.ibv_destroy_comp_channel(door->channel);
    weft_region_close(&door->slots);
    free(door);
    port->door = NULL;
}
