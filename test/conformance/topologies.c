/* Making topologies, and asking about them. */
#include "test/harness/conformance.h"

static const char *dimensions(int cells, int a, int b, int c)
{
    int sizes[] = {a, b, c};
    MPI_Dims_create(cells, 3, sizes);
    return test_format("%d %d %d", sizes[0], sizes[1], sizes[2]);
}

static int kind_of(MPI_Comm comm)
{
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

TEST(topologies, dimensions_are_as_even_as_they_can_be)
{
    CHECK_STR(dimensions(1, 0, 0, 0), "1 1 1");
    CHECK_STR(dimensions(7, 0, 0, 0), "7 1 1");
    CHECK_STR(dimensions(6, 0, 3, 0), "2 3 1");
    CHECK_STR(dimensions(72, 0, 1, 0), "9 1 8");
    CHECK_STR(dimensions(432, 0, 0, 0), "9 8 6");
    CHECK_STR(dimensions(5040, 0, 0, 0), "21 16 15");
    CHECK_STR(dimensions(1 << 30, 0, 0, 0), "1024 1024 1024");
    int many[40] = {0};
    MPI_Dims_create(2095133040, 40, many); /* the int with the most divisors */
    CHECK(many[0] == 19 && many[39] == 1);
    test_errors_return();
    CHECK_ERROR(MPI_Dims_create(7, 2, (int[]){3, 0}), MPI_ERR_DIMS);
}

TEST(topologies, a_grid_knows_coordinates_and_neighbors)
{
    int columns = world_size > 1 ? 2 : 1, rows = world_size / columns;
    MPI_Comm grid, copy, line;
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){rows, columns}, (int[]){true, false}, false, &grid);
    if (world_rank >= rows * columns) {
        CHECK(grid == MPI_COMM_NULL);
        return;
    }
    MPI_Comm_dup(grid, &copy);
    MPI_Comm_free(&grid);
    int sizes[2], periodic[2], at[2], rank, source, destination;
    MPI_Cart_get(copy, 2, sizes, periodic, at);
    CHECK(kind_of(copy) == MPI_CART && sizes[0] == rows && periodic[0] && !periodic[1]);
    CHECK(at[0] == world_rank / columns && at[1] == world_rank % columns);
    MPI_Cart_rank(copy, (int[]){at[0] - 3 * rows, at[1]}, &rank);
    CHECK_EQ(rank, world_rank);
    MPI_Cart_shift(copy, 0, 1, &source, &destination);
    CHECK_EQ(destination, (world_rank + columns) % (rows * columns));
    MPI_Cart_shift(copy, 1, 1, &source, &destination);
    CHECK_EQ(source, at[1] == 0 ? MPI_PROC_NULL : world_rank - 1);

    MPI_Cart_sub(copy, (int[]){true, false}, &line);
    MPI_Cart_get(line, 1, sizes, periodic, &rank);
    CHECK(sizes[0] == rows && periodic[0] && rank == at[0]);
    MPI_Allreduce(&world_rank, &rank, 1, MPI_INT, MPI_MIN, line);
    CHECK_EQ(rank, at[1]);
    MPI_Comm_free(&line);
    MPI_Cart_sub(copy, (int[]){false, false}, &line);
    MPI_Cartdim_get(line, &rank);
    CHECK_EQ(rank, 0);
    MPI_Comm_free(&line);
    MPI_Comm_free(&copy);
}

TEST(topologies, a_graph_is_known_whole)
{
    size_t bytes = 2 * (size_t)world_size * sizeof(int);
    int *index = test_alloc(bytes), *edges = test_alloc(bytes), *again = test_alloc(bytes);
    for (int i = 0, edge = 0; i < world_size; i++) {
        edges[edge++] = (i + 1) % world_size;
        edges[edge++] = (i + world_size - 1) % world_size;
        index[i] = edge;
    }
    MPI_Comm ring;
    int nodes, count, neighbors[2];
    MPI_Graph_create(MPI_COMM_WORLD, world_size, index, edges, false, &ring);
    MPI_Graphdims_get(ring, &nodes, &count);
    CHECK(kind_of(ring) == MPI_GRAPH && nodes == world_size && count == 2 * world_size);
    MPI_Graph_get(ring, nodes, count, index, again);
    CHECK(memcmp(edges, again, bytes) == 0);
    MPI_Graph_neighbors_count(ring, nodes - 1, &count);
    MPI_Graph_neighbors(ring, nodes - 1, 2, neighbors);
    CHECK(count == 2 && neighbors[0] == 0);
    MPI_Comm_free(&ring);
}

/* Each rank has an edge to the next, weighted by its own rank. */
static void check_ring(MPI_Comm ring)
{
    int in, out, weighted, source, destination, source_weight, destination_weight;
    MPI_Dist_graph_neighbors_count(ring, &in, &out, &weighted);
    CHECK(kind_of(ring) == MPI_DIST_GRAPH && in == 1 && out == 1 && weighted);
    MPI_Dist_graph_neighbors(ring, 1, &source, &source_weight, 1, &destination,
                             &destination_weight);
    CHECK(source == (world_rank + world_size - 1) % world_size && source_weight == source);
    CHECK(destination == (world_rank + 1) % world_size && destination_weight == world_rank);
    MPI_Comm_free(&ring);
}

TEST(topologies, edges_of_a_distributed_graph_may_come_from_any_rank)
{
    MPI_Comm ring;
    int previous = (world_rank + world_size - 1) % world_size, next = (world_rank + 1) % world_size;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &previous, &previous, 1, &next, &world_rank,
                                   MPI_INFO_NULL, false, &ring);
    check_ring(ring);
    int from = world_size - 1 - world_rank, to = (from + 1) % world_size;
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &from, (int[]){1}, &to, &from, MPI_INFO_NULL, false,
                          &ring);
    check_ring(ring);

    int in, out, weighted;
    MPI_Dist_graph_create(MPI_COMM_WORLD, 0, NULL, NULL, NULL, MPI_UNWEIGHTED, MPI_INFO_NULL, false,
                          &ring);
    MPI_Dist_graph_neighbors_count(ring, &in, &out, &weighted);
    CHECK(in == 0 && out == 0 && !weighted);
    MPI_Comm_free(&ring);
}

TEST(topologies, misuse_is_refused)
{
    test_errors_return();
    MPI_Comm comm;
    int number = world_size + 1;
    CHECK_EQ(kind_of(MPI_COMM_WORLD), MPI_UNDEFINED);
    CHECK_ERROR(MPI_Cartdim_get(MPI_COMM_WORLD, &number), MPI_ERR_TOPOLOGY);
    CHECK_ERROR(MPI_Cart_create(MPI_COMM_WORLD, 1, &number, &number, false, &comm), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Graph_create(MPI_COMM_WORLD, 1, (int[]){1}, &number, false, &comm),
                MPI_ERR_RANK);
}
