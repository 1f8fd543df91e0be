#include "mpi/coll/op.h"

#include "mpi/coll/forms.h"
#include "runtime/memory.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static struct weft_handles user_ops = {.first = WEFT_FIRST_USER_OP};

static bool check_user_op(MPI_Op handle, struct weft_user_op **op)
{
    *op = weft_handle_find(&user_ops, weft_number_of(handle));
    return weft_check_handle(*op != NULL, MPI_ERR_OP, "operation", handle, MPI_OP_NULL);
}

/* inout = in OP inout, on elements as they lie in the user's memory. */
static void call_user(const struct weft_typed_op *op, const void *in, void *inout, size_t count)
{
    while (count > 0) {
        MPI_Datatype type = weft_handle_as(MPI_Datatype, op->type->object.handle);
        size_t now = op->user.function ? weft_min(count, INT_MAX) : count;
        if (op->user.function)
            op->user.function((void *)in, inout, &(int){(int)now}, &type);
        else
            op->user.large_function((void *)in, inout, &(MPI_Count){(MPI_Count)now}, &type);
        in = weft_displace(in, (ptrdiff_t)now * op->type->extent);
        inout = weft_displace(inout, (ptrdiff_t)now * op->type->extent);
        count -= now;
    }
}

/* Unpacks a stream into new memory, which holds whole elements, since users copy their padding. */
static void *spread_out(const struct weft_datatype *type, const void *stream, size_t count,
                        struct weft_buffer *spread)
{
    enum { ALIGNMENT = 16 };
    ptrdiff_t last = (ptrdiff_t)(count - 1) * type->extent;
    ptrdiff_t low = type->true_lb + (last < 0 ? last : 0);
    ptrdiff_t high = type->true_lb + type->true_extent + (last > 0 ? last : 0);
    low -= (ptrdiff_t)((size_t)low % ALIGNMENT);
    void *memory = weft_alloc((size_t)(high - low + labs(type->extent)));
    *spread = (struct weft_buffer){weft_displace(memory, -low), count * type->size, type->layout};
    weft_unpack(spread, 0, stream, spread->bytes);
    return memory;
}

static void combine_for_user(const struct weft_reduction *reduction, void *out, const void *left,
                             const void *right, size_t bytes)
{
    const struct weft_typed_op *op = weft_container_of(reduction, struct weft_typed_op, reduction);
    const struct weft_datatype *type = op->type;
    size_t count = bytes / type->size;
    if (!type->dense) {
        struct weft_buffer in, inout;
        void *in_memory = spread_out(type, left, count, &in);
        void *inout_memory = spread_out(type, right, count, &inout);
        call_user(op, in.base, inout.base, count);
        weft_pack(&inout, 0, out, bytes);
        free(inout_memory);
        free(in_memory);
        return;
    }

    _Alignas(16) char room[256];
    char *inout = out != left ? out : bytes <= sizeof room ? room : weft_alloc(bytes);
    if (inout != right)
        memcpy(inout, right, bytes);
    call_user(op, weft_displace(left, -type->true_lb), weft_displace(inout, -type->true_lb), count);
    if (inout != out) {
        memcpy(out, inout, bytes);
        if (inout != room)
            free(inout);
    }
}

bool weft_check_other_op(MPI_Op handle, struct weft_typed_op *op)
{
    enum weft_operation operation = weft_operation_of(handle);
    if (operation == WEFT_OP_REPLACE || operation == WEFT_OP_NO_OP)
        return weft_misuse(MPI_ERR_OP, "%s is only for one-sided calls.",
                           weft_operation_names[operation]);
    if (operation != WEFT_OP_USER) {
        const char *name = op->type->object.name;
        return weft_misuse(MPI_ERR_OP,
                           "%s is not defined for %s. Use a datatype that it applies to, or an "
                           "operation made with MPI_Op_create.",
                           weft_operation_names[operation], name && *name ? name : "this datatype");
    }
    struct weft_user_op *user;
    if (!check_user_op(handle, &user))
        return false;
    op->user = *user;
    op->reduction = (struct weft_reduction){
        .combine = combine_for_user, .operation = WEFT_OP_USER, .commutative = user->commutative};
    return true;
}

