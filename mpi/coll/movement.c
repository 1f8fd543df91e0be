/* The entry points of collectives that only move data. */
#include "mpi/coll/forms.h"
#include "runtime/memory.h"

#include <stdlib.h>

static int barrier(const struct weft_later *later, MPI_Comm comm)
{
    struct weft_comm *self;
    struct weft_collective what;
    weft_collective_init(&what, WEFT_BARRIER);
    if (!weft_check_comm(comm, &self))
        return weft_raise(self);
    return weft_collective_begin(later, self, &what);
}

WEFT_SPECIALIZED
WEFT_FORMS_OF_WIDTH(Barrier, Ibarrier, , MPI_Comm comm, barrier, comm)

static int bcast(const struct weft_later *later, void *buffer, MPI_Count count,
                 MPI_Datatype datatype, int root, MPI_Comm comm)
{
    struct weft_comm *self;
    struct weft_collective what;
    weft_collective_init(&what, WEFT_BCAST);
    if (!weft_check_comm(comm, &self) || !weft_check_root(self, root, &what) ||
        (what.root != WEFT_ROOT_BESIDE &&
         !weft_check_data(buffer, count, datatype, &what.recv.first)))
        return weft_raise(self);
    what.bytes = what.recv.first.bytes;
    return weft_collective_begin(later, self, &what);
}

#define BCAST(count_type, unused)                                                                  \
    void *buffer, count_type count, MPI_Datatype datatype, int root, MPI_Comm comm

WEFT_FORMS(Bcast, Ibcast, BCAST, bcast, buffer, count, datatype, root, comm)

/* The user's words for what is sent or received: for one block, or for one for each peer. */
struct side {
    enum { ONE, EVEN, VARIED, TYPED } shape;
    const void *address;
    MPI_Count count;
    MPI_Datatype type;
    const struct arrays *arrays;
};

struct arrays {
    struct weft_integers counts, displacements;
    const MPI_Datatype *types;
};

/* Room for the blocks of a side that vary. */
struct listing {
    struct weft_buffer *many;
    struct weft_buffer few[WEFT_FEW_BLOCKS];
};

static bool check_varied(const struct side *side, int peers, struct weft_buffer *each)
{
    struct weft_datatype *type = NULL;
    if (peers > 0 &&
        !weft_require(side->arrays->counts.array && side->arrays->displacements.array &&
                          (side->shape == VARIED || side->arrays->types),
                      MPI_ERR_ARG, "an array of counts, displacements or types is NULL."))
        return false;
    if (side->shape == VARIED && !weft_check_committed(side->type, &type))
        return false;
    for (int peer = 0; peer < peers; peer++) {
        MPI_Count count = weft_integer_at(side->arrays->counts, peer);
        ptrdiff_t offset;
        if (count == 0)
            each[peer] = weft_plain_buffer(NULL, 0);
        else if (!weft_check_data(side->address, count,
                                  type ? side->type : side->arrays->types[peer], &each[peer]))
            return false;
        if (!weft_require(
                !__builtin_mul_overflow(weft_integer_at(side->arrays->displacements, peer),
                                        type ? type->extent : 1, &offset),
                MPI_ERR_ARG, "displacement %d is beyond what memory can hold.", peer))
            return false;
        each[peer].base = weft_displace(each[peer].base, offset);
    }
    return true;
}

static inline bool check_side(const struct side *side, int peers, struct weft_blocks *blocks,
                              struct listing *listing)
{
    if (side->shape == ONE || side->shape == EVEN) {
        if (!weft_check_data(side->address, side->count, side->type, &blocks->first))
            return false;
        if (side->shape == EVEN)
            blocks->stride =
                weft_unlikely(blocks->first.layout)
                    ? side->count * weft_datatype_find(weft_number_of(side->type))->extent
                    : (ptrdiff_t)blocks->first.bytes;
        return true;
    }
    if (peers > WEFT_FEW_BLOCKS)
        listing->many = weft_alloc((size_t)peers * sizeof *listing->many);
    struct weft_buffer *each = listing->many ? listing->many : listing->few;
    blocks->each = each;
    return check_varied(side, peers, each);
}

static bool check_neighbors(const struct weft_comm *comm, struct weft_neighbors *neighbors)
{
    const struct weft_topology *topology = comm->topology;
    if (!weft_require(topology, MPI_ERR_TOPOLOGY,
                      "the communicator has no topology. Make one with MPI_Cart_create or "
                      "MPI_Dist_graph_create."))
        return false;
    *neighbors = (struct weft_neighbors){topology->source_count, topology->destination_count,
                                         topology->sources, topology->destinations,
                                         topology->kind == MPI_CART};
    return true;
}

