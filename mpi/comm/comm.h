/* Communicators, and the checks of ranks and tags. */
#ifndef WEFT_MPI_COMM_H
#define WEFT_MPI_COMM_H

#include "mpi/comm/group.h"

#include <limits.h>

/* A communicator owns WEFT_CONTEXTS contexts, from its own on. Each odd one is for a team. */
enum {
    WEFT_CONTEXT_CREATION = 2, /* exchanges among some members that make communicators */
    WEFT_CONTEXTS = 4
};

/* Neighbours are in the order of neighbourhood collectives, and may be MPI_PROC_NULL. */
struct weft_topology {
    size_t references;
    int kind; /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */
    int source_count, destination_count;
    int *sources, *destinations;
    union {
        struct {
            int count;
            int *sizes, *periodic;
        } grid;
        struct {
            int *index, *edges;
        } graph;
        struct {
            bool given;
            int *sources, *destinations;
        } weights;
    };
    int numbers[]; /* holds all of the arrays */
};

struct weft_comm {
    struct weft_object object;
    uint64_t context; /* of point-to-point messages; the same on both sides of an intercomm */
    const int *peers; /* the job rank of each rank that a message may name */
    int peer_count;
    int rank, size;
    struct weft_group *group;
    struct weft_group *remote_group; /* NULL in an intracommunicator */
    struct weft_team *team;
    struct weft_topology *topology;       /* or NULL */
    uint64_t next_context, contexts_left; /* agreed in advance, for its duplicates */
};

/* Leaves NULL in *comm on failure, so that weft_raise(*comm) is always right. */
static inline bool weft_check_comm(MPI_Comm handle, struct weft_comm **comm)
{
    *comm = weft_handle_find(&weft_objects[WEFT_COMM], weft_number_of(handle));
    return weft_check_handle(*comm != NULL, MPI_ERR_COMM, "communicator", handle, MPI_COMM_NULL);
}

static inline bool weft_check_intracomm(MPI_Comm handle, struct weft_comm **comm)
{
    return weft_check_comm(handle, comm) &&
           weft_require((*comm)->remote_group == NULL, MPI_ERR_COMM,
                        "this call does not take an intercommunicator.");
}

static inline bool weft_check_intercomm(MPI_Comm handle, struct weft_comm **comm)
{
    return weft_check_comm(handle, comm) &&
           weft_require((*comm)->remote_group != NULL, MPI_ERR_COMM,
                        "this call takes only an intercommunicator.");
}

/* Passes the rank of a peer alone: test for MPI_PROC_NULL and MPI_ANY_SOURCE where they may be. */
static inline bool weft_check_rank(const struct weft_comm *comm, int rank)
{
    return weft_require((unsigned)rank < (unsigned)comm->peer_count, MPI_ERR_RANK,
                        "there is no rank %d: the communicator's ranks are 0 to %d.", rank,
                        comm->peer_count - 1);
}

static inline bool weft_check_tag(int tag)
{
    return weft_require(tag >= 0, MPI_ERR_TAG, "the tag %d is negative.", tag);
}

static inline struct weft_comm *weft_comm_retain(struct weft_comm *comm)
{
    comm->object.references++;
    return comm;
}

void weft_comm_destroy(struct weft_comm *comm);

static inline void weft_comm_release(struct weft_comm *comm)
{
    if (weft_unlikely(--comm->object.references == 0))
        weft_comm_destroy(comm);
}

/* Collective: a private duplicate with no handle, as windows and files need; false as a check. */
bool weft_comm_duplicate(struct weft_comm *comm, struct weft_comm **copy);

/* For MPI_Init and MPI_Finalize. */
void weft_comms_open(void);
void weft_comms_close(void);

#endif
