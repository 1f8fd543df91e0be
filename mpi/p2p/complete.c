/* The wait and test calls. */
#include "mpi/p2p/request.h"

#include "mpi/p2p/status.h"

/* The first failure of a call. It holds the communicator until the handler has run. */
struct failure {
    bool happened;
    struct weft_comm *comm;
};

struct request_array {
    int count;
    MPI_Request *handles;
};

/* The status of a done request; false as a check. */
static bool describe(struct weft_request *request, MPI_Status *status)
{
    MPI_Status ignored;
    if (status == MPI_STATUS_IGNORE)
        status = &ignored;
    weft_status_set_empty(status);
    if (request->op.cancelled)
        weft_status_set_length(status, 0, true);
    else if (request->receives)
        return weft_status_of_receive(status, &request->op);
    return !request->kind || !request->kind->conclude || request->kind->conclude(request, status);
}

__attribute__((noinline)) static int finish_any_kind(MPI_Request *handle,
                                                     struct weft_request *request,
                                                     MPI_Status *status, struct failure *failure)
{
    struct weft_comm *comm = request->comm ? weft_comm_retain(request->comm) : NULL;
    bool succeeded = describe(request, status);
    request->active = false;
    if (!request->kind || !request->kind->start) {
        *handle = MPI_REQUEST_NULL;
        succeeded &= weft_request_destroy(request);
    }
    if (!succeeded && !failure->happened)
        *failure = (struct failure){true, comm};
    else if (comm)
        weft_comm_release(comm);
    return succeeded ? MPI_SUCCESS : weft_recorded_class();
}

/* Whether a done request succeeded, and has nothing to call. */
static inline bool is_ordinary(const struct weft_request *request)
{
    return (!request->kind || (request->kind->start && !request->kind->conclude)) &&
           !request->op.cancelled &&
           (!request->receives || request->op.message_bytes <= request->op.buffer.bytes);
}

static inline void finish_ordinary(MPI_Request *handle, struct weft_request *request,
                                   MPI_Status *status)
{
    const struct weft_op *op = &request->op;
    if (request->receives)
        weft_status_set(status, op->envelope.source, op->envelope.tag, op->message_bytes);
    else
        weft_status_set_empty(status);
    if (request->kind) {
        request->active = false;
    } else {
        *handle = MPI_REQUEST_NULL;
        weft_request_recycle(request);
    }
}

/* Ends a request that is done, inactive or absent, and returns the class of its error. */
static inline int finish(MPI_Request *handle, struct weft_request *request, MPI_Status *status,
                         struct failure *failure)
{
    if (!request || !request->active) {
        weft_status_set_empty(status);
        if (status != MPI_STATUS_IGNORE && *handle != WEFT_REQUEST_DONE)
            status->MPI_ERROR = MPI_SUCCESS;
        if (!request)
            *handle = MPI_REQUEST_NULL;
        return MPI_SUCCESS;
    }
    if (weft_unlikely(!is_ordinary(request)))
        return finish_any_kind(handle, request, status, failure);
    finish_ordinary(handle, request, status);
    return MPI_SUCCESS;
}

static inline int report(const struct failure *failure, bool in_statuses)
{
    if (weft_likely(!failure->happened))
        return MPI_SUCCESS;
    if (in_statuses)
        weft_record_error(MPI_ERR_IN_STATUS, "%s", weft_reason());
    int code = weft_raise(failure->comm);
    if (failure->comm)
        weft_comm_release(failure->comm);
    return code;
}

static inline bool is_pending(const struct weft_request *request)
{
    return request && request->active && !request->op.done;
}

static inline bool check_one(const MPI_Request *handle, const MPI_Status *status,
                             struct weft_request **request)
{
    return weft_check_pointer(handle, "request") && weft_check_request(*handle, request) &&
           weft_check_status_pointer(status);
}

WEFT_API(MPI_Wait, MPI_Request *request, MPI_Status *status)
{
    WEFT_ENTER;
    struct weft_request *self;
    struct failure failure = {0};
    if (!check_one(request, status, &self))
        return weft_raise(NULL);
    if (is_pending(self))
        weft_wait(&self->op);
    finish(request, self, status, &failure);
    return report(&failure, false);
}

static bool test(const struct weft_request *request)
{
    if (is_pending(request))
        weft_poll();
    return !is_pending(request);
}

