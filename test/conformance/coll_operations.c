/* The predefined operations, users' own, and the bits that reductions give. */
#include "test/conformance/coll.h"

#include <complex.h>
#include <limits.h>
#include <math.h>

enum { COUNT = 71 }; /* a whole vector of bytes, and a tail */

/* Defines a check of one operation, whose result is `expression` of a and b, on one type. */
#define CHECK_OPERATION(type, datatype, op, draw, expression)                                      \
    do {                                                                                           \
        type mine[COUNT], all[COUNT];                                                              \
        memset(mine, 0, sizeof mine);                                                              \
        for (int i = 0; i < COUNT; i++)                                                            \
            mine[i] = (type)draw(world_rank, i);                                                   \
        MPI_Allreduce(mine, all, COUNT, datatype, op, MPI_COMM_WORLD);                             \
        for (int i = 0; i < COUNT; i++) {                                                          \
            type a = (type)draw(0, i);                                                             \
            for (int rank = 1; rank < world_size; rank++) {                                        \
                type b = (type)draw(rank, i);                                                      \
                a = (type)(expression);                                                            \
            }                                                                                      \
            CHECK_MSG(all[i] == a, "%s of %s is wrong at %d", #op, #datatype, i);                  \
        }                                                                                          \
    } while (0)

/* All 64 bits vary, and 0 and the largest unsigned value are common. */
static uint64_t any_bits(int rank, int i)
{
    uint32_t drawn = scrambled((uint64_t)rank, (uint64_t)i);
    return drawn % 4 == 0 ? 0 : drawn % 4 == 1 ? UINT64_MAX : (uint64_t)drawn * 0x9e3779b97f4a7c15U;
}

/* Sums and products of these are exact, in any order. */
static double exact(int rank, int i)
{
    static const double values[] = {1, -1, 2, 0.5, -2, -0.5};
    return values[scrambled((uint64_t)rank, (uint64_t)i) % (rank < 16 ? 6 : 2)];
}

static double complex exact_complex(int rank, int i)
{
    return exact(rank, i) * (scrambled((uint64_t)i, (uint64_t)rank) % 2 ? I : 1);
}

#define CHECK_LOGIC(type, datatype)                                                                \
    CHECK_OPERATION(type, datatype, MPI_LAND, any_bits, a &&b);                                    \
    CHECK_OPERATION(type, datatype, MPI_LOR, any_bits, a || b);                                    \
    CHECK_OPERATION(type, datatype, MPI_LXOR, any_bits, !a != !b)
#define CHECK_BITS(type, datatype)                                                                 \
    CHECK_OPERATION(type, datatype, MPI_BAND, any_bits, a &b);                                     \
    CHECK_OPERATION(type, datatype, MPI_BOR, any_bits, a | b);                                     \
    CHECK_OPERATION(type, datatype, MPI_BXOR, any_bits, a ^ b)
#define CHECK_ORDER(type, datatype, draw)                                                          \
    CHECK_OPERATION(type, datatype, MPI_MAX, draw, a > b ? a : b);                                 \
    CHECK_OPERATION(type, datatype, MPI_MIN, draw, a < b ? a : b)
#define CHECK_ARITHMETIC(type, datatype, draw, as)                                                 \
    CHECK_OPERATION(type, datatype, MPI_SUM, draw, (as)a + (as)b);                                 \
    CHECK_OPERATION(type, datatype, MPI_PROD, draw, (as)a *(as)b)
#define CHECK_INTEGER(type, datatype)                                                              \
    CHECK_ORDER(type, datatype, any_bits);                                                         \
    CHECK_ARITHMETIC(type, datatype, any_bits, uint64_t);                                          \
    CHECK_LOGIC(type, datatype);                                                                   \
    CHECK_BITS(type, datatype)

TEST(operations, signed_integers)
{
    CHECK_INTEGER(int8_t, MPI_INT8_T);
    CHECK_INTEGER(short, MPI_SHORT);
    CHECK_INTEGER(int, MPI_INT);
    CHECK_INTEGER(long, MPI_LONG);
}

TEST(operations, unsigned_integers)
{
    CHECK_INTEGER(unsigned char, MPI_UNSIGNED_CHAR);
    CHECK_INTEGER(unsigned short, MPI_UNSIGNED_SHORT);
    CHECK_INTEGER(unsigned, MPI_UNSIGNED);
    CHECK_INTEGER(uint64_t, MPI_UINT64_T);
}

TEST(operations, every_integer_type_has_its_width_and_sign)
{
    CHECK_ORDER(signed char, MPI_SIGNED_CHAR, any_bits);
    CHECK_ORDER(int16_t, MPI_INT16_T, any_bits);
    CHECK_ORDER(int32_t, MPI_INT32_T, any_bits);
    CHECK_ORDER(int64_t, MPI_INT64_T, any_bits);
    CHECK_ORDER(long long, MPI_LONG_LONG, any_bits);
    CHECK_ORDER(MPI_Aint, MPI_AINT, any_bits);
    CHECK_ORDER(MPI_Offset, MPI_OFFSET, any_bits);
    CHECK_ORDER(MPI_Count, MPI_COUNT, any_bits);
    CHECK_ORDER(uint8_t, MPI_UINT8_T, any_bits);
    CHECK_ORDER(uint16_t, MPI_UINT16_T, any_bits);
    CHECK_ORDER(uint32_t, MPI_UINT32_T, any_bits);
    CHECK_ORDER(unsigned long, MPI_UNSIGNED_LONG, any_bits);
    CHECK_ORDER(unsigned long long, MPI_UNSIGNED_LONG_LONG, any_bits);
}

TEST(operations, bytes_and_truth_values)
{
    CHECK_BITS(unsigned char, MPI_BYTE);
    CHECK_LOGIC(bool, MPI_C_BOOL);
}

TEST(operations, real_and_complex_numbers)
{
    CHECK_ORDER(float, MPI_FLOAT, exact);
    CHECK_ORDER(double, MPI_DOUBLE, exact);
    CHECK_ARITHMETIC(float, MPI_FLOAT, exact, float);
    CHECK_ARITHMETIC(double, MPI_DOUBLE, exact, double);
    CHECK_ARITHMETIC(float complex, MPI_C_FLOAT_COMPLEX, exact_complex, float complex);
    CHECK_ARITHMETIC(double complex, MPI_C_DOUBLE_COMPLEX, exact_complex, double complex);
}

/* Even two ranks share the work of these. */
TEST(operations, long_arrays_of_costly_numbers)
{
    enum { MANY = 1001 };
    double complex *mine = test_alloc(MANY * sizeof *mine), *all = test_alloc(MANY * sizeof *all);
    for (int round = 0; round < 12; round++) {
        for (int i = 0; i < MANY; i++)
            all[i] = mine[i] = world_rank == (i + round) % world_size ? i + round : I;
        MPI_Request request = MPI_REQUEST_NULL;
        const void *in = round % 3 ? mine : MPI_IN_PLACE;
        if (round % 2)
            MPI_Allreduce(in, all, MANY, MPI_C_DOUBLE_COMPLEX, MPI_PROD, MPI_COMM_WORLD);
        else
            MPI_Iallreduce(in, all, MANY, MPI_C_DOUBLE_COMPLEX, MPI_PROD, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        const double complex turns[] = {1, I, -1, -I};
        for (int i = 0; i < MANY; i++)
            CHECK(all[i] == (i + round) * turns[(world_size - 1) % 4]);
    }
}

#define CHECK_LOCATION(type, datatype, op, better)                                                 \
    do {                                                                                           \
        struct {                                                                                   \
            type value;                                                                            \
            int index;                                                                             \
        } mine[COUNT], all[COUNT];                                                                 \
        for (int i = 0; i < COUNT; i++) {                                                          \
            mine[i].value = (type)(2 * exact(world_rank, i));                                      \
            mine[i].index = -world_rank;                                                           \
        }                                                                                          \
        MPI_Allreduce(mine, all, COUNT, datatype, op, MPI_COMM_WORLD);                             \
        for (int i = 0; i < COUNT; i++) {                                                          \
            int best = world_size - 1;                                                             \
            for (int rank = best - 1; rank >= 0; rank--)                                           \
                best = exact(rank, i) better exact(best, i) ? rank : best;                         \
            CHECK_MSG(all[i].value == (type)(2 * exact(best, i)) && all[i].index == -best,         \
                      "%s of %s is wrong at %d", #op, #datatype, i);                               \
        }                                                                                          \
    } while (0)
#define CHECK_PAIR(type, datatype)                                                                 \
    CHECK_LOCATION(type, datatype, MPI_MINLOC, <);                                                 \
    CHECK_LOCATION(type, datatype, MPI_MAXLOC, >)

TEST(operations, locations_prefer_the_lower_index)
{
    CHECK_PAIR(short, MPI_SHORT_INT);
    CHECK_PAIR(int, MPI_2INT);
    CHECK_PAIR(long, MPI_LONG_INT);
    CHECK_PAIR(float, MPI_FLOAT_INT);
    CHECK_PAIR(double, MPI_DOUBLE_INT);
}

TEST(operations, long_double)
{
    long double probe = 0;
    test_errors_return();
    int refused = MPI_Reduce_local(&(long double){0}, &probe, 1, MPI_LONG_DOUBLE, MPI_SUM);
    if (test_error_class(refused) == MPI_ERR_TYPE)
        SKIP("this job's hosts share no format for it");
    CHECK_ORDER(long double, MPI_LONG_DOUBLE, exact);
    CHECK_ARITHMETIC(long double, MPI_LONG_DOUBLE, exact, long double);
    CHECK_ARITHMETIC(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, exact_complex,
                     long double complex);
    CHECK_PAIR(long double, MPI_LONG_DOUBLE_INT);
}

static void compose_large(void *in, void *inout, MPI_Count *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_UINT32_T);
    for (MPI_Count i = 0; i < *count; i++)
        ((uint32_t *)inout)[i] = composed(((uint32_t *)in)[i], ((uint32_t *)inout)[i]);
}

TEST(operations, reduce_local_puts_the_input_on_the_left)
{
    MPI_Op op;
    int commutes = -1;
    MPI_Op_create_c(compose_large, 0, &op);
    MPI_Op_commutative(op, &commutes);
    CHECK_EQ(commutes, 0);
    MPI_Op_commutative(MPI_SUM, &commutes);
    CHECK_EQ(commutes, 1);

    uint32_t in[] = {0x30005, 0x70002}, inout[] = {0x50001, 0x90008};
    MPI_Reduce_local_c(in, inout, 2, MPI_UINT32_T, op);
    CHECK_EQ(inout[0], composed(0x30005, 0x50001));
    CHECK_EQ(inout[1], composed(0x70002, 0x90008));
    MPI_Op_free(&op);
    CHECK(op == MPI_OP_NULL);

    struct {
        double value;
        int index;
    } a[] = {{1, 4}, {3, 5}}, b[] = {{2, 6}, {2, 7}};
    MPI_Reduce_local(a, b, 2, MPI_DOUBLE_INT, MPI_MAXLOC);
    CHECK(b[0].value == 2 && b[0].index == 6 && b[1].value == 3 && b[1].index == 5);
}

/* Sums of these round differently in every order. */
static double *awkward_numbers(int count)
{
    double *numbers = test_alloc((size_t)count * sizeof *numbers);
    for (int i = 0; i < count; i++) {
        uint32_t drawn = scrambled((uint64_t)world_rank, (uint64_t)i % 16);
        numbers[i] = ldexp((int32_t)drawn / 3.0, (int)(drawn % 8));
    }
    return numbers;
}

static void check_same_bits(const double *sums, int count, const double *reference)
{
    for (int i = 0; i < count; i++)
        CHECK_MSG(sums[i] == reference[i % 16], "%a at %d of %d is not %a", sums[i], i, count,
                  reference[i % 16]);
}

TEST(operations, sums_have_the_same_bits_on_every_rank_at_every_size_in_every_form)
{
    int largest = (int)test_scale(4096, 65536, 1 << 20);
    double *mine = awkward_numbers(largest * world_size), *sums = test_alloc((size_t)largest * 8);
    double reference[16], prefix[16];
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Allreduce(mine, reference, 16, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Scan(mine, prefix, 16, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Bcast(reference, 16, MPI_DOUBLE, world_size - 1, comm);
    for (int count = 16; count <= largest; count *= 16) {
        for (enum form form = BLOCKING; form < FORMS; form++) {
            CALL_FORM(form, Allreduce, Iallreduce, , mine, sums, count, MPI_DOUBLE, MPI_SUM, comm);
            check_same_bits(sums, count, reference);
            CALL_FORM(form, Scan, Iscan, , mine, sums, count, MPI_DOUBLE, MPI_SUM, comm);
            check_same_bits(sums, count, prefix);
            int root = (int)test_random_below((uint64_t)world_size);
            CALL_FORM(form, Reduce, Ireduce, , mine, sums, count, MPI_DOUBLE, MPI_SUM, root, comm);
            check_same_bits(sums, world_rank == root ? count : 0, reference);
            CALL_FORM(form, Reduce_scatter_block, Ireduce_scatter_block, , mine, sums, count,
                      MPI_DOUBLE, MPI_SUM, comm);
            check_same_bits(sums, count, reference);
        }
    }
    MPI_Comm_free(&comm);
}

TEST(operations, misuse_is_refused)
{
    double in = 1, out = 0;
    MPI_Op op = MPI_SUM;
    test_errors_return();
    CHECK_ERROR(MPI_Allreduce(&in, &out, 1, MPI_DOUBLE, MPI_BAND, MPI_COMM_WORLD), MPI_ERR_OP);
    CHECK_ERROR(MPI_Allreduce(&in, &out, 1, MPI_DOUBLE, MPI_MAXLOC, MPI_COMM_WORLD), MPI_ERR_OP);
    CHECK_ERROR(MPI_Allreduce(&in, &out, 1, MPI_BYTE, MPI_SUM, MPI_COMM_WORLD), MPI_ERR_OP);
    CHECK_ERROR(MPI_Allreduce(&in, &out, 1, MPI_DOUBLE, MPI_REPLACE, MPI_COMM_WORLD), MPI_ERR_OP);
    CHECK_ERROR(MPI_Allreduce(&in, &out, 1, MPI_DOUBLE, MPI_OP_NULL, MPI_COMM_WORLD), MPI_ERR_OP);
    CHECK_ERROR(MPI_Op_free(&op), MPI_ERR_OP);
    CHECK_ERROR(MPI_Op_create(NULL, 1, &op), MPI_ERR_ARG);
    MPI_Op_create_c(compose_large, 1, &op);
    MPI_Op stale = op;
    MPI_Op_free(&op);
    CHECK_ERROR(MPI_Reduce_local(&in, &out, 1, MPI_DOUBLE, stale), MPI_ERR_OP);
}
