/* Datatypes: bounds, decoding and packing, against a model that lists every byte. */
#include "test/harness/conformance.h"

#include <complex.h>
#include <limits.h>
#include <stdlib.h>
#include <wchar.h>

static void check_shape(MPI_Datatype type, long size, long lb, long extent)
{
    MPI_Count actual_size, actual_lb, actual_extent;
    MPI_Type_size_c(type, &actual_size);
    MPI_Type_get_extent_c(type, &actual_lb, &actual_extent);
    CHECK_EQ(actual_size, size);
    CHECK_EQ(actual_lb, lb);
    CHECK_EQ(actual_extent, extent);
}

TEST(datatypes, predefined_types_match_c)
{
#define BASIC(handle, c_type)                                                                      \
    {                                                                                              \
        handle, #handle, sizeof(c_type), sizeof(c_type)                                            \
    }
#define PAIR(handle, c_type)                                                                       \
    {                                                                                              \
        handle, #handle, sizeof(c_type) + sizeof(int), sizeof(struct {                             \
            c_type value;                                                                          \
            int index;                                                                             \
        })                                                                                         \
    }
    const struct {
        MPI_Datatype handle;
        const char *name;
        long size, extent;
    } types[] = {BASIC(MPI_CHAR, char),
                 BASIC(MPI_WCHAR, wchar_t),
                 BASIC(MPI_SHORT, short),
                 BASIC(MPI_INT, int),
                 BASIC(MPI_UNSIGNED_LONG, unsigned long),
                 BASIC(MPI_UINT16_T, uint16_t),
                 BASIC(MPI_C_BOOL, bool),
                 BASIC(MPI_FLOAT, float),
                 BASIC(MPI_LONG_DOUBLE, long double),
                 BASIC(MPI_AINT, MPI_Aint),
                 BASIC(MPI_COUNT, MPI_Count),
                 BASIC(MPI_C_DOUBLE_COMPLEX, double complex),
                 BASIC(MPI_C_LONG_DOUBLE_COMPLEX, long double complex),
                 PAIR(MPI_2INT, int),
                 PAIR(MPI_SHORT_INT, short),
                 PAIR(MPI_LONG_INT, long),
                 PAIR(MPI_FLOAT_INT, float),
                 PAIR(MPI_DOUBLE_INT, double),
                 PAIR(MPI_LONG_DOUBLE_INT, long double)};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        char name[MPI_MAX_OBJECT_NAME];
        int length;
        MPI_Type_get_name(types[i].handle, name, &length);
        CHECK_STR(name, types[i].name);
        check_shape(types[i].handle, types[i].size, 0, types[i].extent);
    }
}

/* A type, and the offset of each byte of its stream. Its basic type is MPI_BYTE, so that the
 * stream is the same in a job of mixed byte orders. */
struct model {
    MPI_Datatype type;
    long *offsets;
    long size, lb, ub;
    bool bounded;
};

enum { MOST_BYTES = 20000, MOST_BLOCKS = 24 };

static int between(int low, int high)
{
    return low + (int)test_random_below((uint64_t)(high - low) + 1);
}

static void place(struct model *model, long offset, int count, const struct model *part)
{
    for (int i = 0; i < count; i++, offset += part->ub - part->lb) {
        for (long j = 0; j < part->size; j++)
            model->offsets[model->size++] = offset + part->offsets[j];
        if (!model->bounded || offset + part->lb < model->lb)
            model->lb = offset + part->lb;
        if (!model->bounded || offset + part->ub > model->ub)
            model->ub = offset + part->ub;
        model->bounded = true;
    }
}

static void forget(struct model *model)
{
    MPI_Type_free(&model->type);
    free(model->offsets);
}

/* Every model is resized last, so that all bounds are of one kind and combine simply. */
static void set_bounds(struct model *model)
{
    MPI_Datatype unbounded = model->type;
    if (model->bounded)
        check_shape(unbounded, model->size, model->lb, model->ub - model->lb);
    if (between(0, 2) == 0) {
        model->lb -= between(0, 8);
        model->ub += between(0, 8);
    }
    MPI_Type_create_resized(unbounded, model->lb, model->ub - model->lb, &model->type);
    MPI_Type_free(&unbounded);
}

static struct model random_model(int depth)
{
    struct model model = {.offsets = malloc(MOST_BYTES * sizeof(long))};
    if (depth == 0) {
        static const int sizes[] = {1, 2, 3, 4, 4, 7, 8, 8, 12, 16, 24, 40, 100, 300};
        struct model byte = {.offsets = (long[]){0}, .size = 1, .ub = 1};
        place(&model, 0, sizes[between(0, 13)], &byte);
        MPI_Type_contiguous((int)model.size, MPI_BYTE, &model.type);
        set_bounds(&model);
        return model;
    }

