/* What the three kinds of topology share. Ranks are never reordered. */
#ifndef WEFT_MPI_TOPOLOGY_H
#define WEFT_MPI_TOPOLOGY_H

#include "mpi/comm/create.h"
#include "runtime/memory.h"

/* The neighbours are left to fill in, and so are `more` numbers after them. */
static inline struct weft_topology *weft_topology_create(int kind, int sources, int destinations,
                                                         size_t more)
{
    size_t count = (size_t)sources + (size_t)destinations + more;
    struct weft_topology *topology = weft_alloc(sizeof *topology + count * sizeof(int));
    *topology = (struct weft_topology){.references = 1,
                                       .kind = kind,
                                       .source_count = sources,
                                       .destination_count = destinations,
                                       .sources = topology->numbers,
                                       .destinations = topology->numbers + sources};
    return topology;
}

static inline bool weft_check_topology(MPI_Comm handle, int kind, struct weft_comm **comm)
{
    return weft_check_comm(handle, comm) &&
           weft_require((*comm)->topology != NULL && (*comm)->topology->kind == kind,
                        MPI_ERR_TOPOLOGY, "the communicator has no %s topology.",
                        kind == MPI_CART    ? "Cartesian"
                        : kind == MPI_GRAPH ? "graph"
                                            : "distributed graph");
}

/* Collective: a communicator of the parent's first `size` ranks, which takes over the topology. */
static inline MPI_Comm weft_comm_with_topology(struct weft_comm *parent, int size,
                                               struct weft_topology *topology)
{
    struct weft_group *group = weft_group_begin(size);
    weft_group_add_all(group, size, parent->group->job_ranks);
    return weft_comm_derive(parent, weft_context_for_child(parent), group, NULL, topology);
}

/* Copies as many numbers as there is room for; false as a check. */
static inline bool weft_give_numbers(int *out, int room, const int *numbers, int count,
                                     const char *name)
{
    if (!weft_check_array(out, room < count ? room : count, name))
        return false;
    for (int i = 0; i < room && i < count; i++)
        out[i] = numbers[i];
    return true;
}

#endif
