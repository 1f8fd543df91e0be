/* Kernels with derived datatypes, and reductions of each kind of number. */
#include "test/bench/kernels.h"

#include <complex.h>
#include <stdint.h>
#include <stdlib.h>

enum { WORD = sizeof(double) };

/* Latency of one `type`, which spans so many words and carries some of them. Frees the type. */
static void bounce_type(MPI_Datatype type, size_t words, bool (*carries)(size_t word))
{
    MPI_Type_commit(&type);
    trial_fill(trial.out, words * WORD);
    trial_fill(trial.in, words * WORD);
    trial.operations = 2;
    while (trial_step())
        bounce(1, type, 0, 0);
    MPI_Type_free(&type);
    for (size_t word = 0; word < words; word++)
        trial_expect(trial.in + word * WORD, carries(word) ? trial.other : trial.rank, word * WORD,
                     WORD);
}

static int block_words, edge;

static bool is_in_block(size_t word)
{
    return word / block_words % 2 == 0;
}

/* Blocks alternate with gaps of their own size. */
static void strided(void)
{
    MPI_Datatype vector;
    block_words = trial_variant_is("blocks_of_8") ? 1 : 16;
    MPI_Type_vector((int)trial.bytes / WORD / block_words, block_words, 2 * block_words, MPI_DOUBLE,
                    &vector);
    bounce_type(vector, 2 * trial.bytes / WORD, is_in_block);
}

static bool is_in_record(size_t word)
{
    return word / 6 % 3 < 2 && word % 6 != 3 && word % 6 != 5;
}

/* Two of every three records, each three doubles, a gap, two ints and a gap. */
static void records(void)
{
    MPI_Datatype fields, record, vector;
    int count = (int)trial.bytes / (8 * WORD);
    MPI_Type_create_struct(2, (int[]){3, 2}, (MPI_Aint[]){0, 4L * WORD},
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &fields);
    MPI_Type_create_resized(fields, 0, 6L * WORD, &record);
    MPI_Type_vector(count, 2, 3, record, &vector);
    MPI_Type_free(&record);
    MPI_Type_free(&fields);
    bounce_type(vector, 18 * (size_t)count, is_in_record);
}

static bool is_in_face(size_t word)
{
    return word % edge < 2;
}

/* The two layers of a cube that lie across its rows. */
static void face(void)
{
    MPI_Datatype part;
    for (edge = 2; 2UL * edge * edge * WORD < trial.bytes;)
        edge++;
    MPI_Type_create_subarray(3, (int[]){edge, edge, edge}, (int[]){edge, edge, 2}, (int[]){0, 0, 0},
                             MPI_ORDER_C, MPI_DOUBLE, &part);
    bounce_type(part, (size_t)edge * edge * edge, is_in_face);
}

/* Makes a type of irregular blocks, sends it once and frees it. An operation is one block. */
static void indexed_life(void)
{
    int count = (int)trial.bytes / WORD;
    int *places = malloc(count * sizeof *places);
    trial_require(places != NULL, "out of memory");
    for (int i = 0; i < count; i++)
        places[i] = 4 * i + (int)((uint32_t)i * 2654435761U >> 16) % 3;
    trial_fill(trial.out, 4 * trial.bytes);
    trial.operations = count;
    while (trial_step()) {
        MPI_Datatype type;
        MPI_Type_create_indexed_block(count, 1, places, MPI_DOUBLE, &type);
        MPI_Type_commit(&type);
        bounce(1, type, 0, 0);
        MPI_Type_free(&type);
    }
    for (int i = 0; i < count; i++)
        trial_expect(trial.in + (size_t)places[i] * WORD, trial.other, (size_t)places[i] * WORD,
                     WORD);
    free(places);
}

/* From 0 to 9, so that every sum and product is exact. */
static int digit(int rank, size_t index)
{
    return (int)(trial_value(rank, index) * 10) - 10;
}

#define REDUCTION(name, type, datatype, op, result)                                                \
    static void name(void)                                                                         \
    {                                                                                              \
        size_t count = trial.bytes / sizeof(type);                                                 \
        for (size_t i = 0; i < count; i++)                                                         \
            ((type *)trial.out)[i] = (type)digit(trial.rank, i);                                   \
        while (trial_step())                                                                       \
            MPI_Allreduce(trial.out, trial.in, (int)count, datatype, op, MPI_COMM_WORLD);          \
        for (size_t i = 0; i < count; i++) {                                                       \
            int a = digit(0, i), b = digit(1, i);                                                  \
            trial_require(((type *)trial.in)[i] == (type)(result), "wrong reduction");             \
        }                                                                                          \
    }

static MPI_Op subtraction;

static void subtract(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0, end = *count; i < end; i++)
        ((int *)right)[i] = ((int *)left)[i] - ((int *)right)[i];
}

REDUCTION(int_sum, int, MPI_INT, MPI_SUM, a + b)
REDUCTION(short_min, short, MPI_SHORT, MPI_MIN, a < b ? a : b)
REDUCTION(long_prod, long, MPI_LONG, MPI_PROD, (a * b))
REDUCTION(byte_bxor, uint8_t, MPI_UINT8_T, MPI_BXOR, a ^ b)
REDUCTION(bool_land, bool, MPI_C_BOOL, MPI_LAND, (a && b))
REDUCTION(float_max, float, MPI_FLOAT, MPI_MAX, a > b ? a : b)
REDUCTION(long_double_sum, long double, MPI_LONG_DOUBLE, MPI_SUM, a + b)
REDUCTION(complex_prod, double complex, MPI_C_DOUBLE_COMPLEX, MPI_PROD, (a * b))
REDUCTION(difference, int, MPI_INT, subtraction, a - b)

static void own_operation(void)
{
    MPI_Op_create(subtract, 0, &subtraction);
    difference();
    MPI_Op_free(&subtraction);
}

static void double_maxloc(void)
{
    struct {
        double value;
        int rank;
    } *out = (void *)trial.out, *in = (void *)trial.in;
    size_t count = trial.bytes / sizeof *out;
    for (size_t i = 0; i < count; i++) {
        out[i].value = digit(trial.rank, i);
        out[i].rank = trial.rank;
    }
    while (trial_step())
        MPI_Allreduce(out, in, (int)count, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    for (size_t i = 0; i < count; i++) {
        int best = digit(1, i) > digit(0, i);
        trial_require(in[i].rank == best && in[i].value == digit(best, i), "wrong reduction");
    }
}

const struct kernel datatype_kernels[] = {
    {"strided", strided},
    {"records", records},
    {"face", face},
    {"indexed_life", indexed_life},
    {"int_sum", int_sum},
    {"short_min", short_min},
    {"long_prod", long_prod},
    {"byte_bxor", byte_bxor},
    {"bool_land", bool_land},
    {"float_max", float_max},
    {"long_double_sum", long_double_sum},
    {"complex_prod", complex_prod},
    {"double_maxloc", double_maxloc},
    {"own_operation", own_operation},
    {NULL, NULL},
};