    struct model parts[2] = {random_model(depth - 1), random_model(between(0, depth - 1))};
    long most = MOST_BYTES / (1 + (parts[0].size > parts[1].size ? parts[0].size : parts[1].size));
    int length = between(1, most < 3 ? 1 : 3), stride = between(-5, 5);
    int count =
        between(1, most / length < MOST_BLOCKS ? (int)(most / length) + !most : MOST_BLOCKS);
    int kind = between(0, 5), lengths[MOST_BLOCKS], places[MOST_BLOCKS];
    long extent = parts[0].ub - parts[0].lb;
    MPI_Aint addresses[MOST_BLOCKS];
    MPI_Datatype types[MOST_BLOCKS];
    for (int i = 0; i < count; i++) {
        const struct model *part = &parts[kind == 5 ? between(0, 1) : 0];
        lengths[i] = kind >= 3 ? between(i == 0, length) : length;
        places[i] = kind < 2 ? i * stride : i == 0 ? 0 : places[i - 1] + between(-1, 3);
        addresses[i] = places[i] * extent + (kind == 1 ? 3 * i : kind >= 4 ? between(0, 1) : 0);
        types[i] = part->type;
        place(&model, addresses[i], lengths[i], part);
    }
    if (kind == 0)
        MPI_Type_vector(count, length, stride, types[0], &model.type);
    else if (kind == 1)
        MPI_Type_create_hvector_c(count, length, stride * extent + 3, types[0], &model.type);
    else if (kind == 2)
        MPI_Type_create_indexed_block(count, length, places, types[0], &model.type);
    else if (kind == 3)
        MPI_Type_indexed(count, lengths, places, types[0], &model.type);
    else if (kind == 4)
        MPI_Type_create_hindexed(count, lengths, addresses, types[0], &model.type);
    else
        MPI_Type_create_struct(count, lengths, addresses, types, &model.type);
    forget(&parts[0]);
    forget(&parts[1]);
    set_bounds(&model);
    return model;
}

