/* Cartesian topologies, whose last coordinate varies fastest. */
#include "mpi/comm/topology.h"

/* How far apart in rank the neighbours in a dimension are. */
static int stride_of(const struct weft_topology *topology, int dimension)
{
    int stride = 1;
    for (int later = dimension + 1; later < topology->grid.count; later++)
        stride *= topology->grid.sizes[later];
    return stride;
}

static int coordinate_of(const struct weft_topology *topology, int rank, int dimension)
{
    return rank / stride_of(topology, dimension) % topology->grid.sizes[dimension];
}

static int shifted(const struct weft_topology *topology, int rank, int dimension, long distance)
{
    int size = topology->grid.sizes[dimension], here = coordinate_of(topology, rank, dimension);
    long there = here + distance;
    if (topology->grid.periodic[dimension])
        there = (there % size + size) % size;
    if (there < 0 || there >= size)
        return MPI_PROC_NULL;
    return rank + ((int)there - here) * stride_of(topology, dimension);
}

/* A grid of those dimensions that are kept; all are, where `kept` is NULL. */
static struct weft_topology *make_grid(int rank, int count, const int *sizes, const int *periodic,
                                       const int *kept)
{
    struct weft_topology *topology =
        weft_topology_create(MPI_CART, 2 * count, 0, 2 * (size_t)count);
    topology->grid.sizes = topology->destinations;
    topology->grid.periodic = topology->grid.sizes + count;
    topology->grid.count = 0;
    for (int i = 0; i < count; i++) {
        if (kept == NULL || kept[i]) {
            topology->grid.sizes[topology->grid.count] = sizes[i];
            topology->grid.periodic[topology->grid.count++] = periodic[i] != 0;
        }
    }
    topology->source_count = topology->destination_count = 2 * topology->grid.count;
    topology->destinations = topology->sources;
    for (int i = 0; i < topology->source_count; i++)
        topology->sources[i] = shifted(topology, rank, i / 2, i % 2 == 0 ? -1 : 1);
    return topology;
}

static bool check_grid(const struct weft_comm *comm, int count, const int *sizes,
                       const int *periodic, int *cells)
{
    if (!weft_require(count >= 0, MPI_ERR_DIMS, "the number of dimensions is negative.") ||
        !weft_check_array(sizes, count, "dims") || !weft_check_array(periodic, count, "periods"))
        return false;
    *cells = 1;
    for (int i = 0; i < count; i++) {
        if (!weft_require(sizes[i] > 0, MPI_ERR_DIMS, "dimension %d has the size %d.", i,
                          sizes[i]) ||
            !weft_require(sizes[i] <= comm->size / *cells, MPI_ERR_ARG,
                          "the grid has more cells than the communicator's %d ranks.", comm->size))
            return false;
        *cells *= sizes[i];
    }
    return true;
}

WEFT_API(MPI_Cart_create, MPI_Comm comm, int count, const int sizes[], const int periodic[],
         WEFT_UNUSED int reorder, MPI_Comm *result)
{
    WEFT_ENTER;
    struct weft_comm *self;
    int cells;
    if (!weft_check_intracomm(comm, &self) || !check_grid(self, count, sizes, periodic, &cells) ||
        !weft_check_pointer(result, "comm_cart"))
        return weft_raise(self);
    *result =
        weft_comm_with_topology(self, cells, make_grid(self->rank, count, sizes, periodic, NULL));
    return MPI_SUCCESS;
}

WEFT_API(MPI_Cart_map, MPI_Comm comm, int count, const int sizes[], const int periodic[], int *rank)
{
    WEFT_ENTER;
    struct weft_comm *self;
    int cells;
    if (!weft_check_intracomm(comm, &self) || !check_grid(self, count, sizes, periodic, &cells))
        return weft_raise(self);
    return weft_answer(self, rank, "newrank", self->rank < cells ? self->rank : MPI_UNDEFINED);
}

WEFT_API(MPI_Cart_sub, MPI_Comm comm, const int kept[], MPI_Comm *result)
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_topology(comm, MPI_CART, &self) ||
        !weft_check_array(kept, self->topology->grid.count, "remain_dims") ||
        !weft_check_pointer(result, "newcomm"))
        return weft_raise(self);
    const struct weft_topology *whole = self->topology;
    struct weft_group *group = weft_group_begin(self->size);
    for (int rank = 0; rank < self->size; rank++) {
        bool beside = true;
        for (int i = 0; beside && i < whole->grid.count; i++)
            beside =
                kept[i] || coordinate_of(whole, rank, i) == coordinate_of(whole, self->rank, i);
        if (beside)
            weft_group_add(group, self->group->job_ranks[rank]);
    }
    struct weft_topology *part =
        make_grid(group->rank, whole->grid.count, whole->grid.sizes, whole->grid.periodic, kept);
    *result = weft_comm_derive(self, weft_context_for_child(self), group, NULL, part);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Cartdim_get, MPI_Comm comm, int *count)
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_topology(comm, MPI_CART, &self))
        return weft_raise(self);
    return weft_answer(self, count, "ndims", self->topology->grid.count);
}

static bool give_coordinates(const struct weft_comm *comm, int rank, int room, int *coordinates)
{
    int count = comm->topology->grid.count;
    if (!weft_check_rank(comm, rank) || !weft_check_array(coordinates, count, "coords") ||
        !weft_require(room >= count, MPI_ERR_ARG, "there must be room for %d dimensions.", count))
        return false;
    for (int i = 0; i < count; i++)
        coordinates[i] = coordinate_of(comm->topology, rank, i);
    return true;
}

