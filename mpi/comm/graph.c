/* Graph topologies: those that every rank knows whole, and distributed ones. */
#include "mpi/comm/topology.h"
#include "mpi/info.h"

#include <stdlib.h>

static int *copy_numbers(int *to, const int *from, int count)
{
    for (int i = 0; i < count; i++)
        to[i] = from[i];
    return to + count;
}

static bool check_ranks(const int *ranks, int count, int size, const char *name)
{
    if (!weft_check_array(ranks, count, name))
        return false;
    for (int i = 0; i < count; i++)
        if (!weft_require(ranks[i] >= 0 && ranks[i] < size, MPI_ERR_RANK,
                          "%s[%d] is %d, which is no rank among %d.", name, i, ranks[i], size))
            return false;
    return true;
}

static int first_edge(const int *index, int node)
{
    return node > 0 ? index[node - 1] : 0;
}

static bool check_graph(const struct weft_comm *comm, int nodes, const int *index, const int *edges)
{
    if (!weft_check_array(index, nodes, "index") ||
        !weft_require(nodes <= comm->size, MPI_ERR_ARG,
                      "the graph has more nodes than the communicator's %d ranks.", comm->size))
        return false;
    for (int i = 0; i < nodes; i++)
        if (!weft_require(index[i] >= first_edge(index, i), MPI_ERR_ARG,
                          "index[%d] is less than the sum before it.", i))
            return false;
    return check_ranks(edges, first_edge(index, nodes), nodes, "edges");
}

WEFT_API(MPI_Graph_create, MPI_Comm comm, int nodes, const int index[], const int edges[],
         WEFT_UNUSED int reorder, MPI_Comm *result)
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_intracomm(comm, &self) || !check_graph(self, nodes, index, edges) ||
        !weft_check_pointer(result, "comm_graph"))
        return weft_raise(self);
    int edge_count = first_edge(index, nodes);
    struct weft_topology *topology =
        weft_topology_create(MPI_GRAPH, 0, 0, (size_t)nodes + (size_t)edge_count);
    topology->graph.index = topology->numbers;
    topology->graph.edges = copy_numbers(topology->graph.index, index, nodes);
    copy_numbers(topology->graph.edges, edges, edge_count);
    if (self->rank < nodes) {
        int first = first_edge(index, self->rank);
        topology->sources = topology->destinations = topology->graph.edges + first;
        topology->source_count = topology->destination_count = index[self->rank] - first;
    }
    *result = weft_comm_with_topology(self, nodes, topology);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Graph_map, MPI_Comm comm, int nodes, const int index[], const int edges[], int *rank)
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_intracomm(comm, &self) || !check_graph(self, nodes, index, edges))
        return weft_raise(self);
    return weft_answer(self, rank, "newrank", self->rank < nodes ? self->rank : MPI_UNDEFINED);
}

WEFT_API(MPI_Graphdims_get, MPI_Comm comm, int *nodes, int *edges)
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_topology(comm, MPI_GRAPH, &self) || !weft_check_pointer(nodes, "nnodes"))
        return weft_raise(self);
    *nodes = self->size;
    return weft_answer(self, edges, "nedges", self->topology->graph.index[self->size - 1]);
}

WEFT_API(MPI_Graph_get, MPI_Comm comm, int index_room, int edge_room, int index[], int edges[])
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_topology(comm, MPI_GRAPH, &self) ||
        !weft_give_numbers(index, index_room, self->topology->graph.index, self->size, "index") ||
        !weft_give_numbers(edges, edge_room, self->topology->graph.edges,
                           self->topology->graph.index[self->size - 1], "edges"))
        return weft_raise(self);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Graph_neighbors_count, MPI_Comm comm, int rank, int *count)
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_topology(comm, MPI_GRAPH, &self) || !weft_check_rank(self, rank))
        return weft_raise(self);
    const int *index = self->topology->graph.index;
    return weft_answer(self, count, "nneighbors", index[rank] - first_edge(index, rank));
}

WEFT_API(MPI_Graph_neighbors, MPI_Comm comm, int rank, int room, int neighbors[])
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_topology(comm, MPI_GRAPH, &self) || !weft_check_rank(self, rank))
        return weft_raise(self);
    int first = first_edge(self->topology->graph.index, rank);
    if (!weft_give_numbers(neighbors, room, self->topology->graph.edges + first,
                           self->topology->graph.index[rank] - first, "neighbors"))
        return weft_raise(self);
    return MPI_SUCCESS;
}

