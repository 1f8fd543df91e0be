#include "mpi/p2p/route.h"

#include "runtime/memory.h"

#include <stdlib.h>

MPI_Request weft_route_persist(const struct weft_route *route, const struct weft_request_kind *kind,
                               bool receives)
{
    struct weft_request *request =
        weft_request_new(kind, route->comm, weft_copy(route, sizeof *route));
    request->receives = receives;
    weft_layout_retain(route->data.layout);
    return weft_request_handle(request);
}

bool weft_route_cancel(struct weft_request *request)
{
    weft_cancel(&request->op);
    return true;
}

bool weft_route_destroy(struct weft_request *request)
{
    struct weft_route *route = request->state;
    weft_layout_release(route->data.layout);
    free(route);
    return true;
}
