/* Requests of nonblocking and persistent collectives. */
#include "mpi/coll/forms.h"
#include "mpi/info.h"
#include "mpi/p2p/request.h"
#include "runtime/memory.h"

#include <stdlib.h>

struct deferred {
    struct weft_call *call;
    struct weft_request *request;
    struct weft_task done;
    struct weft_typed_op op; /* its type is NULL unless held */
    struct weft_neighbors neighbors;
};

static void complete(struct weft_task *done)
{
    weft_request_complete(weft_container_of(done, struct deferred, done)->request);
}

static bool start(struct weft_request *request)
{
    struct deferred *deferred = request->state;
    if (weft_call_start(deferred->call, &deferred->done))
        weft_request_complete(request);
    return true;
}

static void discard(struct deferred *deferred)
{
    weft_call_destroy(deferred->call);
    if (deferred->op.type)
        weft_datatype_release(deferred->op.type);
    free(deferred);
}

static bool destroy(struct weft_request *request)
{
    discard(request->state);
    return true;
}

static const struct weft_request_kind nonblocking = {.destroy = destroy};
static const struct weft_request_kind persistent = {.start = start, .destroy = destroy};

int weft_collective_defer(const struct weft_later *later, struct weft_comm *comm,
                          struct weft_collective *what)
{
    if (!weft_check_pointer(later->request, "request") ||
        (later->form == WEFT_PERSISTENT && !weft_check_ignored_info(later->info)))
        return weft_raise(comm);

    struct deferred *deferred = weft_alloc(sizeof *deferred);
    deferred->done = (struct weft_task){.run = complete};
    deferred->op.type = NULL;
    if (what->reduction) {
        deferred->op = *weft_container_of(what->reduction, struct weft_typed_op, reduction);
        weft_datatype_retain(deferred->op.type);
        what->reduction = &deferred->op.reduction;
    }
    if (what->neighbors) {
        deferred->neighbors = *what->neighbors;
        what->neighbors = &deferred->neighbors;
    }
    what->form = (uint8_t)later->form;
    deferred->call = weft_call_create(comm->team, what);
    if (later->form == WEFT_NONBLOCKING && weft_call_start(deferred->call, &deferred->done)) {
        discard(deferred);
        *later->request = WEFT_REQUEST_DONE;
        return MPI_SUCCESS;
    }
    deferred->request = weft_request_new(
        later->form == WEFT_PERSISTENT ? &persistent : &nonblocking, comm, deferred);
    *later->request = weft_request_handle(deferred->request);
    return MPI_SUCCESS;
}
