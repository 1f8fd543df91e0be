/* How an entry point fails. A check returns false after recording an error class and a reason for
 * this thread; the entry point then returns what weft_raise returns. */
#ifndef WEFT_MPI_ERROR_H
#define WEFT_MPI_ERROR_H

#include "mpi/object.h"

__attribute__((cold)) WEFT_PRINTF(2) void weft_record_error(int class, const char *format, ...);

/* Records an error, and is false. */
#define weft_misuse(class, ...) (weft_record_error(class, __VA_ARGS__), false)

/* A check in one expression. */
#define weft_require(condition, class, ...)                                                        \
    (weft_likely(condition) || weft_misuse(class, __VA_ARGS__))

/* Records that a handle names nothing, or that MPI is not running. `what` is "communicator". */
__attribute__((cold)) void weft_record_bad_handle(int class, const char *what, uint32_t number,
                                                  uint32_t null_number);

/* The check that a handle's look-up has `found` something. */
#define weft_check_handle(found, class, what, handle, null)                                        \
    (weft_likely(found) ||                                                                         \
     (weft_record_bad_handle(class, what, weft_number_of(handle), weft_number_of(null)), false))

/* The class that stands for a failure below mpi/, whose reason is already recorded. */
__attribute__((cold)) int weft_class_of(weft_status status);

static inline bool weft_check_status(weft_status status)
{
    return weft_require(status == WEFT_OK, weft_class_of(status), "%s", weft_reason());
}

static inline bool weft_check_pointer(const void *pointer, const char *name)
{
    return weft_require(pointer != NULL, MPI_ERR_ARG, "the argument '%s' is NULL.", name);
}

static inline bool weft_check_count(MPI_Count count)
{
    return weft_require(count >= 0, MPI_ERR_COUNT, "the count %lld is negative.", (long long)count);
}

static inline bool weft_check_array(const void *array, int count, const char *name)
{
    return weft_require(count >= 0, MPI_ERR_ARG, "the length of '%s' is negative.", name) &&
           (count == 0 || weft_check_pointer(array, name));
}

/* For calls that take no handle: passes between MPI_Init and MPI_Finalize. */
bool weft_check_running(void);

/* The class that this thread recorded last. */
int weft_recorded_class(void);

/* Hands the recorded error to the object's handler, and returns its code if the job goes on.
 * NULL stands for an error that belongs to no object. */
__attribute__((cold)) int weft_raise_on(struct weft_object *object);

struct weft_comm;
static inline int weft_raise(struct weft_comm *comm)
{
    return weft_raise_on((struct weft_object *)comm);
}

/* Ends a call whose one result is an int, which goes to the argument called `name`. */
static inline int weft_answer(struct weft_comm *comm, int *out, const char *name, int value)
{
    if (!weft_check_pointer(out, name))
        return weft_raise(comm);
    *out = value;
    return MPI_SUCCESS;
}

/* Ends a call whose result is a string, cut to fit in `room` bytes, and its length. */
int weft_answer_text(struct weft_object *object, char *out, int *length, size_t room,
                     const char *text);

/* NULL if there is no such code. */
const char *weft_error_text(int code);

extern WEFT_INTERNAL int weft_last_used_code;

#endif
