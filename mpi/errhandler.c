/* Error handlers, and the raising of errors. */
#include "mpi/error.h"
#include "runtime/memory.h"

#include <stdlib.h>

typedef void handler_function(void *handle, int *code, ...);

struct weft_errhandler {
    uint32_t handle;
    enum weft_kind kind;
    size_t references;
    handler_function *function; /* NULL in the predefined ones */
};

static struct weft_errhandler returning = {weft_number_of(MPI_ERRORS_RETURN), 0, 0, NULL};
static struct weft_errhandler aborting = {weft_number_of(MPI_ERRORS_ABORT), 0, 0, NULL};
static struct weft_handles handlers = {.first = WEFT_FIRST_ERRHANDLER + 4};

struct weft_object weft_null_file = {
    .handle = weft_number_of(MPI_FILE_NULL), .kind = WEFT_FILE, .errhandler = &returning};

static void release(struct weft_errhandler *handler)
{
    if (handler != NULL && handler->function != NULL && --handler->references == 0) {
        weft_handle_remove(&handlers, handler->handle);
        free(handler);
    }
}

void weft_object_set_errhandler(struct weft_object *object, struct weft_errhandler *handler)
{
    if (handler != NULL)
        handler->references++;
    release(object->errhandler);
    object->errhandler = handler;
}

/* MPI-4 gives errors of no object to MPI_COMM_SELF, and older programs expect MPI_COMM_WORLD. */
static struct weft_object *default_object(void)
{
    const struct weft_handles *comms = &weft_objects[WEFT_COMM];
    struct weft_object *self = weft_handle_find(comms, weft_number_of(MPI_COMM_SELF));
    if (self != NULL && self->errhandler != NULL)
        return self;
    return weft_handle_find(comms, weft_number_of(MPI_COMM_WORLD));
}

int weft_raise_on(struct weft_object *object)
{
    int code = weft_recorded_class();
    if (object == NULL || object->kind == WEFT_DATATYPE)
        object = default_object();
    const struct weft_errhandler *handler = object ? object->errhandler : NULL;
    if (handler == NULL || handler == &aborting) {
        const char *text = weft_error_text(code);
        if (text == NULL || *text == '\0' || code == MPI_ERR_OTHER)
            weft_die(1, "%s", weft_reason());
        weft_die(1, "%s (%s)", weft_reason(), text);
    }
    if (handler->function != NULL) {
        /* Under either interface, a window's handle has the form of a communicator's. */
        MPI_Comm handle = weft_handle_as(MPI_Comm, object->handle);
        MPI_File file = weft_handle_as(MPI_File, object->handle);
        handler->function(object->kind == WEFT_FILE ? (void *)&file : &handle, &code);
    }
    return code;
}

static bool check_handler(MPI_Errhandler handle, struct weft_errhandler **handler)
{
    *handler = handle == MPI_ERRORS_RETURN  ? &returning
               : handle == MPI_ERRORS_ABORT ? &aborting
                                            : weft_handle_find(&handlers, weft_number_of(handle));
    return weft_check_handle(*handler != NULL || handle == MPI_ERRORS_ARE_FATAL, MPI_ERR_ERRHANDLER,
                             "error handler", handle, MPI_ERRHANDLER_NULL);
}

static bool check_owner(enum weft_kind kind, uint32_t number, struct weft_object **object)
{
    *object = &weft_null_file;
    return (kind == WEFT_FILE && number == weft_null_file.handle) ||
           weft_check_object(kind, number, object);
}

static int create(enum weft_kind kind, handler_function *function, MPI_Errhandler *handle)
{
    if (!weft_require(function != NULL, MPI_ERR_ARG, "the function is NULL.") ||
        !weft_check_pointer(handle, "errhandler"))
        return weft_raise(NULL);
    struct weft_errhandler *handler = weft_alloc(sizeof *handler);
    *handler = (struct weft_errhandler){weft_handle_add(&handlers, handler), kind, 1, function};
    *handle = weft_handle_as(MPI_Errhandler, handler->handle);
    return MPI_SUCCESS;
}

static int set(enum weft_kind kind, uint32_t number, MPI_Errhandler handle)
{
    struct weft_object *object;
    struct weft_errhandler *handler;
    if (!check_owner(kind, number, &object) || !check_handler(handle, &handler) ||
        !weft_require(handler == NULL || handler->function == NULL || handler->kind == kind,
                      MPI_ERR_ERRHANDLER, "the error handler was made for another kind of object."))
        return weft_raise_on(object);
    weft_object_set_errhandler(object, handler);
    return MPI_SUCCESS;
}

static int get(enum weft_kind kind, uint32_t number, MPI_Errhandler *handle)
{
    struct weft_object *object;
    if (!check_owner(kind, number, &object) || !weft_check_pointer(handle, "errhandler"))
        return weft_raise_on(object);
    *handle = MPI_ERRORS_ARE_FATAL;
    if (object->errhandler != NULL) {
        object->errhandler->references++;
        *handle = weft_handle_as(MPI_Errhandler, object->errhandler->handle);
    }
    return MPI_SUCCESS;
}

static int call(enum weft_kind kind, uint32_t number, int code)
{
    struct weft_object *object;
    if (!check_owner(kind, number, &object))
        return weft_raise(NULL);
    weft_record_error(code, "the program raised the error code %d.", code);
    weft_raise_on(object);
    return MPI_SUCCESS;
}

#define ERRHANDLER_CALLS(Kind, kind)                                                               \
    WEFT_FORWARD(MPI_##Kind##_create_errhandler,                                                   \
                 (MPI_##Kind##_errhandler_function * function, MPI_Errhandler * errhandler),       \
                 create(kind, (handler_function *)function, errhandler))                           \
    WEFT_FORWARD(MPI_##Kind##_set_errhandler, (MPI_##Kind handle, MPI_Errhandler errhandler),      \
                 set(kind, weft_number_of(handle), errhandler))                                    \
    WEFT_FORWARD(MPI_##Kind##_get_errhandler, (MPI_##Kind handle, MPI_Errhandler * errhandler),    \
                 get(kind, weft_number_of(handle), errhandler))                                    \
    WEFT_FORWARD(MPI_##Kind##_call_errhandler, (MPI_##Kind handle, int code),                      \
                 call(kind, weft_number_of(handle), code))

ERRHANDLER_CALLS(Comm, WEFT_COMM)
ERRHANDLER_CALLS(Win, WEFT_WINDOW)
ERRHANDLER_CALLS(File, WEFT_FILE)

WEFT_API(MPI_Errhandler_free, MPI_Errhandler *errhandler)
{
    WEFT_ENTER;
    struct weft_errhandler *handler;
    if (!weft_check_pointer(errhandler, "errhandler") || !check_handler(*errhandler, &handler))
        return weft_raise(NULL);
    release(handler);
    *errhandler = MPI_ERRHANDLER_NULL;
    return MPI_SUCCESS;
}

/* MPI-1's names, which older programs still use. */
WEFT_FORWARD(MPI_Errhandler_create,
             (MPI_Comm_errhandler_function * function, MPI_Errhandler *errhandler),
             create(WEFT_COMM, (handler_function *)function, errhandler))
WEFT_FORWARD(MPI_Errhandler_set, (MPI_Comm comm, MPI_Errhandler errhandler),
             set(WEFT_COMM, weft_number_of(comm), errhandler))
WEFT_FORWARD(MPI_Errhandler_get, (MPI_Comm comm, MPI_Errhandler *errhandler),
             get(WEFT_COMM, weft_number_of(comm), errhandler))