WEFT_API(MPI_Test, MPI_Request *request, int *flag, MPI_Status *status)
{
    WEFT_ENTER;
    struct weft_request *self;
    struct failure failure = {0};
    if (!check_one(request, status, &self) || !weft_check_pointer(flag, "flag"))
        return weft_raise(NULL);
    *flag = test(self);
    if (*flag)
        finish(request, self, status, &failure);
    return report(&failure, false);
}

WEFT_API(MPI_Request_get_status, MPI_Request request, int *flag, MPI_Status *status)
{
    WEFT_ENTER;
    struct weft_request *self;
    if (!check_one(&request, status, &self) || !weft_check_pointer(flag, "flag"))
        return weft_raise(NULL);
    *flag = test(self);
    if (!self || !self->active)
        finish(&request, NULL, status, NULL);
    else if (*flag && !describe(self, status))
        return weft_raise(self->comm);
    return MPI_SUCCESS;
}

static inline bool check_array(struct request_array array, const MPI_Status *statuses)
{
    return weft_check_count(array.count) &&
           (array.count == 0 ||
            (weft_check_pointer(array.handles, "requests") && weft_check_status_pointer(statuses)));
}

static bool check_handles(struct request_array array)
{
    struct weft_request *request;
    for (int i = 0; i < array.count; i++)
        if (!weft_check_request(array.handles[i], &request))
            return false;
    return true;
}

static inline struct weft_request *request_at(struct request_array array, int i)
{
    return weft_handle_find(&weft_requests, weft_number_of(array.handles[i]));
}

/* Fills statuses[slot]. MPI_ERROR is set only once some request has failed, and then in all. */
static inline void finish_in_array(MPI_Request *handle, struct weft_request *request,
                                   MPI_Status *statuses, int slot, struct failure *failure)
{
    bool had_failed = failure->happened;
    bool ignored = statuses == MPI_STATUSES_IGNORE;
    int class = weft_unlikely(is_pending(request))
                    ? MPI_ERR_PENDING
                    : finish(handle, request, ignored ? statuses : &statuses[slot], failure);
    if (weft_likely(!failure->happened) || ignored)
        return;
    for (int earlier = 0; !had_failed && earlier < slot; earlier++)
        statuses[earlier].MPI_ERROR = MPI_SUCCESS;
    statuses[slot].MPI_ERROR = class;
}

/* Finishes requests in order while they are ordinary sends and receives that succeed, in a loop
 * short enough to keep up with the wire. Returns the first that it did not. */
static inline int finish_plain(struct request_array array, MPI_Status *statuses)
{
    for (int i = 0; i < array.count; i++) {
        MPI_Status *status = statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[i];
        if (array.handles[i] == WEFT_REQUEST_DONE) {
            weft_status_set_empty(status);
            array.handles[i] = MPI_REQUEST_NULL;
            continue;
        }
        struct weft_request *request = request_at(array, i);
        if (weft_unlikely(!request || !request->owned || !request->active))
            return i;
        if (!request->op.done)
            weft_wait(&request->op);
        if (weft_unlikely(!is_ordinary(request)))
            return i;
        finish_ordinary(&array.handles[i], request, status);
    }
    return array.count;
}

static int wait_for_all(struct request_array array, MPI_Status *statuses)
{
    struct failure failure = {0};
    for (int i = finish_plain(array, statuses); i < array.count; i++) {
        struct weft_request *request;
        if (!weft_check_request(array.handles[i], &request)) {
            failure.happened = true;
            return report(&failure, false);
        }
        if (is_pending(request) && !failure.happened)
            weft_wait(&request->op);
        finish_in_array(&array.handles[i], request, statuses, i, &failure);
    }
    return report(&failure, true);
}

WEFT_API(MPI_Waitall, int count, MPI_Request requests[], MPI_Status *statuses)
{
    WEFT_ENTER;
    struct request_array array = {count, requests};
    return check_array(array, statuses) ? wait_for_all(array, statuses) : weft_raise(NULL);
}

static bool none_is_pending(struct request_array array)
{
    for (int i = 0; i < array.count; i++)
        if (is_pending(request_at(array, i)))
            return false;
    return true;
}