static inline bool is_gather(enum weft_collective_kind kind)
{
    return kind == WEFT_GATHER || kind == WEFT_GATHERV;
}

static inline bool is_scatter(enum weft_collective_kind kind)
{
    return kind == WEFT_SCATTER || kind == WEFT_SCATTERV;
}

/* For a member that both sends and receives in an intracommunicator. */
static inline bool check_own_block(int rank, const struct side *send, struct weft_collective *what)
{
    if (what->in_place) {
        if (is_scatter(what->kind))
            what->recv.first = weft_block(&what->send, rank);
        else if (send->shape == ONE)
            what->send.first = weft_block(&what->recv, rank);
        else
            what->send = what->recv;
        return true;
    }
    struct weft_buffer sent = weft_block(&what->send, rank), taken = weft_block(&what->recv, rank);
    return weft_require(sent.bytes == taken.bytes,
                        sent.bytes > taken.bytes ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT,
                        "this rank sends itself %zu bytes, but expects %zu. The send and receive "
                        "counts are both for one rank's block.",
                        sent.bytes, taken.bytes) &&
           weft_check_apart(sent, taken);
}

/* Buffers that are given as one meet in their first blocks, if both of those have a peer. */
static inline bool check_first_blocks(const struct weft_collective *what)
{
    const struct weft_neighbors *near = what->neighbors;
    if (near && (near->target_count == 0 || near->source_count == 0 || near->targets[0] < 0 ||
                 near->sources[0] < 0))
        return true;
    return weft_check_apart(weft_block(&what->send, 0), weft_block(&what->recv, 0));
}

static inline size_t shared_size(const struct weft_comm *comm, const struct weft_collective *what)
{
    size_t total = 0;
    switch (what->kind) {
    case WEFT_GATHER:
    case WEFT_SCATTER:
    case WEFT_ALLGATHER:
    case WEFT_ALLTOALL:
        return weft_max(what->send.first.bytes, what->recv.first.bytes);
    case WEFT_ALLGATHERV:
        for (int peer = 0; peer < comm->peer_count; peer++)
            total += what->recv.each[peer].bytes;
        return total;
    default:
        return 0;
    }
}

static int move(const struct weft_later *later, enum weft_collective_kind kind,
                const struct side *send, const struct side *recv, int root, MPI_Comm comm)
{
    struct weft_comm *self;
    struct weft_collective what;
    struct weft_neighbors neighbors;
    bool to_neighbors = kind >= WEFT_NEIGHBOR_ALLGATHER;
    weft_collective_init(&what, kind);
    if (!weft_check_comm(comm, &self) || (to_neighbors && !check_neighbors(self, &neighbors)) ||
        ((is_gather(kind) || is_scatter(kind)) && !weft_check_root(self, root, &what)))
        return weft_raise(self);
    if (to_neighbors)
        what.neighbors = &neighbors;

    bool sends = is_scatter(kind) ? weft_is_root(self, &what) : what.root >= 0;
    bool receives = is_gather(kind) ? weft_is_root(self, &what) : what.root >= 0;
    bool has_own_block = sends && receives && !self->remote_group && !to_neighbors;
    what.in_place = has_own_block && (is_scatter(kind) ? recv : send)->address == MPI_IN_PLACE;
    if (what.in_place)
        *(is_scatter(kind) ? &receives : &sends) = false;

    struct listing sent, taken;
    sent.many = taken.many = NULL;
    /* Where both sides have one shape, the check of the own block covers the first. */
    bool sound =
        (!sends || check_side(send, to_neighbors ? neighbors.target_count : self->peer_count,
                              &what.send, &sent)) &&
        (!receives || check_side(recv, to_neighbors ? neighbors.source_count : self->peer_count,
                                 &what.recv, &taken)) &&
        (!sends || !receives || (has_own_block && send->shape == recv->shape) ||
         check_first_blocks(&what)) &&
        (!has_own_block || check_own_block(self->rank, send, &what));
    if (sound)
        what.bytes = shared_size(self, &what);
    int result = sound ? weft_collective_begin(later, self, &what) : weft_raise(self);
    if (sent.many || taken.many) {
        free(sent.many);
        free(taken.many);
    }
    return result;
}

/* The parameters of a side of each shape, and the side made from them. */
#define EVEN_OF(side, C, D) void *side##buf, C side##count, MPI_Datatype side##type
#define VARIED_OF(side, C, D)                                                                      \
    void *side##buf, const C side##counts[], const D side##displs[], MPI_Datatype side##type