static int create(struct weft_user_op user, MPI_Op *op)
{
    if (!weft_check_running() || !weft_check_pointer(op, "op") ||
        !weft_require(user.function || user.large_function, MPI_ERR_ARG,
                      "the argument 'user_fn' is NULL."))
        return weft_raise(NULL);
    *op = weft_handle_as(MPI_Op, weft_handle_add(&user_ops, weft_copy(&user, sizeof user)));
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Op_create, (MPI_User_function * user_fn, int commute, MPI_Op *op),
             create((struct weft_user_op){user_fn, NULL, commute != 0}, op))
WEFT_FORWARD(MPI_Op_create_c, (MPI_User_function_c * user_fn, int commute, MPI_Op *op),
             create((struct weft_user_op){NULL, user_fn, commute != 0}, op))

WEFT_API(MPI_Op_free, MPI_Op *op)
{
    WEFT_ENTER;
    struct weft_user_op *user;
    if (!weft_check_pointer(op, "op") ||
        !weft_require(weft_operation_of(*op) == WEFT_OP_USER, MPI_ERR_OP,
                      "a predefined operation cannot be freed.") ||
        !check_user_op(*op, &user))
        return weft_raise(NULL);
    weft_handle_remove(&user_ops, weft_number_of(*op));
    free(user);
    *op = MPI_OP_NULL;
    return MPI_SUCCESS;
}

WEFT_API(MPI_Op_commutative, MPI_Op op, int *commute)
{
    WEFT_ENTER;
    enum weft_operation operation = weft_operation_of(op);
    struct weft_user_op *user = NULL;
    if (!weft_check_pointer(commute, "commute") ||
        (operation == WEFT_OP_USER && !check_user_op(op, &user)))
        return weft_raise(NULL);
    *commute = user ? user->commutative : operation < WEFT_OP_REPLACE;
    return MPI_SUCCESS;
}

static void combine_in_strips(const struct weft_reduction *reduction, const struct weft_buffer *in,
                              const struct weft_buffer *inout)
{
    char left[4096], right[sizeof left];
    size_t most = weft_cut_at(reduction, sizeof left, in->bytes);
    for (size_t offset = 0; offset < in->bytes; offset += most) {
        size_t bytes = weft_min(most, in->bytes - offset);
        weft_pack(in, offset, left, bytes);
        weft_pack(inout, offset, right, bytes);
        weft_combine(reduction, right, left, right, bytes);
        weft_unpack(inout, offset, right, bytes);
    }
}

static int reduce_local(const void *inbuf, void *inoutbuf, MPI_Count count, MPI_Datatype datatype,
                        MPI_Op handle)
{
    struct weft_buffer in, inout;
    struct weft_typed_op op;
    if (!weft_check_buffer(inbuf, count, datatype, &in) ||
        !weft_check_buffer(inoutbuf, count, datatype, &inout) ||
        !weft_check_op(handle, datatype, &op) || !weft_check_apart(in, inout))
        return weft_raise(NULL);
    if (op.reduction.operation == WEFT_OP_USER)
        call_user(&op, inbuf, inoutbuf, (size_t)count);
    else if (in.layout)
        combine_in_strips(&op.reduction, &in, &inout);
    else
        weft_combine(&op.reduction, inout.base, in.base, inout.base, in.bytes);
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Reduce_local,
             (const void *inbuf, void *inoutbuf, int count, MPI_Datatype datatype, MPI_Op op),
             reduce_local(inbuf, inoutbuf, count, datatype, op))
WEFT_FORWARD(MPI_Reduce_local_c,
             (const void *inbuf, void *inoutbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op),
             reduce_local(inbuf, inoutbuf, count, datatype, op))