static bool check_weights(const int *weights, int count)
{
    if (weights == MPI_UNWEIGHTED || count == 0)
        return true;
    if (!weft_require(weights != NULL && weights != MPI_WEIGHTS_EMPTY, MPI_ERR_ARG,
                      "%d edges have no weights. Pass MPI_UNWEIGHTED for a graph without.", count))
        return false;
    for (int i = 0; i < count; i++)
        if (!weft_require(weights[i] >= 0, MPI_ERR_ARG, "the weight %d is negative.", weights[i]))
            return false;
    return true;
}

static struct weft_topology *make_distributed(int sources, int destinations, bool weighted)
{
    struct weft_topology *topology = weft_topology_create(MPI_DIST_GRAPH, sources, destinations,
                                                          (size_t)sources + (size_t)destinations);
    topology->weights.given = weighted;
    topology->weights.sources = topology->destinations + destinations;
    topology->weights.destinations = topology->weights.sources + sources;
    return topology;
}

WEFT_API(MPI_Dist_graph_create_adjacent, MPI_Comm comm, int source_count, const int sources[],
         const int *source_weights, int destination_count, const int destinations[],
         const int *destination_weights, MPI_Info info, WEFT_UNUSED int reorder, MPI_Comm *result)
{
    WEFT_ENTER;
    struct weft_comm *self;
    bool weighted = source_weights != MPI_UNWEIGHTED;
    if (!weft_check_intracomm(comm, &self) || !weft_check_ignored_info(info) ||
        !check_ranks(sources, source_count, self->size, "sources") ||
        !check_ranks(destinations, destination_count, self->size, "destinations") ||
        !weft_require(weighted == (destination_weights != MPI_UNWEIGHTED), MPI_ERR_ARG,
                      "only one of the two lists of weights is MPI_UNWEIGHTED.") ||
        !check_weights(source_weights, source_count) ||
        !check_weights(destination_weights, destination_count) ||
        !weft_check_pointer(result, "comm_dist_graph"))
        return weft_raise(self);
    struct weft_topology *topology = make_distributed(source_count, destination_count, weighted);
    copy_numbers(topology->sources, sources, source_count);
    copy_numbers(topology->destinations, destinations, destination_count);
    if (weighted) {
        copy_numbers(topology->weights.sources, source_weights, source_count);
        copy_numbers(topology->weights.destinations, destination_weights, destination_count);
    }
    *result = weft_comm_with_topology(self, self->size, topology);
    return MPI_SUCCESS;
}

/* One end of an edge, on its way to the rank at that end. */
struct edge_end {
    int rank, neighbor, weight, is_incoming;
};
enum { INTS_AN_END = sizeof(struct edge_end) / sizeof(int) };

static int by_rank(const void *left, const void *right)
{
    const struct edge_end *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank - b->rank;
    return a->neighbor != b->neighbor ? a->neighbor - b->neighbor : a->weight - b->weight;
}

/* Sends each end to its rank, and returns those of this rank, for the caller to free. */
static struct edge_end *deliver(const struct weft_comm *comm, struct edge_end *ends, size_t *count)
{
    size_t size = (size_t)comm->size;
    int *to_each = weft_alloc_zeroed(2 * size, sizeof(int)), *from_each = to_each + size;
    qsort(ends, *count, sizeof *ends, by_rank);
    for (size_t i = 0; i < *count; i++)
        to_each[ends[i].rank]++;
    weft_alltoall(comm->team, weft_numbers(to_each, 1, MPI_INT), from_each);

    *count = 0;
    for (size_t i = 0; i < size; i++)
        *count += (size_t)from_each[i];
    struct edge_end *mine = weft_alloc_zeroed(*count + 1, sizeof *mine), *next = mine;
    struct weft_buffer *out = weft_alloc_zeroed(2 * size, sizeof *out), *in = out + size;
    for (size_t i = 0; i < size; ends += to_each[i], next += from_each[i], i++) {
        out[i] = weft_numbers(ends, (size_t)to_each[i] * INTS_AN_END, MPI_INT);
        in[i] = weft_numbers(next, (size_t)from_each[i] * INTS_AN_END, MPI_INT);
    }
    weft_alltoallv(comm->team, out, in);
    free(out);
    free(to_each);
    return mine;
}