#define TYPED_OF(side, C, D)                                                                       \
    void *side##buf, const C side##counts[], const D side##displs[],                               \
        const MPI_Datatype side##types[]

#define ARRAYS(name, types)                                                                        \
    (&(struct arrays){WEFT_INTEGERS(name##counts), WEFT_INTEGERS(name##displs), types})
#define ONE_IN(name) (&(struct side){ONE, name##buf, name##count, name##type, NULL})
#define EVEN_IN(name) (&(struct side){EVEN, name##buf, name##count, name##type, NULL})
#define VARIED_IN(name) (&(struct side){VARIED, name##buf, 0, name##type, ARRAYS(name, NULL)})
#define TYPED_IN(name)                                                                             \
    (&(struct side){TYPED, name##buf, 0, MPI_DATATYPE_NULL, ARRAYS(name, name##types)})

#define MOVEMENT(Name, Iname, kind, SEND, RECV, PARAMETERS, root)                                  \
    WEFT_FORMS(Name, Iname, PARAMETERS, move, kind, SEND##_IN(send), RECV##_IN(recv), root, comm)

#define ROOTED(SEND, RECV, C, D) const SEND(send, C, D), RECV(recv, C, D), int root, MPI_Comm comm
#define FOR_ALL(SEND, RECV, C, D) const SEND(send, C, D), RECV(recv, C, D), MPI_Comm comm
#define ROOTED_EVEN(C, D) ROOTED(EVEN_OF, EVEN_OF, C, D)
#define GATHERV(C, D) ROOTED(EVEN_OF, VARIED_OF, C, D)
#define SCATTERV(C, D) ROOTED(VARIED_OF, EVEN_OF, C, D)
#define ALL_EVEN(C, D) FOR_ALL(EVEN_OF, EVEN_OF, C, D)
#define ALLGATHERV(C, D) FOR_ALL(EVEN_OF, VARIED_OF, C, D)
#define ALLTOALLV(C, D) FOR_ALL(VARIED_OF, VARIED_OF, C, D)
#define ALLTOALLW(C, D) FOR_ALL(TYPED_OF, TYPED_OF, C, D)
#define NEIGHBORW(C, D) FOR_ALL(TYPED_OF, TYPED_OF, C, MPI_Aint)

MOVEMENT(Gather, Igather, WEFT_GATHER, ONE, EVEN, ROOTED_EVEN, root)
MOVEMENT(Gatherv, Igatherv, WEFT_GATHERV, ONE, VARIED, GATHERV, root)
MOVEMENT(Scatter, Iscatter, WEFT_SCATTER, EVEN, ONE, ROOTED_EVEN, root)
MOVEMENT(Scatterv, Iscatterv, WEFT_SCATTERV, VARIED, ONE, SCATTERV, root)
MOVEMENT(Allgather, Iallgather, WEFT_ALLGATHER, ONE, EVEN, ALL_EVEN, 0)
MOVEMENT(Allgatherv, Iallgatherv, WEFT_ALLGATHERV, ONE, VARIED, ALLGATHERV, 0)
MOVEMENT(Alltoall, Ialltoall, WEFT_ALLTOALL, EVEN, EVEN, ALL_EVEN, 0)
MOVEMENT(Alltoallv, Ialltoallv, WEFT_ALLTOALLV, VARIED, VARIED, ALLTOALLV, 0)
MOVEMENT(Alltoallw, Ialltoallw, WEFT_ALLTOALLW, TYPED, TYPED, ALLTOALLW, 0)
MOVEMENT(Neighbor_allgather, Ineighbor_allgather, WEFT_NEIGHBOR_ALLGATHER, ONE, EVEN, ALL_EVEN, 0)
MOVEMENT(Neighbor_allgatherv, Ineighbor_allgatherv, WEFT_NEIGHBOR_ALLGATHERV, ONE, VARIED,
         ALLGATHERV, 0)
MOVEMENT(Neighbor_alltoall, Ineighbor_alltoall, WEFT_NEIGHBOR_ALLTOALL, EVEN, EVEN, ALL_EVEN, 0)
MOVEMENT(Neighbor_alltoallv, Ineighbor_alltoallv, WEFT_NEIGHBOR_ALLTOALLV, VARIED, VARIED,
         ALLTOALLV, 0)
MOVEMENT(Neighbor_alltoallw, Ineighbor_alltoallw, WEFT_NEIGHBOR_ALLTOALLW, TYPED, TYPED, NEIGHBORW,
         0)
