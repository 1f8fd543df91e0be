/* Generalized requests: the user's code does the work, and says when it is done. */
#include "mpi/p2p/request.h"

#include "runtime/memory.h"

#include <stdlib.h>

struct callbacks {
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *release;
    MPI_Grequest_cancel_function *cancel;
    void *extra_state;
};

static bool check_callback(int code, const char *which)
{
    return weft_require(code == MPI_SUCCESS, code,
                        "the %s callback of a generalized request returned the error %d.", which,
                        code);
}

static bool cancel(struct weft_request *request)
{
    const struct callbacks *user = request->state;
    return !user->cancel ||
           check_callback(user->cancel(user->extra_state, request->op.done), "cancel");
}

static bool conclude(struct weft_request *request, MPI_Status *status)
{
    const struct callbacks *user = request->state;
    return !user->query || check_callback(user->query(user->extra_state, status), "query");
}

static bool destroy(struct weft_request *request)
{
    struct callbacks user = *(struct callbacks *)request->state;
    free(request->state);
    return !user.release || check_callback(user.release(user.extra_state), "free");
}

static const struct weft_request_kind generalized = {NULL, cancel, conclude, destroy};

WEFT_API(MPI_Grequest_start, MPI_Grequest_query_function *query_fn,
         MPI_Grequest_free_function *free_fn, MPI_Grequest_cancel_function *cancel_fn,
         void *extra_state, MPI_Request *request)
{
    WEFT_ENTER;
    if (!weft_check_running() || !weft_check_pointer(request, "request"))
        return weft_raise(NULL);
    struct callbacks user = {query_fn, free_fn, cancel_fn, extra_state};
    *request =
        weft_request_handle(weft_request_new(&generalized, NULL, weft_copy(&user, sizeof user)));
    return MPI_SUCCESS;
}

WEFT_API(MPI_Grequest_complete, MPI_Request request)
{
    WEFT_ENTER;
    /* The user may have freed it, and must still complete it. */
    struct weft_request *self = weft_handle_find(&weft_requests, weft_number_of(request));
    if (!weft_require(self && self->kind == &generalized && !self->op.done, MPI_ERR_REQUEST,
                      "the request is not a pending generalized request."))
        return weft_raise(NULL);
    self->op.done = true;
    return self->owned || weft_request_destroy(self) ? MPI_SUCCESS : weft_raise(NULL);
}
