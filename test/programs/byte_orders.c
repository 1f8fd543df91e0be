/* For a job of big-endian and little-endian ranks: every value must mean the same everywhere.
 * With an argument, rank 0 then sends a type that cannot be converted. */
#include <mpi.h>

#include <complex.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) ((condition) ? (void)0 : give_up(#condition))
#define WORLD MPI_COMM_WORLD

enum { MANY = 300001 };

static int rank, size, next, previous;

static void give_up(const char *what)
{
    printf("WRONG at rank %d: %s\n", rank, what);
    MPI_Abort(WORLD, 99);
}

static void pass_on(const void *out, int out_count, MPI_Datatype out_type, void *in, int in_count,
                    MPI_Datatype in_type)
{
    MPI_Status status;
    int count;
    MPI_Sendrecv(out, out_count, out_type, next, 0x1234 + rank, in, in_count, in_type,
                 MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    MPI_Get_count(&status, in_type, &count);
    EXPECT(status.MPI_SOURCE == previous && status.MPI_TAG == 0x1234 + previous);
    EXPECT(count == in_count);
    MPI_Barrier(WORLD);
}

static void arrays(int count)
{
    static double out[MANY];
    static double in[2 * MANY];
    for (int i = 0; i < count; i++)
        out[i] = i * 1.25 + rank;
    pass_on(out, count, MPI_DOUBLE, in, count, MPI_DOUBLE);
    for (int i = 0; i < count; i++)
        EXPECT(in[i] == i * 1.25 + previous);

    MPI_Datatype every_other;
    MPI_Type_vector(count, 1, 2, MPI_DOUBLE, &every_other);
    MPI_Type_commit(&every_other);
    memset(in, 0, sizeof in);
    pass_on(out, count, MPI_DOUBLE, in, 1, every_other);
    for (ptrdiff_t i = 0; i < count; i++)
        EXPECT(in[2 * i] == (double)i * 1.25 + previous && in[2 * i + 1] == 0);
    MPI_Type_free(&every_other);

    unsigned char *bytes = (unsigned char *)out;
    for (int i = 0; i < count; i++)
        bytes[i] = (unsigned char)(i % 251);
    pass_on(bytes, count, MPI_BYTE, in, count, MPI_BYTE);
    for (int i = 0; i < count; i++)
        EXPECT(((unsigned char *)in)[i] == i % 251);
}

struct record {
    char letter;
    short small;
    int whole;
    int64_t large;
    float complex number;
};

static struct record record_of(int who)
{
    return (struct record){'w', (short)(0x102 + who), -0x1020304 + who, 0x102030405060708 + who,
                           1.5F + (float)who * I};
}

static void check_record(struct record in)
{
    struct record right = record_of(previous);
    EXPECT(in.letter == right.letter && in.small == right.small && in.whole == right.whole);
    EXPECT(in.large == right.large && in.number == right.number);
}

static void records(void)
{
    MPI_Datatype type;
    MPI_Type_create_struct(
        5, (int[]){1, 1, 1, 1, 1},
        (MPI_Aint[]){offsetof(struct record, letter), offsetof(struct record, small),
                     offsetof(struct record, whole), offsetof(struct record, large),
                     offsetof(struct record, number)},
        (MPI_Datatype[]){MPI_CHAR, MPI_SHORT, MPI_INT, MPI_INT64_T, MPI_C_FLOAT_COMPLEX}, &type);
    MPI_Type_commit(&type);
    struct record out = record_of(rank);
    struct record in = {0};
    pass_on(&out, 1, type, &in, 1, type);
    check_record(in);

    char packed[64];
    int bytes = 0;
    in = (struct record){0};
    MPI_Pack(&out, 1, type, packed, sizeof packed, &bytes, WORLD);
    pass_on(packed, bytes, MPI_PACKED, &in, 1, type);
    check_record(in);
    MPI_Type_free(&type);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the signature */
static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

static void reductions(int count)
{
    static int mine[MANY];
    static int sums[MANY];
    MPI_Op operations[] = {MPI_SUM, MPI_OP_NULL};
    MPI_Op_create(add, 1, &operations[1]);
    for (int i = 0; i < count; i++)
        mine[i] = 255 * i + rank;
    for (int which = 0; which < 2; which++) {
        MPI_Allreduce(mine, sums, count, MPI_INT, operations[which], WORLD);
        for (int i = 0; i < count; i++)
            EXPECT(sums[i] == 255 * i * size + size * (size - 1) / 2);
        MPI_Scan(mine, sums, count, MPI_INT, operations[which], WORLD);
        for (int i = 0; i < count; i++)
            EXPECT(sums[i] == 255 * i * (rank + 1) + rank * (rank + 1) / 2);
    }
    MPI_Op_free(&operations[1]);

    struct {
        double value;
        int where;
    } best = {rank * 0.5, rank};
    MPI_Allreduce(MPI_IN_PLACE, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    EXPECT(best.value == (size - 1) * 0.5 && best.where == size - 1);
}

static void communicators_and_windows(void)
{
    MPI_Comm reversed;
    int place;
    MPI_Comm_split(WORLD, 0x10203, -rank, &reversed);
    MPI_Comm_rank(reversed, &place);
    EXPECT(place == size - 1 - rank);
    MPI_Bcast(&place, 1, MPI_INT, size - 1, reversed);
    EXPECT(place == size - 1);
    MPI_Comm_free(&reversed);

    int64_t cells[2] = {0, 1000};
    int64_t value = 0x10203 + rank;
    MPI_Win window;
    MPI_Win_create(cells, sizeof cells, sizeof *cells, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&value, 1, MPI_INT64_T, next, 0, 1, MPI_INT64_T, window);
    MPI_Accumulate(&value, 1, MPI_INT64_T, next, 1, 1, MPI_INT64_T, MPI_SUM, window);
    MPI_Win_fence(0, window);
    EXPECT(cells[0] == 0x10203 + previous && cells[1] == 1000 + cells[0]);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;

    static const int counts[] = {1, 1001, MANY};
    for (int i = 0; i < 3; i++) {
        arrays(counts[i]);
        reductions(counts[i]);
    }
    records();
    communicators_and_windows();

    long double wide = 1;
    if (argc > 1 && rank == 0)
        MPI_Send(&wide, 1, MPI_LONG_DOUBLE, 1, 0, WORLD);
    int big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
    MPI_Allreduce(MPI_IN_PLACE, &big_endian, 1, MPI_INT, MPI_SUM, WORLD);
    if (rank == 0)
        printf("%d of %d ranks are big-endian, and all agree\n", big_endian, size);
    MPI_Finalize();
    return 0;
}
