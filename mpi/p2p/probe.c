/* Probes, and the receives of messages that a matched probe has claimed. */
#include "mpi/p2p/route.h"

#include "mpi/p2p/status.h"
#include "runtime/memory.h"

#include <stdlib.h>

struct claimed {
    struct weft_arrival *arrival;
    struct weft_comm *comm;
};

static struct weft_handles messages = {.first = WEFT_FIRST_MESSAGE};

static bool has_arrived(void *route)
{
    return weft_probe(((struct weft_route *)route)->envelope) != NULL;
}

static MPI_Message claim(struct weft_arrival *arrival, struct weft_comm *comm)
{
    struct claimed claimed = {arrival, weft_comm_retain(comm)};
    weft_claim(arrival);
    return weft_handle_as(MPI_Message,
                          weft_handle_add(&messages, weft_copy(&claimed, sizeof claimed)));
}

/* Waits if there is no flag, and claims if there is a message. */
static int probe(int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message,
                 MPI_Status *status)
{
    struct weft_route route;
    if (!weft_check_comm(comm, &route.comm) || !weft_check_source(source, tag, &route) ||
        !weft_check_status_pointer(status))
        return weft_raise(route.comm);
    if (route.rank == MPI_PROC_NULL) {
        weft_status_set(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
        if (flag)
            *flag = true;
        if (message)
            *message = MPI_MESSAGE_NO_PROC;
        return MPI_SUCCESS;
    }

    if (!flag)
        weft_wait_until(has_arrived, &route);
    else if (!has_arrived(&route))
        weft_poll();
    struct weft_arrival *arrival = weft_probe(route.envelope);
    if (flag)
        *flag = arrival != NULL;
    if (arrival)
        weft_status_set(status, arrival->envelope.source, arrival->envelope.tag, arrival->bytes);
    if (message)
        *message = arrival ? claim(arrival, route.comm) : MPI_MESSAGE_NULL;
    return MPI_SUCCESS;
}

static int raise_on(MPI_Comm handle)
{
    return weft_raise(weft_handle_find(&weft_objects[WEFT_COMM], weft_number_of(handle)));
}

WEFT_API(MPI_Probe, int source, int tag, MPI_Comm comm, MPI_Status *status)
{
    WEFT_ENTER;
    return probe(source, tag, comm, NULL, NULL, status);
}

WEFT_API(MPI_Iprobe, int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    WEFT_ENTER;
    if (!weft_check_pointer(flag, "flag"))
        return raise_on(comm);
    return probe(source, tag, comm, flag, NULL, status);
}

WEFT_API(MPI_Mprobe, int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status)
{
    WEFT_ENTER;
    if (!weft_check_pointer(message, "message"))
        return raise_on(comm);
    return probe(source, tag, comm, NULL, message, status);
}

WEFT_API(MPI_Improbe, int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message,
         MPI_Status *status)
{
    WEFT_ENTER;
    if (!weft_check_pointer(flag, "flag") || !weft_check_pointer(message, "message"))
        return raise_on(comm);
    return probe(source, tag, comm, flag, message, status);
}

/* Gives a request unless it has raised an error. `has_result`: the last argument is usable. */
static int start(void *buf, MPI_Count count, MPI_Datatype datatype, MPI_Message *message,
                 bool has_result, struct weft_request **request)
{
    if (!weft_check_pointer(message, "message"))
        return weft_raise(NULL);
    struct claimed *claimed = weft_handle_find(&messages, weft_number_of(*message));
    if (!claimed && *message != MPI_MESSAGE_NO_PROC) {
        weft_record_bad_handle(MPI_ERR_REQUEST, "message", weft_number_of(*message),
                               weft_number_of(MPI_MESSAGE_NULL));
        return weft_raise(NULL);
    }
    struct weft_route route = {.comm = claimed ? claimed->comm : NULL, .rank = MPI_PROC_NULL};
    if (!weft_check_buffer(buf, count, datatype, &route.data) ||
        !weft_require(has_result, MPI_ERR_ARG, "the last argument is NULL."))
        return weft_raise(route.comm);

    *request = weft_request_for_op(route.comm, true);
    if (claimed) {
        weft_recv_claimed(&(*request)->op, claimed->arrival, &route.data);
        weft_handle_remove(&messages, weft_number_of(*message));
        weft_comm_release(claimed->comm);
        free(claimed);
    } else {
        weft_route_receive(&route, &(*request)->op);
    }
    *message = MPI_MESSAGE_NULL;
    return MPI_SUCCESS;
}

static int receive(void *buf, MPI_Count count, MPI_Datatype datatype, MPI_Message *message,
                   MPI_Status *status)
{
    struct weft_request *request = NULL;
    int code = start(buf, count, datatype, message, weft_check_status_pointer(status), &request);
    if (!request)
        return code;
    weft_wait(&request->op);
    if (!weft_status_of_receive(status, &request->op))
        code = weft_raise(request->comm);
    weft_request_recycle(request);
    return code;
}

static int receive_later(void *buf, MPI_Count count, MPI_Datatype datatype, MPI_Message *message,
                         MPI_Request *handle)
{
    struct weft_request *request = NULL;
    int code = start(buf, count, datatype, message, handle != NULL, &request);
    if (request && handle)
        *handle = weft_request_handle(request);
    return code;
}

#define MATCHED_CALL(name, count_type, result_type, body)                                          \
    WEFT_API(name, void *buf, count_type count, MPI_Datatype datatype, MPI_Message *message,       \
             result_type *result)                                                                  \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        return body(buf, count, datatype, message, result);                                        \
    }

MATCHED_CALL(MPI_Mrecv, int, MPI_Status, receive)
MATCHED_CALL(MPI_Mrecv_c, MPI_Count, MPI_Status, receive)
MATCHED_CALL(MPI_Imrecv, int, MPI_Request, receive_later)
MATCHED_CALL(MPI_Imrecv_c, MPI_Count, MPI_Request, receive_later)
