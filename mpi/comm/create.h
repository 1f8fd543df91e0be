/* What the constructors of communicators share. */
#ifndef WEFT_MPI_CREATE_H
#define WEFT_MPI_CREATE_H

#include "coll/team.h"
#include "mpi/comm/comm.h"
#include "mpi/types/datatype.h"

static inline struct weft_buffer weft_numbers(const void *first, size_t count, MPI_Datatype type)
{
    return weft_typed_buffer(first, count, weft_datatype_find(weft_number_of(type)));
}

/* The first of so many communicators' contexts, which no process will ever give out again. */
uint64_t weft_contexts_reserve(uint64_t count);

/* Collective, though it seldom communicates: the context of the next child. Children of one call
 * share it, which is safe because they have no member in common. */
uint64_t weft_context_for_child(struct weft_comm *parent);

/* Takes over a reference to each group; `remote_group` may be NULL. The communicator has the
 * parent's error handler and no handle. It is not ready for use before weft_comm_connect. */
struct weft_comm *weft_comm_create(const struct weft_comm *parent, struct weft_group *group,
                                   struct weft_group *remote_group);
void weft_comm_connect(struct weft_comm *comm, uint64_t context);

/* Gives a communicator its handle. */
MPI_Comm weft_comm_publish(struct weft_comm *comm);

/* All three steps, and takes over a topology that may be NULL. Where this process is not in the
 * group, or the remote group is empty, releases them all and gives MPI_COMM_NULL. */
MPI_Comm weft_comm_derive(const struct weft_comm *parent, uint64_t context,
                          struct weft_group *group, struct weft_group *remote_group,
                          struct weft_topology *topology);

#endif
