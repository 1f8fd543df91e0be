/* What collective entry points share: their six forms, and how a checked call is carried out. */
#ifndef WEFT_MPI_COLL_FORMS_H
#define WEFT_MPI_COLL_FORMS_H

#include "coll/pair.h"
#include "mpi/coll/op.h"
#include "mpi/comm/comm.h"

/* How a call that does not block ends. A blocking call has NULL in its place. */
struct weft_later {
    enum weft_collective_form form;
    MPI_Info info;
    MPI_Request *request;
};

/* Lists of this many blocks fit on the stack. */
enum { WEFT_FEW_BLOCKS = 64 };

#define WEFT_FORMS_OF_WIDTH(Name, Iname, width, parameters, body, ...)                             \
    WEFT_FORWARD(MPI_##Name##width, (parameters), body(NULL, __VA_ARGS__))                         \
    WEFT_FORWARD(                                                                                  \
        MPI_##Iname##width, (parameters, MPI_Request * request),                                   \
        body(&(struct weft_later){WEFT_NONBLOCKING, MPI_INFO_NULL, request}, __VA_ARGS__))         \
    WEFT_FORWARD(MPI_##Name##_init##width, (parameters, MPI_Info info, MPI_Request * request),     \
                 body(&(struct weft_later){WEFT_PERSISTENT, info, request}, __VA_ARGS__))

/* Gives the first form a copy of the body, from which all that it does not need falls away. */
#define WEFT_SPECIALIZED __attribute__((flatten))

/* Defines MPI_Name, MPI_Iname, MPI_Name_init and their large-count forms, as body(later, ...).
 * PARAMETERS(count_type, displacement_type) gives the parameters of the first. */
#define WEFT_FORMS(Name, Iname, PARAMETERS, body, ...)                                             \
    WEFT_SPECIALIZED                                                                               \
    WEFT_FORMS_OF_WIDTH(Name, Iname, , PARAMETERS(int, int), body, __VA_ARGS__)                    \
    WEFT_FORMS_OF_WIDTH(Name, Iname, _c, PARAMETERS(MPI_Count, MPI_Aint), body, __VA_ARGS__)

/* Makes the request. Copies the neighbours, and the typed op that holds the reduction. */
int weft_collective_defer(const struct weft_later *later, struct weft_comm *comm,
                          struct weft_collective *what);

/* A description stays in registers only if its address never leaves the entry point. So functions
 * out of line get a copy, here and in the next. */
static inline int weft_collective_begin(const struct weft_later *later, struct weft_comm *comm,
                                        struct weft_collective *what)
{
    if (!later && weft_pair_run_short(comm->team, what))
        return MPI_SUCCESS;
    struct weft_collective copy = *what;
    if (later)
        return weft_collective_defer(later, comm, &copy);
    weft_collective_run(comm->team, &copy);
    return MPI_SUCCESS;
}

static inline bool weft_check_data(const void *address, MPI_Count count, MPI_Datatype datatype,
                                   struct weft_buffer *data)
{
    if (weft_unlikely(!weft_is_plain_buffer(address, count, datatype, data))) {
        struct weft_buffer copy;
        if (!weft_check_any_buffer(address, count, datatype, &copy))
            return false;
        *data = (struct weft_buffer){copy.base, copy.bytes, copy.layout};
    }
    return true;
}

/* Field by field: a compiler clears the whole with a string instruction that is slow to start. */
static inline void weft_collective_init(struct weft_collective *what,
                                        enum weft_collective_kind kind)
{
    what->kind = (uint8_t)kind;
    what->form = WEFT_BLOCKING;
    what->in_place = false;
    what->root = 0;
    what->bytes = 0;
    what->send = (struct weft_blocks){0};
    what->recv = (struct weft_blocks){0};
    what->reduction = NULL;
    what->neighbors = NULL;
}

static inline bool weft_check_root(const struct weft_comm *comm, int root,
                                   struct weft_collective *what)
{
    if (comm->remote_group && (root == MPI_ROOT || root == MPI_PROC_NULL)) {
        what->root = root == MPI_ROOT ? WEFT_ROOT_HERE : WEFT_ROOT_BESIDE;
        return true;
    }
    what->root = root;
    return weft_require((unsigned)root < (unsigned)comm->peer_count, MPI_ERR_ROOT,
                        "the root is %d, but the communicator's ranks are 0 to %d.", root,
                        comm->peer_count - 1);
}

static inline bool weft_is_root(const struct weft_comm *comm, const struct weft_collective *what)
{
    return what->root == (comm->remote_group ? WEFT_ROOT_HERE : comm->rank);
}

/* Refuses an input and an output that start at one byte. A buffer that means nothing on this rank
 * is empty; and from one base, such as MPI_BOTTOM, different layouts may keep apart. */
static inline bool weft_check_apart(struct weft_buffer in, struct weft_buffer out)
{
    return weft_likely(in.base != out.base) ||
           weft_require(in.layout != out.layout || in.bytes == 0 || out.bytes == 0, MPI_ERR_BUFFER,
                        "the send and receive buffers are the same memory. Use two buffers, or "
                        "MPI_IN_PLACE where the call takes it.");
}

#endif