WEFT_API(MPI_Testall, int count, MPI_Request requests[], int *flag, MPI_Status *statuses)
{
    WEFT_ENTER;
    struct request_array array = {count, requests};
    if (!check_array(array, statuses) || !check_handles(array) || !weft_check_pointer(flag, "flag"))
        return weft_raise(NULL);
    if (!none_is_pending(array))
        weft_poll();
    *flag = none_is_pending(array);
    return *flag ? wait_for_all(array, statuses) : MPI_SUCCESS;
}

enum { ALL_PENDING = -1, NONE_ACTIVE = -2, BAD_HANDLE = -3 };

struct search {
    struct request_array array;
    int found; /* the first done request, or one of the above */
};

static inline bool is_done(MPI_Request handle, const struct weft_request *request)
{
    return request ? request->active && request->op.done : handle == WEFT_REQUEST_DONE;
}

static bool search_ends(void *argument)
{
    struct search *search = argument;
    search->found = NONE_ACTIVE;
    for (int i = 0; i < search->array.count; i++) {
        struct weft_request *request;
        MPI_Request handle = search->array.handles[i];
        if (handle == MPI_REQUEST_NULL)
            continue;
        bool valid = weft_check_request(handle, &request);
        if (!valid || is_done(handle, request)) {
            search->found = valid ? i : BAD_HANDLE;
            return true;
        }
        if (is_pending(request))
            search->found = ALL_PENDING;
    }
    return search->found == NONE_ACTIVE;
}

static int find_done(struct request_array array, bool waits)
{
    struct search search = {array, 0};
    if (waits) {
        weft_wait_until(search_ends, &search);
    } else if (!search_ends(&search)) {
        weft_poll();
        search_ends(&search);
    }
    return search.found;
}

/* Waits if there is no flag. */
static int finish_any(struct request_array array, int *index, int *flag, MPI_Status *status)
{
    if (!check_array(array, status) || !weft_check_status_pointer(status) ||
        !weft_check_pointer(index, "index"))
        return weft_raise(NULL);
    int found = find_done(array, !flag);
    if (found == BAD_HANDLE)
        return weft_raise(NULL);
    *index = found >= 0 ? found : MPI_UNDEFINED;
    if (flag)
        *flag = found != ALL_PENDING;

    struct failure failure = {0};
    if (found >= 0)
        finish(&array.handles[found], request_at(array, found), status, &failure);
    else if (found == NONE_ACTIVE)
        finish(&(MPI_Request){MPI_REQUEST_NULL}, NULL, status, &failure);
    return report(&failure, false);
}

WEFT_FORWARD(MPI_Waitany, (int count, MPI_Request requests[], int *index, MPI_Status *status),
             finish_any((struct request_array){count, requests}, index, NULL, status))

WEFT_API(MPI_Testany, int count, MPI_Request requests[], int *index, int *flag, MPI_Status *status)
{
    WEFT_ENTER;
    if (!weft_check_pointer(flag, "flag"))
        return weft_raise(NULL);
    return finish_any((struct request_array){count, requests}, index, flag, status);
}

static int finish_some(struct request_array array, bool waits, int *outcount, int *indices,
                       MPI_Status *statuses)
{
    if (!check_array(array, statuses) || !check_handles(array) ||
        !weft_check_pointer(outcount, "outcount") ||
        (array.count > 0 && !weft_check_pointer(indices, "indices")))
        return weft_raise(NULL);
    /* A program that keeps completing some requests must not starve the others. */
    weft_progress();
    int found = find_done(array, waits);
    *outcount = found == NONE_ACTIVE ? MPI_UNDEFINED : 0;

    struct failure failure = {0};
    for (int i = found; i >= 0 && i < array.count; i++) {
        struct weft_request *request = request_at(array, i);
        if (!is_done(array.handles[i], request))
            continue;
        finish_in_array(&array.handles[i], request, statuses, *outcount, &failure);
        indices[(*outcount)++] = i;
    }
    return report(&failure, true);
}

WEFT_FORWARD(MPI_Waitsome,
             (int incount, MPI_Request requests[], int *outcount, int indices[],
              MPI_Status *statuses),
             finish_some((struct request_array){incount, requests}, true, outcount, indices,
                         statuses))
WEFT_FORWARD(MPI_Testsome,
             (int incount, MPI_Request requests[], int *outcount, int indices[],
              MPI_Status *statuses),
             finish_some((struct request_array){incount, requests}, false, outcount, indices,
                         statuses))
