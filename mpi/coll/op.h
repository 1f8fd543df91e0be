/* Reduction operations. */
#ifndef WEFT_MPI_OP_H
#define WEFT_MPI_OP_H

#include "coll/reduction.h"
#include "mpi/types/datatype.h"

/* WEFT_OP_USER for any handle that is not predefined, valid or not. */
static inline enum weft_operation weft_operation_of(MPI_Op op)
{
#ifdef MPI_ABI
    const MPI_Op handles[WEFT_OP_USER] = {MPI_MAX,    MPI_MIN,    MPI_SUM,     MPI_PROD, MPI_LAND,
                                          MPI_BAND,   MPI_LOR,    MPI_BOR,     MPI_LXOR, MPI_BXOR,
                                          MPI_MINLOC, MPI_MAXLOC, MPI_REPLACE, MPI_NO_OP};
#pragma GCC unroll 16
    for (int i = 0; i < WEFT_OP_USER; i++)
        if (op == handles[i])
            return (enum weft_operation)i;
    return WEFT_OP_USER;
#else
    uint32_t index = weft_number_of(op) - WEFT_FIRST_OP;
    return index < WEFT_OP_USER ? (enum weft_operation)index : WEFT_OP_USER;
#endif
}

struct weft_user_op {
    MPI_User_function *function;
    MPI_User_function_c *large_function; /* if there is no other */
    bool commutative;
};

/* An operation with the datatype that it works on. A copy outlives the operation's handle. */
struct weft_typed_op {
    struct weft_reduction reduction;
    struct weft_datatype *type;
    struct weft_user_op user;
};

bool weft_check_other_op(MPI_Op handle, struct weft_typed_op *op);

static inline bool weft_check_op(MPI_Op handle, MPI_Datatype datatype, struct weft_typed_op *op)
{
    enum weft_operation operation = weft_operation_of(handle);
    if (!weft_check_committed(datatype, &op->type))
        return false;
    if (weft_unlikely(operation >= WEFT_OP_REPLACE ||
                      !weft_elements[op->type->element].kernels[operation]))
        return weft_check_other_op(handle, op);
    op->reduction = weft_predefined_reduction(operation, op->type->element);
    return true;
}

#endif
