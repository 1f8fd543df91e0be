/* Sends: each mode in its blocking, nonblocking and persistent form. A ready send is a standard
 * one. */
#include "mpi/p2p/route.h"

enum mode { STANDARD, SYNCHRONOUS, BUFFERED };

static inline bool leaves_at_once(const struct weft_route *route, enum mode mode)
{
    return mode == STANDARD ? weft_route_send_now(route) : route->rank == MPI_PROC_NULL;
}

static inline void start(struct weft_op *op, const struct weft_route *route, enum mode mode,
                         unsigned flags)
{
    weft_send_start(op, route->rank, route->envelope, 0, &route->data,
                    flags | (mode == SYNCHRONOUS ? WEFT_SEND_SYNCHRONOUS : 0));
}

__attribute__((noinline)) static int send_and_wait(const struct weft_route *route, enum mode mode)
{
    if (mode == BUFFERED)
        return weft_route_send_buffered(route) ? MPI_SUCCESS : weft_raise(route->comm);
    struct weft_op op;
    start(&op, route, mode, WEFT_SEND_ATTENDED);
    weft_wait(&op);
    return MPI_SUCCESS;
}

__attribute__((noinline)) static int send_later(const struct weft_route *route, enum mode mode,
                                                MPI_Request *handle)
{
    if (mode == BUFFERED)
        return send_and_wait(route, mode);
    struct weft_request *request = weft_request_for_op(route->comm, false);
    start(&request->op, route, mode, 0);
    *handle = weft_request_handle(request);
    return MPI_SUCCESS;
}

static inline bool restart(struct weft_request *request, enum mode mode)
{
    const struct weft_route *route = request->state;
    request->op.done = true;
    if (leaves_at_once(route, mode))
        return true;
    if (mode == BUFFERED)
        return weft_route_send_buffered(route);
    start(&request->op, route, mode, 0);
    return true;
}

static bool restart_standard(struct weft_request *request)
{
    return restart(request, STANDARD);
}

static bool restart_synchronous(struct weft_request *request)
{
    return restart(request, SYNCHRONOUS);
}

static bool restart_buffered(struct weft_request *request)
{
    return restart(request, BUFFERED);
}

static const struct weft_request_kind persistent[] = {
    [STANDARD] = {restart_standard, weft_route_cancel, NULL, weft_route_destroy},
    [SYNCHRONOUS] = {restart_synchronous, weft_route_cancel, NULL, weft_route_destroy},
    [BUFFERED] = {restart_buffered, weft_route_cancel, NULL, weft_route_destroy},
};

#define SEND_PARAMETERS(count_type)                                                                \
    const void *buf, count_type count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm

__attribute__((always_inline)) static inline bool is_plain(SEND_PARAMETERS(MPI_Count),
                                                           struct weft_route *route)
{
    if (!weft_route_is_plain(buf, count, datatype, comm, route) ||
        weft_unlikely((unsigned)dest >= (unsigned)route->comm->peer_count || tag < 0))
        return false;
    route->rank = route->comm->peers[dest];
    route->envelope = (struct weft_envelope){route->comm->context, route->comm->rank, tag};
    return true;
}

/* Takes a plain route in pieces, so that the caller need not keep one in memory. */
__attribute__((noinline)) static int send_slowly(struct weft_comm *comm, int rank, int tag,
                                                 void *base, size_t bytes, MPI_Request *request)
{
    struct weft_route route = {
        comm, weft_plain_buffer(base, bytes), {comm->context, comm->rank, tag}, rank};
    return request ? send_later(&route, STANDARD, request) : send_and_wait(&route, STANDARD);
}

__attribute__((always_inline)) static inline int send_plainly(const struct weft_route *route,
                                                              MPI_Request *request)
{
    if (weft_likely(weft_send_quickly(route->rank, route->envelope, 0, route->data)))
        return MPI_SUCCESS;
    return send_slowly(route->comm, route->rank, route->envelope.tag, route->data.base,
                       route->data.bytes, request);
}

__attribute__((noinline)) static int send(SEND_PARAMETERS(MPI_Count), enum mode mode)
{
    WEFT_LOCK_SCOPE;
    struct weft_route route;
    if (!weft_check_send(buf, count, datatype, dest, tag, comm, &route))
        return weft_raise(route.comm);
    return leaves_at_once(&route, mode) ? MPI_SUCCESS : send_and_wait(&route, mode);
}

__attribute__((noinline)) static int isend(SEND_PARAMETERS(MPI_Count), enum mode mode,
                                           MPI_Request *request)
{
    WEFT_LOCK_SCOPE;
    struct weft_route route;
    if (!weft_check_send(buf, count, datatype, dest, tag, comm, &route) ||
        !weft_check_pointer(request, "request"))
        return weft_raise(route.comm);
    *request = WEFT_REQUEST_DONE;
    return leaves_at_once(&route, mode) ? MPI_SUCCESS : send_later(&route, mode, request);
}

#define SEND_CALLS(blocking, nonblocking, initializing, count_type, mode)                          \
    WEFT_API(blocking, SEND_PARAMETERS(count_type))                                                \
    {                                                                                              \
        weft_current_call = #blocking;                                                             \
        struct weft_route route;                                                                   \
        if ((mode) == STANDARD && is_plain(buf, count, datatype, dest, tag, comm, &route))         \
            return send_plainly(&route, NULL);                                                     \
        return send(buf, count, datatype, dest, tag, comm, mode);                                  \
    }                                                                                              \
                                                                                                   \
    WEFT_API(nonblocking, SEND_PARAMETERS(count_type), MPI_Request *request)                       \
    {                                                                                              \
        weft_current_call = #nonblocking;                                                          \
        struct weft_route route;                                                                   \
        if ((mode) != STANDARD || !request ||                                                      \
            !is_plain(buf, count, datatype, dest, tag, comm, &route))                              \
            return isend(buf, count, datatype, dest, tag, comm, mode, request);                    \
        *request = WEFT_REQUEST_DONE;                                                              \
        return send_plainly(&route, request);                                                      \
    }                                                                                              \
                                                                                                   \
    WEFT_API(initializing, SEND_PARAMETERS(count_type), MPI_Request *request)                      \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        struct weft_route route;                                                                   \
        if (!weft_check_send(buf, count, datatype, dest, tag, comm, &route) ||                     \
            !weft_check_pointer(request, "request"))                                               \
            return weft_raise(route.comm);                                                         \
        *request = weft_route_persist(&route, &persistent[mode], false);                           \
        return MPI_SUCCESS;                                                                        \
    }

SEND_CALLS(MPI_Send, MPI_Isend, MPI_Send_init, int, STANDARD)
SEND_CALLS(MPI_Rsend, MPI_Irsend, MPI_Rsend_init, int, STANDARD)
SEND_CALLS(MPI_Ssend, MPI_Issend, MPI_Ssend_init, int, SYNCHRONOUS)
SEND_CALLS(MPI_Bsend, MPI_Ibsend, MPI_Bsend_init, int, BUFFERED)
SEND_CALLS(MPI_Send_c, MPI_Isend_c, MPI_Send_init_c, MPI_Count, STANDARD)
SEND_CALLS(MPI_Rsend_c, MPI_Irsend_c, MPI_Rsend_init_c, MPI_Count, STANDARD)
SEND_CALLS(MPI_Ssend_c, MPI_Issend_c, MPI_Ssend_init_c, MPI_Count, SYNCHRONOUS)
SEND_CALLS(MPI_Bsend_c, MPI_Ibsend_c, MPI_Bsend_init_c, MPI_Count, BUFFERED)
