#include "coll/kernels.h"

#include "runtime/job.h"

#include <complex.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* ThreadSanitizer cannot run the code that chooses among clones. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define WIDEST __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WIDEST
#endif

#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and attributes

/* Runs of a fixed length become vector code at any level of optimisation. */
#define KERNEL(attributes, name, type, run, result)                                                \
    attributes static void name(void *out, const void *left, const void *right, size_t bytes)      \
    {                                                                                              \
        typedef type __attribute__((aligned(1), may_alias)) element;                               \
        element *to = out;                                                                         \
        const element *lefts = left, *rights = right;                                              \
        size_t count = bytes / sizeof(type);                                                       \
        for (; count >= (run); count -= (run), to += (run), lefts += (run), rights += (run)) {     \
            INDEPENDENT for (size_t i = 0; i < (run); i++)                                         \
            {                                                                                      \
                type a = lefts[i], b = rights[i];                                                  \
                to[i] = (result);                                                                  \
            }                                                                                      \
        }                                                                                          \
        for (size_t i = 0; i < count; i++) {                                                       \
            type a = lefts[i], b = rights[i];                                                      \
            to[i] = (result);                                                                      \
        }                                                                                          \
    }
#define VECTOR(name, type, result) KERNEL(WIDEST, name, type, 64 / sizeof(type), (type)(result))
#define SCALAR(name, type, result) KERNEL(, name, type, 1, result)

