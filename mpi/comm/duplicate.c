/* Duplicates of communicators. */
#include "mpi/comm/create.h"
#include "mpi/info.h"
#include "mpi/p2p/request.h"
#include "runtime/memory.h"

#include <stdlib.h>

static struct weft_comm *twin_of(const struct weft_comm *comm)
{
    struct weft_comm *copy =
        weft_comm_create(comm, weft_group_retain(comm->group),
                         comm->remote_group ? weft_group_retain(comm->remote_group) : NULL);
    copy->topology = comm->topology;
    if (copy->topology != NULL)
        copy->topology->references++;
    return copy;
}

bool weft_comm_duplicate(struct weft_comm *comm, struct weft_comm **copy)
{
    *copy = twin_of(comm);
    weft_comm_connect(*copy, weft_context_for_child(comm));
    return true;
}

/* A duplicate whose context is on its way, since the parent had none left. */
struct pending {
    struct weft_task shared, swapped;
    int steps_left;
    uint64_t ours, theirs;
    struct weft_comm *copy;
    struct weft_request *request;
};

static void finish_step(struct pending *pending)
{
    if (--pending->steps_left > 0)
        return;
    weft_comm_connect(pending->copy, weft_min(pending->ours, pending->theirs));
    weft_comm_release(pending->copy);
    weft_request_complete(pending->request);
    free(pending);
}

static void on_shared(struct weft_task *task)
{
    finish_step(weft_container_of(task, struct pending, shared));
}

static void on_swapped(struct weft_task *task)
{
    finish_step(weft_container_of(task, struct pending, swapped));
}

static MPI_Request start_agreeing(struct weft_comm *comm, struct weft_comm *copy)
{
    static const struct weft_request_kind plain_kind;
    struct weft_request *request = weft_request_new(&plain_kind, comm, NULL);
    struct pending *pending = weft_alloc(sizeof *pending);
    *pending = (struct pending){.shared = {.run = on_shared},
                                .swapped = {.run = on_swapped},
                                .steps_left = comm->remote_group ? 2 : 1,
                                .ours = comm->rank == 0 ? weft_contexts_reserve(1) : 0,
                                .theirs = UINT64_MAX,
                                .copy = weft_comm_retain(copy),
                                .request = request};
    struct weft_buffer ours = weft_numbers(&pending->ours, 1, MPI_UINT64_T);
    weft_bcast(comm->team, ours, 0, &pending->shared);
    if (comm->remote_group != NULL)
        weft_swap_sides(comm->team, ours, weft_numbers(&pending->theirs, 1, MPI_UINT64_T),
                        &pending->swapped);
    return weft_request_handle(request);
}

static int duplicate(bool waits, MPI_Comm handle, MPI_Info info, MPI_Comm *result,
                     MPI_Request *request)
{
    struct weft_comm *comm;
    if (!weft_check_comm(handle, &comm) || !weft_check_ignored_info(info) ||
        !weft_check_pointer(result, "newcomm") ||
        (!waits && !weft_check_pointer(request, "request")))
        return weft_raise(comm);
    struct weft_comm *copy = twin_of(comm);
    bool connects_now = waits || comm->contexts_left > 0;
    if (connects_now)
        weft_comm_connect(copy, weft_context_for_child(comm));
    if (!waits)
        *request = connects_now ? WEFT_REQUEST_DONE : start_agreeing(comm, copy);

    *result = weft_comm_publish(copy);
    if (comm->object.attributes == NULL ||
        weft_object_copy_attributes(&comm->object, &copy->object))
        return MPI_SUCCESS;
    weft_object_hide(&copy->object);
    weft_comm_release(copy);
    *result = MPI_COMM_NULL;
    return weft_raise(comm);
}

WEFT_FORWARD(MPI_Comm_dup, (MPI_Comm comm, MPI_Comm *copy),
             duplicate(true, comm, MPI_INFO_NULL, copy, NULL))
WEFT_FORWARD(MPI_Comm_dup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *copy),
             duplicate(true, comm, info, copy, NULL))
WEFT_FORWARD(MPI_Comm_idup, (MPI_Comm comm, MPI_Comm *copy, MPI_Request *request),
             duplicate(false, comm, MPI_INFO_NULL, copy, request))
WEFT_FORWARD(MPI_Comm_idup_with_info,
             (MPI_Comm comm, MPI_Info info, MPI_Comm *copy, MPI_Request *request),
             duplicate(false, comm, info, copy, request))
