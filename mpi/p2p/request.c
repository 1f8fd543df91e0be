/* A request keeps its memory and its handle for good, and is recycled. */
#include "mpi/p2p/request.h"

#include "runtime/memory.h"

#include <stdlib.h>

struct weft_handles weft_requests = {.first = WEFT_FIRST_REQUEST};
struct weft_request *weft_spare_requests;

/* Blocks keep a burst of requests together in memory. */
enum { REQUESTS_PER_BLOCK = 64 };

struct weft_request *weft_request_allocate(void)
{
    struct weft_request *block = weft_alloc_zeroed(REQUESTS_PER_BLOCK, sizeof *block);
    for (int i = 0; i < REQUESTS_PER_BLOCK; i++) {
        block[i].handle = weft_handle_append(&weft_requests, &block[i]);
        block[i].next_spare = i + 1 < REQUESTS_PER_BLOCK ? &block[i + 1] : NULL;
    }
    return block;
}

void weft_requests_close(void)
{
    for (uint32_t index = 0; index < weft_requests.count; index += REQUESTS_PER_BLOCK)
        free(weft_requests.objects[index]);
    weft_handles_clear(&weft_requests);
    weft_spare_requests = NULL;
}

struct weft_request *weft_request_new(const struct weft_request_kind *kind, struct weft_comm *comm,
                                      void *state)
{
    struct weft_request *request = weft_request_for_op(comm, false);
    request->op = (struct weft_op){0};
    request->kind = kind;
    request->state = state;
    request->active = !kind->start;
    return request;
}

void weft_request_complete(struct weft_request *request)
{
    request->op.done = true;
    if (request->op.wakes)
        weft_task_schedule(request->op.wakes);
}

bool weft_request_destroy(struct weft_request *request)
{
    bool destroyed = !request->kind || !request->kind->destroy || request->kind->destroy(request);
    weft_request_recycle(request);
    return destroyed;
}

static void reap(struct weft_task *task)
{
    weft_request_destroy(weft_container_of(task, struct weft_request, reaper));
}

/* Passes any request but the null one. */
static bool check_real_request(const MPI_Request *handle, struct weft_request **request)
{
    return weft_check_pointer(handle, "request") && weft_check_request(*handle, request) &&
           weft_require(*handle != MPI_REQUEST_NULL, MPI_ERR_REQUEST,
                        "the request is MPI_REQUEST_NULL.");
}

WEFT_API(MPI_Request_free, MPI_Request *request)
{
    WEFT_ENTER;
    struct weft_request *self;
    if (!check_real_request(request, &self))
        return weft_raise(NULL);
    *request = MPI_REQUEST_NULL;
    if (!self)
        return MPI_SUCCESS;
    if (!self->active || self->op.done)
        return weft_request_destroy(self) ? MPI_SUCCESS : weft_raise(NULL);
    self->owned = false;
    self->reaper = (struct weft_task){.run = reap};
    self->op.wakes = &self->reaper;
    return MPI_SUCCESS;
}

WEFT_API(MPI_Cancel, MPI_Request *request)
{
    WEFT_ENTER;
    struct weft_request *self;
    if (!check_real_request(request, &self))
        return weft_raise(NULL);
    if (!self || !self->active)
        return MPI_SUCCESS;
    if (!self->kind)
        weft_cancel(&self->op);
    else if (!weft_require(self->kind->cancel, MPI_ERR_REQUEST,
                           "only sends, receives and generalized requests can be cancelled. Wait "
                           "for this one instead.") ||
             !self->kind->cancel(self))
        return weft_raise(self->comm);
    return MPI_SUCCESS;
}

static int start(const MPI_Request *handle)
{
    struct weft_request *request;
    if (!check_real_request(handle, &request) ||
        !weft_require(request && request->kind && request->kind->start, MPI_ERR_REQUEST,
                      "the request is not persistent. Make it with a call that ends in _init."))
        return weft_raise(NULL);
    if (!weft_require(!request->active, MPI_ERR_REQUEST,
                      "the request is still active. Wait for it before starting it again."))
        return weft_raise(request->comm);
    request->op.done = request->op.cancelled = false;
    request->active = true;
    if (request->kind->start(request))
        return MPI_SUCCESS;
    request->active = false;
    return weft_raise(request->comm);
}

WEFT_FORWARD(MPI_Start, (MPI_Request * request), start(request))

WEFT_API(MPI_Startall, int count, MPI_Request requests[])
{
    WEFT_ENTER;
    if (!weft_check_count(count) || (count > 0 && !weft_check_pointer(requests, "requests")))
        return weft_raise(NULL);
    int code = MPI_SUCCESS;
    for (int i = 0; i < count && code == MPI_SUCCESS; i++)
        code = start(&requests[i]);
    return code;
}