/* Signed sums and products wrap, as the unsigned ones that serve for them do. */
#define INTEGER_KERNELS(bits)                                                                      \
    VECTOR(max_int##bits, int##bits##_t, a > b ? a : b)                                            \
    VECTOR(min_int##bits, int##bits##_t, a < b ? a : b)                                            \
    VECTOR(max_uint##bits, uint##bits##_t, a > b ? a : b)                                          \
    VECTOR(min_uint##bits, uint##bits##_t, a < b ? a : b)                                          \
    VECTOR(sum_##bits, uint##bits##_t, a + b)                                                      \
    VECTOR(prod_##bits, uint##bits##_t, 1U * a * b)                                                \
    VECTOR(land_##bits, uint##bits##_t, (a != 0) & (b != 0))                                       \
    VECTOR(lor_##bits, uint##bits##_t, (a | b) != 0)                                               \
    VECTOR(lxor_##bits, uint##bits##_t, (a != 0) ^ (b != 0))                                       \
    VECTOR(band_##bits, uint##bits##_t, (a & b))                                                   \
    VECTOR(bor_##bits, uint##bits##_t, a | b)                                                      \
    VECTOR(bxor_##bits, uint##bits##_t, a ^ b)

#define REAL_KERNELS(LOOP, name, type)                                                             \
    LOOP(max_##name, type, a > b ? a : b)                                                          \
    LOOP(min_##name, type, a < b ? a : b)                                                          \
    LOOP(sum_##name, type, a + b)                                                                  \
    LOOP(prod_##name, type, (a * b))                                                               \
    SCALAR(prod_##name##_complex, type complex, (a * b))

#define PAIR_KERNELS(name, value_type, index_type)                                                 \
    struct __attribute__((packed, may_alias)) name {                                               \
        value_type value;                                                                          \
        index_type index;                                                                          \
    };                                                                                             \
    SCALAR(minloc_##name, struct name,                                                             \
           a.value < b.value || (a.value == b.value && a.index < b.index) ? a : b)                 \
    SCALAR(maxloc_##name, struct name,                                                             \
           a.value > b.value || (a.value == b.value && a.index < b.index) ? a : b)

// NOLINTEND(bugprone-macro-parentheses)

INTEGER_KERNELS(8)
INTEGER_KERNELS(16)
INTEGER_KERNELS(32)
INTEGER_KERNELS(64)
REAL_KERNELS(VECTOR, float, float)
REAL_KERNELS(VECTOR, double, double)
REAL_KERNELS(SCALAR, long_double, long double)
PAIR_KERNELS(short_int, short, int)
PAIR_KERNELS(int_int, int, int)
PAIR_KERNELS(long_int, long, int)
PAIR_KERNELS(float_int, float, int)
PAIR_KERNELS(double_int, double, int)
PAIR_KERNELS(long_double_int, long double, int)
PAIR_KERNELS(float_float, float, float)
PAIR_KERNELS(double_double, double, double)

static void take_left(void *out, const void *left, const void *right, size_t bytes)
{
    (void)right;
    if (out != left)
        memcpy(out, left, bytes);
}

static void take_right(void *out, const void *left, const void *right, size_t bytes)
{
    (void)left;
    if (out != right)
        memcpy(out, right, bytes);
}

#define KIND(bytes, first_bytes, ...)                                                              \
    {                                                                                              \
        bytes, first_bytes,                                                                        \
        {                                                                                          \
            [WEFT_OP_REPLACE] = take_right, [WEFT_OP_NO_OP] = take_left, __VA_ARGS__               \
        }                                                                                          \
    }
#define ORDER(name) [WEFT_OP_MAX] = max_##name, [WEFT_OP_MIN] = min_##name
#define ARITHMETIC(name) [WEFT_OP_SUM] = sum_##name, [WEFT_OP_PROD] = prod_##name
#define LOGIC(bits)                                                                                \
    [WEFT_OP_LAND] = land_##bits, [WEFT_OP_LOR] = lor_##bits, [WEFT_OP_LXOR] = lxor_##bits
#define BITWISE(bits)                                                                              \
    [WEFT_OP_BAND] = band_##bits, [WEFT_OP_BOR] = bor_##bits, [WEFT_OP_BXOR] = bxor_##bits
#define INTEGER(sign, bits)                                                                        \
    KIND((bits) / 8, (bits) / 8, ORDER(sign##bits), ARITHMETIC(bits), LOGIC(bits), BITWISE(bits))
#define REAL(name, type) KIND(sizeof(type), sizeof(type), ORDER(name), ARITHMETIC(name))
#define COMPLEX(name, type)                                                                        \
    KIND(2 * sizeof(type),                                                                         \
         sizeof(type), [WEFT_OP_SUM] = sum_##name, [WEFT_OP_PROD] = prod_##name##_complex)
#define PAIR(name)                                                                                 \
    KIND(sizeof(struct name), offsetof(struct name, index), [WEFT_OP_MINLOC] = minloc_##name,      \
         [WEFT_OP_MAXLOC] = maxloc_##name)

const struct weft_element_kind weft_elements[WEFT_ELEMENT_COUNT] = {
    [WEFT_ELEMENT_NONE] = KIND(1, 1, ),
    [WEFT_ELEMENT_INT8] = INTEGER(int, 8),
    [WEFT_ELEMENT_INT16] = INTEGER(int, 16),
    [WEFT_ELEMENT_INT32] = INTEGER(int, 32),
    [WEFT_ELEMENT_INT64] = INTEGER(int, 64),
    [WEFT_ELEMENT_UINT8] = INTEGER(uint, 8),
    [WEFT_ELEMENT_UINT16] = INTEGER(uint, 16),
    [WEFT_ELEMENT_UINT32] = INTEGER(uint, 32),
    [WEFT_ELEMENT_UINT64] = INTEGER(uint, 64),
    [WEFT_ELEMENT_BYTE] = KIND(1, 1, BITWISE(8)),
    [WEFT_ELEMENT_BOOL] = KIND(1, 1, LOGIC(8)),
    [WEFT_ELEMENT_FLOAT] = REAL(float, float),
    [WEFT_ELEMENT_DOUBLE] = REAL(double, double),
    [WEFT_ELEMENT_LONG_DOUBLE] = REAL(long_double, long double),
    [WEFT_ELEMENT_FLOAT_COMPLEX] = COMPLEX(float, float),
    [WEFT_ELEMENT_DOUBLE_COMPLEX] = COMPLEX(double, double),
    [WEFT_ELEMENT_LONG_DOUBLE_COMPLEX] = COMPLEX(long_double, long double),
    [WEFT_ELEMENT_SHORT_INT] = PAIR(short_int),
    [WEFT_ELEMENT_INT_INT] = PAIR(int_int),
    [WEFT_ELEMENT_LONG_INT] = PAIR(long_int),
    [WEFT_ELEMENT_FLOAT_INT] = PAIR(float_int),
    [WEFT_ELEMENT_DOUBLE_INT] = PAIR(double_int),
    [WEFT_ELEMENT_LONG_DOUBLE_INT] = PAIR(long_double_int),
    [WEFT_ELEMENT_FLOAT_FLOAT] = PAIR(float_float),
    [WEFT_ELEMENT_DOUBLE_DOUBLE] = PAIR(double_double),
};

const char *const weft_operation_names[] = {
    [WEFT_OP_MAX] = "MPI_MAX",
    [WEFT_OP_MIN] = "MPI_MIN",
    [WEFT_OP_SUM] = "MPI_SUM",
    [WEFT_OP_PROD] = "MPI_PROD",
    [WEFT_OP_LAND] = "MPI_LAND",
    [WEFT_OP_BAND] = "MPI_BAND",
    [WEFT_OP_LOR] = "MPI_LOR",
    [WEFT_OP_BOR] = "MPI_BOR",
    [WEFT_OP_LXOR] = "MPI_LXOR",
    [WEFT_OP_BXOR] = "MPI_BXOR",
    [WEFT_OP_MINLOC] = "MPI_MINLOC",
    [WEFT_OP_MAXLOC] = "MPI_MAXLOC",
    [WEFT_OP_REPLACE] = "MPI_REPLACE",
    [WEFT_OP_NO_OP] = "MPI_NO_OP",
    [WEFT_OP_USER] = "an operation of its own",
};

static void swap_element(const struct weft_element_kind *kind, char *to, const char *from)
{
    for (int i = 0; i < kind->first_bytes; i++)
        to[i] = from[kind->first_bytes - 1 - i];
    for (int i = kind->first_bytes; i < kind->bytes; i++)
        to[i] = from[kind->bytes + kind->first_bytes - 1 - i];
}

void weft_combine_streams(enum weft_operation operation, enum weft_element element, void *out,
                          const void *left, const void *right, size_t bytes)
{
    const struct weft_element_kind *kind = &weft_elements[element];
    if (!weft_job.swaps_bytes) {
        kind->kernels[operation](out, left, right, bytes);
        return;
    }
    for (size_t at = 0; at < bytes; at += kind->bytes) {
        char a[sizeof(long double complex)], b[sizeof a];
        swap_element(kind, a, (const char *)left + at);
        swap_element(kind, b, (const char *)right + at);
        kind->kernels[operation](a, a, b, kind->bytes);
        swap_element(kind, (char *)out + at, a);
    }
}