/* Sends `count` elements round the ring, and compares what arrives with the model. */
static void check_stream(const struct model *model, int count)
{
    MPI_Aint low, span;
    MPI_Type_get_true_extent(model->type, &low, &span);
    long extent = model->ub - model->lb, bytes = count * model->size;
    size_t room = (size_t)(span + (count - 1) * extent);
    char *memory = malloc(room), *stream = malloc((size_t)bytes);
    test_fill(memory, room, (uint64_t)bytes);
    MPI_Sendrecv(memory - low, count, model->type, (world_rank + 1) % world_size, 0, stream,
                 (int)bytes, MPI_BYTE, (world_rank + world_size - 1) % world_size, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    char *unpacked = calloc(room, 1), *expected = calloc(room, 1);
    int position = 0;
    MPI_Unpack(stream, (int)bytes, &position, unpacked - low, count, model->type, MPI_COMM_WORLD);
    for (long i = 0; i < bytes; i++) {
        long offset = i / model->size * extent + model->offsets[i % model->size] - low;
        CHECK(offset >= 0 && offset < (long)room);
        CHECK_EQ(stream[i], memory[offset]);
        expected[offset] = memory[offset];
    }
    CHECK(memcmp(unpacked, expected, room) == 0);
    free(memory);
    free(stream);
    free(unpacked);
    free(expected);
}

TEST(datatypes, random_nestings_match_a_list_of_their_bytes)
{
    for (long round = test_scale(5, 200, 20000); round > 0; round--) {
        struct model model = random_model(between(0, 3));
        MPI_Type_commit(&model.type);
        check_stream(&model, between(1, model.size < 400 ? 100 : 2));
        forget(&model);
    }
}

struct record {
    char tag;
    double value;
    short small[3];
    float complex point;
    int last;
};

static MPI_Datatype record_type(void)
{
    MPI_Datatype type;
    MPI_Type_create_struct(
        5, (int[]){1, 1, 3, 1, 1},
        (MPI_Aint[]){offsetof(struct record, tag), offsetof(struct record, value),
                     offsetof(struct record, small), offsetof(struct record, point),
                     offsetof(struct record, last)},
        (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_SHORT, MPI_C_FLOAT_COMPLEX, MPI_INT}, &type);
    MPI_Type_commit(&type);
    return type;
}

TEST(datatypes, structs_are_padded_and_arrive_field_by_field)
{
    int count = (int)test_scale(300, 9000, 9000);
    struct record *out = test_alloc(2 * (size_t)count * sizeof *out), *in = out + count;
    for (int i = 0; i < count; i++)
        out[i] = (struct record){
            (char)i, i + 0.5, {1, (short)i, -3}, (float)i + 2 * I, world_rank + 70000};
    MPI_Datatype type = record_type();
    check_shape(type, 27, 0, sizeof(struct record));
    int from = (world_rank + world_size - 1) % world_size;
    MPI_Sendrecv(out, count, type, (world_rank + 1) % world_size, 0, in, count, type, from, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        CHECK(in[i].tag == (char)i && in[i].value == i + 0.5 && in[i].small[1] == i &&
              in[i].small[2] == -3 && in[i].point == out[i].point && in[i].last == from + 70000);
    MPI_Type_free(&type);
}

TEST(datatypes, elements_are_counted_inside_a_partial_struct)
{
    MPI_Datatype type = record_type();
    static const struct {
        int bytes, elements;
    } cases[] = {{0, 0}, {1, 1}, {9, 2}, {13, 4}, {27, 7}, {50, 13}, {5, MPI_UNDEFINED}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        MPI_Status status;
        int elements;
        MPI_Status_set_elements(&status, MPI_BYTE, cases[i].bytes);
        MPI_Get_elements(&status, type, &elements);
        CHECK_EQ(elements, cases[i].elements);
        if (elements == MPI_UNDEFINED)
            continue;
        MPI_Status_set_elements(&status, type, elements);
        MPI_Get_count(&status, MPI_BYTE, &elements);
        CHECK_EQ(elements, cases[i].bytes);
    }
    MPI_Type_free(&type);
}

TEST(datatypes, absolute_addresses_work_from_bottom)
{
    int first = 7, copy[2], position = 0;
    static int second = 9;
    char packed[8];
    MPI_Aint addresses[2];
    MPI_Datatype type;
    MPI_Get_address(&first, &addresses[0]);
    MPI_Get_address(&second, &addresses[1]);
    MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Pack(MPI_BOTTOM, 1, type, packed, sizeof packed, &position, MPI_COMM_WORLD);
    MPI_Sendrecv(packed, position, MPI_PACKED, 0, 0, copy, 2, MPI_INT, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    CHECK(copy[0] == 7 && copy[1] == 9);
    MPI_Type_free(&type);
}

TEST(datatypes, lists_with_empty_and_far_blocks_have_the_right_bounds)
{
    const MPI_Aint far = 1L << 40;
    MPI_Aint lb, extent;
    MPI_Datatype type;
    int size;
    for (int count = 3; count <= 5; count += 2) {
        MPI_Type_create_hindexed(count, (int[]){2, 0, 1, 3, 1},
                                 (MPI_Aint[]){16, -400, -8, far, -12}, MPI_INT, &type);
        MPI_Type_get_extent(type, &lb, &extent);
        MPI_Type_size(type, &size);
        CHECK_EQ(lb, count == 3 ? -8 : -12);
        CHECK_EQ(lb + extent, count == 3 ? 24 : far + 12);
        CHECK_EQ(size, count == 3 ? 12 : 28);
        MPI_Type_free(&type);
    }
    test_errors_return();
    CHECK_ERROR(MPI_Type_indexed(2, (int[]){1, -1}, (int[]){0, 4}, MPI_INT, &type), MPI_ERR_ARG);
}

TEST(datatypes, long_irregular_lists_move_their_blocks_alone)
{
    enum { MOST = 6000, SLOT = 12, WORDS = MOST * SLOT };
    int *lengths = test_alloc(MOST * sizeof(int)), *places = test_alloc(MOST * sizeof(int));
    int *out = test_alloc(WORDS * sizeof(int)), *in = test_alloc(WORDS * sizeof(int));
    int *expected = test_alloc(WORDS * sizeof(int));
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    for (int round = 0; round < 12; round++) {
        int count = round < 6 ? 40 : MOST, grain = 1 + round % 3;
        bool varies = round % 2, descends = round % 4 > 1;
        for (int i = 0; i < WORDS; i++) {
            out[i] = i * 64 + world_rank;
            in[i] = expected[i] = -1;
        }
        for (int i = 0; i < count; i++) {
            lengths[i] = grain * (varies ? (int)test_random_below(4) : 1);
            places[i] = (descends ? count - 1 - i : i) * SLOT + (int)test_random_below(3);
            for (int word = places[i]; word < places[i] + lengths[i]; word++)
                expected[word] = word * 64 + previous;
        }
        MPI_Datatype type;
        if (varies)
            MPI_Type_indexed(count, lengths, places, MPI_INT, &type);
        else
            MPI_Type_create_indexed_block(count, grain, places, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Sendrecv(out, 1, type, next, 0, in, 1, type, previous, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Type_free(&type);
        CHECK(memcmp(in, expected, WORDS * sizeof(int)) == 0);
    }
}

TEST(datatypes, resized_bounds_override_the_data_around_them)
{
    MPI_Datatype narrow, both, empty;
    MPI_Type_create_resized(MPI_INT, -2, 9, &narrow);
    MPI_Type_create_struct(2, (int[]){2, 1}, (MPI_Aint[]){0, 100},
                           (MPI_Datatype[]){narrow, MPI_DOUBLE}, &both);
    check_shape(both, 16, -2, 18);
    MPI_Type_vector(0, 5, 7, narrow, &empty);
    check_shape(empty, 0, 0, 0);
    MPI_Type_free(&narrow);
    MPI_Type_free(&both);
    MPI_Type_free(&empty);
}

TEST(datatypes, huge_counts_cost_no_memory)
{
    MPI_Datatype row, plane;
    int size;
    MPI_Type_vector_c(1LL << 33, 3, 5, MPI_BYTE, &row);
    MPI_Type_vector(1 << 20, 2, 3, row, &plane);
    MPI_Type_commit(&plane);
    check_shape(plane, 6L << 53, 0, ((5L << 33) - 2) * ((3 << 20) - 1));
    MPI_Type_size(plane, &size);
    CHECK_EQ(size, MPI_UNDEFINED);
    test_errors_return();
    MPI_Datatype too_large;
    CHECK_ERROR(MPI_Type_contiguous(INT_MAX, plane, &too_large), MPI_ERR_VALUE_TOO_LARGE);
    MPI_Type_free(&row);
    MPI_Type_free(&plane);
}

/* The indexes that a type picks from an array of ints; frees the type. */
static int picked(MPI_Datatype type, int cells, int *indexes)
{
    int *array = test_alloc((size_t)cells * sizeof(int)), bytes;
    for (int i = 0; i < cells; i++)
        array[i] = i;
    MPI_Type_commit(&type);
    MPI_Type_size(type, &bytes);
    check_shape(type, bytes, 0, cells * (long)sizeof(int));
    MPI_Sendrecv(array, 1, type, 0, 0, indexes, cells, MPI_INT, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
    return bytes / (int)sizeof(int);
}

TEST(datatypes, subarrays_pick_their_cells_in_either_order)
{
    int indexes[4 * 5 * 6];
    MPI_Datatype type;
    for (int fortran = 0; fortran < 2; fortran++) {
        if (fortran)
            MPI_Type_create_subarray_c(3, (MPI_Count[]){6, 5, 4}, (MPI_Count[]){4, 3, 2},
                                       (MPI_Count[]){2, 0, 1}, MPI_ORDER_FORTRAN, MPI_INT, &type);
        else
            MPI_Type_create_subarray(3, (int[]){4, 5, 6}, (int[]){2, 3, 4}, (int[]){1, 0, 2},
                                     MPI_ORDER_C, MPI_INT, &type);
        CHECK_EQ(picked(type, 120, indexes), 24);
        for (int i = 0; i < 24; i++)
            CHECK_EQ(indexes[i], (1 + i / 12) * 30 + i / 4 % 3 * 6 + 2 + i % 4);
    }
}

TEST(datatypes, darrays_deal_out_every_cell)
{
    enum { ROWS = 11, COLUMNS = 7 };
    for (int rank = 0; rank < 12; rank++) {
        int indexes[ROWS * COLUMNS], next = 0;
        MPI_Datatype type;
        MPI_Type_create_darray(12, rank, 2, (int[]){ROWS, COLUMNS},
                               (int[]){MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK},
                               (int[]){2, MPI_DISTRIBUTE_DFLT_DARG}, (int[]){2, 6}, MPI_ORDER_C,
                               MPI_INT, &type);
        int count = picked(type, ROWS * COLUMNS, indexes);
        for (int cell = 0; cell < ROWS * COLUMNS; cell++)
            if (cell / COLUMNS / 2 % 2 == rank / 6 && cell % COLUMNS / 2 == rank % 6)
                CHECK_EQ(indexes[next++], cell);
        CHECK_EQ(count, next);
    }
}

TEST(datatypes, contents_give_back_the_arguments)
{
    MPI_Datatype inner, outer, parts[2];
    MPI_Type_create_hvector_c(3, 2, 40, MPI_FLOAT, &inner);
    MPI_Type_create_struct(2, (int[]){4, 5}, (MPI_Aint[]){8, 800}, (MPI_Datatype[]){MPI_INT, inner},
                           &outer);
    MPI_Type_free(&inner);

    int ints[3], counts[3], combiner;
    MPI_Aint addresses[2];
    MPI_Type_get_envelope(outer, &counts[0], &counts[1], &counts[2], &combiner);
    CHECK(combiner == MPI_COMBINER_STRUCT && counts[0] == 3 && counts[1] == 2 && counts[2] == 2);
    MPI_Type_get_contents(outer, 3, 2, 2, ints, addresses, parts);
    CHECK(ints[0] == 2 && ints[2] == 5 && addresses[1] == 800 && parts[0] == MPI_INT);
    MPI_Type_free(&outer);

    MPI_Count large[4];
    MPI_Type_get_envelope_c(parts[1], &large[0], &large[1], &large[2], &large[3], &combiner);
    CHECK(combiner == MPI_COMBINER_HVECTOR && large[0] == 0 && large[1] == 0 && large[2] == 3);
    MPI_Type_get_contents_c(parts[1], 0, 0, 3, 1, NULL, NULL, large, parts);
    CHECK(large[0] == 3 && large[1] == 2 && large[2] == 40 && parts[0] == MPI_FLOAT);
    MPI_Type_free(&parts[1]);

    MPI_Type_get_envelope(MPI_DOUBLE_INT, &counts[0], &counts[1], &counts[2], &combiner);
    CHECK(combiner == MPI_COMBINER_NAMED && counts[2] == 0);
}

TEST(datatypes, fortran_kinds_are_found_by_precision)
{
    MPI_Datatype first, again;
    int counts[3], ints[2], combiner;
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &first);
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &again);
    CHECK(first == again);
    check_shape(first, 8, 0, 8);
    MPI_Type_get_envelope(first, &counts[0], &counts[1], &counts[2], &combiner);
    MPI_Type_get_contents(first, 2, 0, 0, ints, NULL, NULL);
    CHECK(combiner == MPI_COMBINER_F90_REAL && ints[0] == 10 && ints[1] == MPI_UNDEFINED);
    MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 2, &first);
    check_shape(first, 2, 0, 2);
}

TEST(datatypes, external32_is_big_endian_with_fixed_sizes)
{
    struct {
        short small;
        long wide;
        double real;
    } out = {0x0102, -2, 1.5}, in = {0};
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){0, 8, 16},
                           (MPI_Datatype[]){MPI_SHORT, MPI_LONG, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    char packed[14];
    MPI_Aint size, position = 0;
    MPI_Pack_external_size("external32", 1, type, &size);
    CHECK_EQ(size, sizeof packed);
    MPI_Pack_external("external32", &out, 1, type, packed, size, &position);
    CHECK(memcmp(packed, "\1\2\xff\xff\xff\xfe\x3f\xf8\0\0\0\0\0\0", sizeof packed) == 0);
    position = 0;
    MPI_Unpack_external("external32", packed, size, &position, &in, 1, type);
    CHECK(position == size && in.small == 0x0102 && in.wide == -2 && in.real == 1.5);

    test_errors_return();
    out.wide = 1L << 40;
    position = 0;
    CHECK_ERROR(MPI_Pack_external("external32", &out, 1, type, packed, size, &position),
                MPI_ERR_CONVERSION);
    MPI_Type_free(&type);
}

TEST(datatypes, misuse_is_refused)
{
    test_errors_return();
    MPI_Datatype type, predefined = MPI_INT;
    int data[4] = {0}, position = 0;
    char packed[8];
    CHECK_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Type_indexed(1, NULL, data, MPI_INT, &type), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Type_create_subarray(1, (int[]){4}, (int[]){3}, (int[]){2}, MPI_ORDER_C,
                                         MPI_INT, &type),
                MPI_ERR_ARG);
    CHECK_ERROR(MPI_Type_free(&predefined), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Pack(data, 3, MPI_INT, packed, 8, &position, MPI_COMM_WORLD), MPI_ERR_TRUNCATE);
    CHECK_EQ(position, 0);

    MPI_Type_contiguous(2, MPI_INT, &type);
    CHECK_ERROR(MPI_Send(data, 1, type, 0, 0, MPI_COMM_SELF), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Send(NULL, 1, MPI_INT, 0, 0, MPI_COMM_SELF), MPI_ERR_BUFFER);
    MPI_Datatype stale = type;
    MPI_Type_free(&type);
    CHECK_ERROR(MPI_Type_free(&stale), MPI_ERR_TYPE);
}
