/* How an entry point is defined. The build reads the prototypes of mpi.h and the Fortran bindings
 * from these definitions, so parameters have names that suit C++ and mpi/fortran/generate.awk.
 *
 *     WEFT_API(MPI_Comm_rank, MPI_Comm comm, int *rank)
 *     {
 *         WEFT_ENTER;
 *         struct weft_comm *self;
 *         if (!weft_check_comm(comm, &self) || !weft_check_pointer(rank, "rank"))
 *             return weft_raise(self);
 *         ...
 *     }
 *
 * The library never calls its own MPI_ or PMPI_ names: forms of a call share a static body. */
#ifndef WEFT_MPI_ENTRY_H
#define WEFT_MPI_ENTRY_H

#include "mpi/include/constants.h"
#include "mpi/include/types.h"
#include "runtime/message.h"
#include "transports/engine/lock.h"

/* Begins the definition of PMPI_x, and makes MPI_x its weak alias. */
#define WEFT_API(name, ...) WEFT_API_RETURNING(int, name, (__VA_ARGS__))
#define WEFT_API_RETURNING(type, name, parameters)                                                 \
    __attribute__((visibility("default"))) type P##name parameters;                                \
    __attribute__((weak, alias("P" #name), visibility("default"))) type name parameters;           \
    type P##name parameters

/* Opens an entry point: names the call for messages, and holds the lock until it returns. */
#define WEFT_ENTER                                                                                 \
    weft_current_call = &__func__[1];                                                              \
    WEFT_LOCK_SCOPE

/* A whole entry point that only hands its arguments to a body which other calls share:
 *     WEFT_FORWARD(MPI_Comm_free, (MPI_Comm *comm), free_comm(comm, false)) */
#define WEFT_FORWARD(name, parameters, ...)                                                        \
    WEFT_API_RETURNING(int, name, parameters)                                                      \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        return __VA_ARGS__;                                                                        \
    }

#define WEFT_UNUSED __attribute__((unused))

/* Marks the declaration of a variable, so that code reaches it without the offset table. */
#define WEFT_INTERNAL __attribute__((visibility("hidden")))

#endif
