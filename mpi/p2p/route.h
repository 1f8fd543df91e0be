/* The checked arguments of one send or receive. */
#ifndef WEFT_MPI_ROUTE_H
#define WEFT_MPI_ROUTE_H

#include "mpi/p2p/request.h"
#include "mpi/types/datatype.h"
#include "transports/engine/quick.h"

struct weft_route {
    struct weft_comm *comm;
    struct weft_buffer data;
    struct weft_envelope envelope;
    int rank; /* a send's destination in the job; MPI_PROC_NULL if either kind has no peer */
};

static inline bool weft_check_destination(int dest, int tag, struct weft_route *route)
{
    const struct weft_comm *comm = route->comm;
    route->envelope = (struct weft_envelope){comm->context, comm->rank, tag};
    route->rank = MPI_PROC_NULL;
    if (weft_likely((unsigned)dest < (unsigned)comm->peer_count))
        route->rank = comm->peers[dest];
    else if (dest != MPI_PROC_NULL)
        return weft_check_rank(comm, dest);
    return weft_check_tag(tag);
}

static inline bool weft_check_source(int source, int tag, struct weft_route *route)
{
    const struct weft_comm *comm = route->comm;
    route->envelope = (struct weft_envelope){comm->context, source, tag};
    route->rank = 0;
    if (weft_unlikely((unsigned)source >= (unsigned)comm->peer_count)) {
        if (source == MPI_ANY_SOURCE)
            route->envelope.source = WEFT_ANY;
        else if (source == MPI_PROC_NULL)
            route->rank = MPI_PROC_NULL;
        else
            return weft_check_rank(comm, source);
    }
    if (weft_likely(tag >= 0))
        return true;
    route->envelope.tag = WEFT_ANY;
    return tag == MPI_ANY_TAG || weft_check_tag(tag);
}

/* Both leave route->comm fit for weft_raise. */

__attribute__((always_inline)) static inline bool weft_check_send(const void *buf, MPI_Count count,
                                                                  MPI_Datatype datatype, int dest,
                                                                  int tag, MPI_Comm comm,
                                                                  struct weft_route *route)
{
    return weft_check_comm(comm, &route->comm) &&
           weft_check_buffer(buf, count, datatype, &route->data) &&
           weft_check_destination(dest, tag, route);
}

__attribute__((always_inline)) static inline bool
weft_check_receive(void *buf, MPI_Count count, MPI_Datatype datatype, int source, int tag,
                   MPI_Comm comm, struct weft_route *route)
{
    return weft_check_comm(comm, &route->comm) &&
           weft_check_buffer(buf, count, datatype, &route->data) &&
           weft_check_source(source, tag, route);
}

/* Whether a call is of the commonest kind, which needs no lock and can fail no check: if so, gives
 * its communicator and buffer. Such calls take a path that keeps everything in registers. */
__attribute__((always_inline)) static inline bool
weft_route_is_plain(const void *buf, MPI_Count count, MPI_Datatype datatype, MPI_Comm comm,
                    struct weft_route *route)
{
    if (weft_unlikely(weft_threaded))
        return false;
    const struct weft_plain_type *type = &weft_plain_types[weft_number_of(datatype) & 0xff];
    if (weft_unlikely(type->handle != weft_number_of(datatype)))
        return false;
    route->comm = weft_handle_find(&weft_objects[WEFT_COMM], weft_number_of(comm));
    route->data = weft_plain_buffer(buf, (size_t)count * type->size);
    return weft_likely(route->comm && (uint64_t)count <= INT32_MAX &&
                       weft_is_ordinary_address(buf));
}

static inline bool weft_route_send_now(const struct weft_route *route)
{
    return route->rank == MPI_PROC_NULL ||
           weft_send_quickly(route->rank, route->envelope, 0, route->data);
}

static inline void weft_route_receive(const struct weft_route *route, struct weft_op *op)
{
    if (weft_likely(route->rank != MPI_PROC_NULL))
        weft_recv_start(op, route->envelope, &route->data);
    else
        *op = (struct weft_op){.done = true, .envelope = {0, MPI_PROC_NULL, MPI_ANY_TAG}};
}

/* A persistent request whose state is a copy of the route. */
MPI_Request weft_route_persist(const struct weft_route *route, const struct weft_request_kind *kind,
                               bool receives);

/* For the kinds of such requests. */
bool weft_route_cancel(struct weft_request *request);
bool weft_route_destroy(struct weft_request *request);

/* Sends from a copy; false, as a check, if the attached buffer has no room for one. */
bool weft_route_send_buffered(const struct weft_route *route);

#endif
