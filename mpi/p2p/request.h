/* Requests. Each family of calls makes its own here, and the wait and test calls serve all. */
#ifndef WEFT_MPI_REQUEST_H
#define WEFT_MPI_REQUEST_H

#include "mpi/comm/comm.h"
#include "transports/engine/engine.h"

struct weft_request;

/* Each is optional. Those that return bool do so as checks (error.h). */
struct weft_request_kind {
    /* Begins one round of a persistent request; having this makes a request persistent. */
    bool (*start)(struct weft_request *request);
    bool (*cancel)(struct weft_request *request);
    /* Runs when the user learns that it is done. The status is empty, and never ignored. */
    bool (*conclude)(struct weft_request *request, MPI_Status *status);
    /* Lets go of `state`, once the request is neither pending nor the user's. */
    bool (*destroy)(struct weft_request *request);
};

struct weft_request {
    struct weft_op op;                    /* op.done holds for every kind */
    const struct weft_request_kind *kind; /* NULL for a nonblocking send or receive */
    struct weft_comm *comm;               /* takes its errors; may be NULL */
    void *state;
    uint32_t handle;
    bool active;   /* started, and not yet seen to be done */
    bool receives; /* op is a receive, and gives the status */
    bool owned;    /* the user holds its handle */
    union {
        struct weft_request *next_spare;
        struct weft_task reaper; /* destroys it when done, if the user has freed it */
    };
};

/* The handle of every request that was done before its call returned, and has an empty status. */
#define WEFT_REQUEST_DONE weft_handle_as(MPI_Request, WEFT_FIRST_REQUEST - 1)

extern WEFT_INTERNAL struct weft_handles weft_requests;
extern WEFT_INTERNAL struct weft_request *weft_spare_requests;

struct weft_request *weft_request_allocate(void);

/* A request whose op the caller starts. It holds a reference to the communicator. */
static inline struct weft_request *weft_request_for_op(struct weft_comm *comm, bool receives)
{
    struct weft_request *request = weft_spare_requests;
    if (weft_unlikely(!request))
        request = weft_request_allocate();
    weft_spare_requests = request->next_spare;
    request->comm = comm ? weft_comm_retain(comm) : NULL;
    request->kind = NULL;
    request->active = request->owned = true;
    request->receives = receives;
    return request;
}

/* A request that is done at weft_request_complete. It is active unless persistent. */
struct weft_request *weft_request_new(const struct weft_request_kind *kind, struct weft_comm *comm,
                                      void *state);
void weft_request_complete(struct weft_request *request);

static inline MPI_Request weft_request_handle(const struct weft_request *request)
{
    return weft_handle_as(MPI_Request, request->handle);
}

static inline void weft_request_recycle(struct weft_request *request)
{
    if (request->comm)
        weft_comm_release(request->comm);
    request->owned = false;
    request->next_spare = weft_spare_requests;
    weft_spare_requests = request;
}

/* Recycles a request of any kind; false, as a check, if its kind complains. */
bool weft_request_destroy(struct weft_request *request);

/* Gives NULL for MPI_REQUEST_NULL and WEFT_REQUEST_DONE. */
static inline bool weft_check_request(MPI_Request handle, struct weft_request **request)
{
    *request = weft_handle_find(&weft_requests, weft_number_of(handle));
    bool found =
        *request ? (*request)->owned : handle == WEFT_REQUEST_DONE || handle == MPI_REQUEST_NULL;
    return weft_check_handle(found, MPI_ERR_REQUEST, "request", handle, MPI_REQUEST_NULL);
}

/* For MPI_Finalize, before the engine closes: waits for buffered sends. */
void weft_p2p_finalize(void);

/* For MPI_Finalize, after the engine has closed: frees all requests. */
void weft_requests_close(void);

#endif