WEFT_API(MPI_Cart_coords, MPI_Comm comm, int rank, int room, int coordinates[])
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_topology(comm, MPI_CART, &self) ||
        !give_coordinates(self, rank, room, coordinates))
        return weft_raise(self);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Cart_get, MPI_Comm comm, int room, int sizes[], int periodic[], int coordinates[])
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_topology(comm, MPI_CART, &self))
        return weft_raise(self);
    const struct weft_topology *topology = self->topology;
    if (!give_coordinates(self, self->rank, room, coordinates) ||
        !weft_give_numbers(sizes, room, topology->grid.sizes, topology->grid.count, "dims") ||
        !weft_give_numbers(periodic, room, topology->grid.periodic, topology->grid.count,
                           "periods"))
        return weft_raise(self);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Cart_rank, MPI_Comm comm, const int coordinates[], int *rank)
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_topology(comm, MPI_CART, &self) ||
        !weft_check_array(coordinates, self->topology->grid.count, "coords"))
        return weft_raise(self);
    int found = 0;
    for (int i = 0; i < self->topology->grid.count; i++) {
        found = shifted(self->topology, found, i, coordinates[i]);
        if (!weft_require(found != MPI_PROC_NULL, MPI_ERR_ARG,
                          "the coordinate %d is outside dimension %d, which is not periodic.",
                          coordinates[i], i))
            return weft_raise(self);
    }
    return weft_answer(self, rank, "rank", found);
}

WEFT_API(MPI_Cart_shift, MPI_Comm comm, int dimension, int distance, int *source, int *destination)
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_topology(comm, MPI_CART, &self) ||
        !weft_require(dimension >= 0 && dimension < self->topology->grid.count, MPI_ERR_DIMS,
                      "the grid has no dimension %d.", dimension) ||
        !weft_check_pointer(source, "rank_source") || !weft_check_pointer(destination, "rank_dest"))
        return weft_raise(self);
    *source = shifted(self->topology, self->rank, dimension, -(long)distance);
    *destination = shifted(self->topology, self->rank, dimension, distance);
    return MPI_SUCCESS;
}

enum { MOST_FACTORS = 32, MOST_DIVISORS = 1600 }; /* of any int */

/* The search for the descending factors whose largest and smallest are closest. */
struct factoring {
    int count, divisor_count;
    int divisors[MOST_DIVISORS];
    int trial[MOST_FACTORS], best[MOST_FACTORS];
    int best_spread;
};

static bool power_reaches(int base, int exponent, int goal)
{
    long power = 1;
    while (exponent-- > 0 && power < goal)
        power *= base;
    return power >= goal;
}

static void try_factors(struct factoring *search, int position, int left)
{
    int *trial = search->trial;
    if (position == search->count) {
        search->best_spread = trial[0] - trial[position - 1];
        memcpy(search->best, trial, sizeof search->best);
        return;
    }
    for (int i = 0; i < search->divisor_count; i++) {
        int factor = trial[position] = search->divisors[i];
        if (factor > left || (position > 0 && factor > trial[position - 1]))
            return;
        /* Of two that are equally close, the one with the larger ends wins. */
        int spread = trial[0] - factor - (trial[0] > search->best[0]);
        if (left % factor == 0 && spread < search->best_spread &&
            power_reaches(factor, search->count - position, left))
            try_factors(search, position + 1, left / factor);
    }
}

static void fill_sizes(int cells, int open, int count, int *sizes)
{
    struct factoring search = {.count = open < MOST_FACTORS ? open : MOST_FACTORS,
                               .best_spread = INT_MAX};
    for (int divisor = 1; divisor <= cells / divisor; divisor++)
        if (cells % divisor == 0)
            search.divisors[search.divisor_count++] = divisor;
    for (int i = search.divisor_count - 1; i >= 0; i--)
        if (cells / search.divisors[i] != search.divisors[i])
            search.divisors[search.divisor_count++] = cells / search.divisors[i];
    try_factors(&search, 0, cells);
    for (int i = 0, next = 0; i < count; i++)
        if (sizes[i] == 0)
            sizes[i] = next < search.count ? search.best[next++] : 1;
}

WEFT_API(MPI_Dims_create, int cells, int count, int sizes[])
{
    WEFT_ENTER;
    if (!weft_require(cells > 0, MPI_ERR_ARG, "the number of nodes is not positive.") ||
        !weft_require(count >= 0, MPI_ERR_DIMS, "the number of dimensions is negative.") ||
        !weft_check_array(sizes, count, "dims"))
        return weft_raise(NULL);
    int open = 0, left = cells;
    bool divides = true;
    for (int i = 0; divides && i < count; i++) {
        open += sizes[i] == 0;
        divides = sizes[i] == 0 || (sizes[i] > 0 && left % sizes[i] == 0);
        left /= sizes[i] > 0 ? sizes[i] : 1;
    }
    if (!weft_require(divides && (open > 0 || left == 1), MPI_ERR_DIMS,
                      "no grid with the given dimensions has %d nodes.", cells))
        return weft_raise(NULL);
    if (open > 0)
        fill_sizes(left, open, count, sizes);
    return MPI_SUCCESS;
}