static struct weft_topology *topology_of(const struct edge_end *ends, size_t count, bool weighted)
{
    int incoming = 0;
    for (size_t i = 0; i < count; i++)
        incoming += ends[i].is_incoming;
    struct weft_topology *topology = make_distributed(incoming, (int)count - incoming, weighted);
    /* Destinations follow sources, among both the ranks and the weights. */
    int next[2] = {incoming, 0};
    for (size_t i = 0; i < count; i++) {
        int place = next[ends[i].is_incoming]++;
        topology->sources[place] = ends[i].neighbor;
        topology->weights.sources[place] = ends[i].weight;
    }
    return topology;
}

static bool check_degrees(const int *degrees, int count, int *sum)
{
    *sum = 0;
    if (!weft_check_array(degrees, count, "degrees"))
        return false;
    for (int i = 0; i < count; i++)
        if (!weft_require(degrees[i] >= 0 && !__builtin_add_overflow(*sum, degrees[i], sum),
                          MPI_ERR_ARG, "degrees[%d] is %d.", i, degrees[i]))
            return false;
    return true;
}

WEFT_API(MPI_Dist_graph_create, MPI_Comm comm, int count, const int sources[], const int degrees[],
         const int destinations[], const int *weights, MPI_Info info, WEFT_UNUSED int reorder,
         MPI_Comm *result)
{
    WEFT_ENTER;
    struct weft_comm *self;
    int edges;
    if (!weft_check_intracomm(comm, &self) || !weft_check_ignored_info(info) ||
        !check_ranks(sources, count, self->size, "sources") ||
        !check_degrees(degrees, count, &edges) ||
        !check_ranks(destinations, edges, self->size, "destinations") ||
        !check_weights(weights, edges) || !weft_check_pointer(result, "comm_dist_graph"))
        return weft_raise(self);

    struct edge_end *ends = weft_alloc_zeroed(2 * (size_t)edges + 1, sizeof *ends);
    size_t end_count = 0;
    for (int i = 0, edge = 0; i < count; i++) {
        for (int last = edge + degrees[i]; edge < last; edge++) {
            int weight = weights == MPI_UNWEIGHTED ? 0 : weights[edge];
            ends[end_count++] = (struct edge_end){sources[i], destinations[edge], weight, false};
            ends[end_count++] = (struct edge_end){destinations[edge], sources[i], weight, true};
        }
    }
    struct edge_end *mine = deliver(self, ends, &end_count);
    *result = weft_comm_with_topology(self, self->size,
                                      topology_of(mine, end_count, weights != MPI_UNWEIGHTED));
    free(mine);
    free(ends);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Dist_graph_neighbors_count, MPI_Comm comm, int *sources, int *destinations,
         int *weighted)
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_topology(comm, MPI_DIST_GRAPH, &self) ||
        !weft_check_pointer(sources, "indegree") || !weft_check_pointer(destinations, "outdegree"))
        return weft_raise(self);
    *sources = self->topology->source_count;
    *destinations = self->topology->destination_count;
    return weft_answer(self, weighted, "weighted", self->topology->weights.given);
}

WEFT_API(MPI_Dist_graph_neighbors, MPI_Comm comm, int source_room, int sources[],
         int *source_weights, int destination_room, int destinations[], int *destination_weights)
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_topology(comm, MPI_DIST_GRAPH, &self))
        return weft_raise(self);
    const struct weft_topology *graph = self->topology;
    int in = graph->source_count, out = graph->destination_count;
    if (!weft_give_numbers(sources, source_room, graph->sources, in, "sources") ||
        !weft_give_numbers(destinations, destination_room, graph->destinations, out,
                           "destinations") ||
        (graph->weights.given && source_weights != MPI_UNWEIGHTED &&
         !weft_give_numbers(source_weights, source_room, graph->weights.sources, in,
                            "sourceweights")) ||
        (graph->weights.given && destination_weights != MPI_UNWEIGHTED &&
         !weft_give_numbers(destination_weights, destination_room, graph->weights.destinations, out,
                            "destweights")))
        return weft_raise(self);
    return MPI_SUCCESS;
}
