/* The entry points of reductions. */
#include "mpi/coll/forms.h"
#include "runtime/memory.h"

#include <stdlib.h>

/* MPI_IN_PLACE is for a member that receives, in an intracommunicator. */
static inline bool check_input(const struct weft_comm *comm, const void *sendbuf, void *recvbuf,
                               MPI_Count count, MPI_Datatype datatype, bool receives,
                               struct weft_collective *what)
{
    what->in_place = sendbuf == MPI_IN_PLACE && receives && !comm->remote_group;
    if (!weft_check_data(what->in_place ? recvbuf : sendbuf, count, datatype, &what->send.first))
        return false;
    what->bytes = what->send.first.bytes;
    return true;
}

static inline bool check_output(void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                                struct weft_collective *what)
{
    return weft_check_data(recvbuf, count, datatype, &what->recv.first) &&
           (what->in_place || weft_check_apart(what->send.first, what->recv.first));
}

/* Serves every reduction whose result is as long as its input. */
static int reduce(const struct weft_later *later, enum weft_collective_kind kind,
                  const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                  MPI_Op handle, int root, MPI_Comm comm)
{
    struct weft_comm *self;
    struct weft_collective what;
    struct weft_typed_op op;
    weft_collective_init(&what, kind);
    bool scans = kind == WEFT_SCAN || kind == WEFT_EXSCAN;
    if (!(scans ? weft_check_intracomm(comm, &self) : weft_check_comm(comm, &self)) ||
        (kind == WEFT_REDUCE && !weft_check_root(self, root, &what)))
        return weft_raise(self);
    if (what.root == WEFT_ROOT_BESIDE)
        return weft_collective_begin(later, self, &what);

    bool receives = kind != WEFT_REDUCE || weft_is_root(self, &what);
    if (!weft_check_op(handle, datatype, &op) ||
        (what.root != WEFT_ROOT_HERE &&
         !check_input(self, sendbuf, recvbuf, count, datatype, receives, &what)) ||
        (receives && (kind != WEFT_EXSCAN || self->rank != 0) &&
         !check_output(recvbuf, count, datatype, &what)))
        return weft_raise(self);
    what.bytes = weft_max(what.bytes, what.recv.first.bytes);
    what.reduction = &op.reduction;
    return weft_collective_begin(later, self, &what);
}

#define REDUCTION(count_type)                                                                      \
    const void *sendbuf, void *recvbuf, count_type count, MPI_Datatype datatype, MPI_Op op
#define ROOTED(count_type, unused) REDUCTION(count_type), int root, MPI_Comm comm
#define FOR_ALL(count_type, unused) REDUCTION(count_type), MPI_Comm comm
#define DATA sendbuf, recvbuf, count, datatype, op

WEFT_FORMS(Reduce, Ireduce, ROOTED, reduce, WEFT_REDUCE, DATA, root, comm)
WEFT_FORMS(Allreduce, Iallreduce, FOR_ALL, reduce, WEFT_ALLREDUCE, DATA, 0, comm)
WEFT_FORMS(Scan, Iscan, FOR_ALL, reduce, WEFT_SCAN, DATA, 0, comm)
WEFT_FORMS(Exscan, Iexscan, FOR_ALL, reduce, WEFT_EXSCAN, DATA, 0, comm)

static bool add_share(MPI_Count *total, MPI_Count count, int times)
{
    MPI_Count all;
    return weft_check_count(count) &&
           weft_require(!__builtin_mul_overflow(count, times, &all) &&
                            !__builtin_add_overflow(*total, all, total),
                        MPI_ERR_COUNT, "the counts add up to more than memory can hold.");
}

static bool check_shares(const struct weft_comm *comm, struct weft_integers counts,
                         const struct weft_datatype *type, struct weft_buffer *shares,
                         MPI_Count *total, MPI_Count *own)
{
    if (!weft_check_pointer(counts.array, "recvcounts"))
        return false;
    for (int member = 0; member < comm->size; member++) {
        MPI_Count count = weft_integer_at(counts, member);
        if (!add_share(total, count, 1))
            return false;
        shares[member] = weft_plain_buffer(NULL, (size_t)count * type->size);
    }
    *own = weft_integer_at(counts, comm->rank);
    return true;
}

/* The shares are `counts`, or else all are `count`. */
static int reduce_scatter(const struct weft_later *later, enum weft_collective_kind kind,
                          const void *sendbuf, void *recvbuf, MPI_Count count,
                          MPI_Datatype datatype, MPI_Op handle, struct weft_integers counts,
                          MPI_Comm comm)
{
    struct weft_comm *self;
    struct weft_collective what;
    struct weft_typed_op op;
    weft_collective_init(&what, kind);
    if (!weft_check_comm(comm, &self) || !weft_check_op(handle, datatype, &op))
        return weft_raise(self);
    what.reduction = &op.reduction;

    struct weft_buffer few[WEFT_FEW_BLOCKS], *shares = NULL;
    if (kind == WEFT_REDUCE_SCATTER)
        what.recv.each = shares =
            self->size <= WEFT_FEW_BLOCKS ? few : weft_alloc((size_t)self->size * sizeof *few);
    MPI_Count total = 0;
    bool sound = (shares ? check_shares(self, counts, op.type, shares, &total, &count)
                         : add_share(&total, count, self->size)) &&
                 check_input(self, sendbuf, recvbuf, total, datatype, true, &what) &&
                 check_output(recvbuf, count, datatype, &what);
    int result = sound ? weft_collective_begin(later, self, &what) : weft_raise(self);
    if (shares && shares != few)
        free(shares);
    return result;
}

#define SHARES(count_type, unused)                                                                 \
    const void *sendbuf, void *recvbuf, const count_type recvcounts[], MPI_Datatype datatype,      \
        MPI_Op op, MPI_Comm comm

WEFT_FORMS(Reduce_scatter, Ireduce_scatter, SHARES, reduce_scatter, WEFT_REDUCE_SCATTER, sendbuf,
           recvbuf, 0, datatype, op, WEFT_INTEGERS(recvcounts), comm)
WEFT_FORMS(Reduce_scatter_block, Ireduce_scatter_block, FOR_ALL, reduce_scatter,
           WEFT_REDUCE_SCATTER_BLOCK, DATA, (struct weft_integers){0}, comm)
