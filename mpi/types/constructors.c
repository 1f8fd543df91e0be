/* The constructors of datatypes. Each lists its arguments, and shape.c gives them their meaning. */
#include "mpi/types/recipe.h"

#define ARGUMENTS(...) ((const struct weft_argument[WEFT_MOST_ARGUMENTS]){__VA_ARGS__})
#define INTS(count, values)                                                                        \
    {                                                                                              \
        WEFT_INT, count, values                                                                    \
    }
#define AINTS(count, values)                                                                       \
    {                                                                                              \
        WEFT_AINT, count, values                                                                   \
    }
#define COUNTS(count, values)                                                                      \
    {                                                                                              \
        WEFT_COUNT, count, values                                                                  \
    }

static int construct(int combiner, const struct weft_argument *arguments, MPI_Count type_count,
                     const MPI_Datatype *types, MPI_Datatype *handle)
{
    struct weft_datatype *type;
    if (!weft_check_running() || !weft_check_pointer(handle, "newtype") ||
        !weft_datatype_construct(combiner, arguments, type_count, types, &type))
        return weft_raise(NULL);
    *handle = weft_datatype_publish(type);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Type_dup, MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    struct weft_datatype *copy;
    if (!weft_check_pointer(type, "newtype") ||
        !weft_datatype_construct(MPI_COMBINER_DUP, ARGUMENTS({0}), 1, &old, &copy))
        return weft_raise(NULL);
    struct weft_datatype *original = copy->recipe->types[0];
    copy->committed = original->committed;
    *type = weft_datatype_publish(copy);
    if (weft_object_copy_attributes(&original->object, &copy->object))
        return MPI_SUCCESS;
    weft_datatype_release(copy);
    *type = MPI_DATATYPE_NULL;
    return weft_raise(NULL);
}

WEFT_API(MPI_Type_contiguous, int count, MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_CONTIGUOUS, ARGUMENTS(INTS(1, &count)), 1, &old, type);
}

WEFT_API(MPI_Type_contiguous_c, MPI_Count count, MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_CONTIGUOUS, ARGUMENTS(COUNTS(1, &count)), 1, &old, type);
}

WEFT_API(MPI_Type_vector, int count, int length, int stride, MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_VECTOR,
                     ARGUMENTS(INTS(1, &count), INTS(1, &length), INTS(1, &stride)), 1, &old, type);
}

WEFT_API(MPI_Type_vector_c, MPI_Count count, MPI_Count length, MPI_Count stride, MPI_Datatype old,
         MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_VECTOR,
                     ARGUMENTS(COUNTS(1, &count), COUNTS(1, &length), COUNTS(1, &stride)), 1, &old,
                     type);
}

WEFT_API(MPI_Type_create_hvector, int count, int length, MPI_Aint stride, MPI_Datatype old,
         MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_HVECTOR,
                     ARGUMENTS(INTS(1, &count), INTS(1, &length), AINTS(1, &stride)), 1, &old,
                     type);
}

WEFT_API(MPI_Type_create_hvector_c, MPI_Count count, MPI_Count length, MPI_Count stride,
         MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_HVECTOR,
                     ARGUMENTS(COUNTS(1, &count), COUNTS(1, &length), COUNTS(1, &stride)), 1, &old,
                     type);
}

WEFT_API(MPI_Type_indexed, int count, const int lengths[], const int displacements[],
         MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_INDEXED,
                     ARGUMENTS(INTS(1, &count), INTS(count, lengths), INTS(count, displacements)),
                     1, &old, type);
}

WEFT_API(MPI_Type_indexed_c, MPI_Count count, const MPI_Count lengths[],
         const MPI_Count displacements[], MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(
        MPI_COMBINER_INDEXED,
        ARGUMENTS(COUNTS(1, &count), COUNTS(count, lengths), COUNTS(count, displacements)), 1, &old,
        type);
}

WEFT_API(MPI_Type_create_hindexed, int count, const int lengths[], const MPI_Aint displacements[],
         MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_HINDEXED,
                     ARGUMENTS(INTS(1, &count), INTS(count, lengths), AINTS(count, displacements)),
                     1, &old, type);
}

WEFT_API(MPI_Type_create_hindexed_c, MPI_Count count, const MPI_Count lengths[],
         const MPI_Count displacements[], MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(
        MPI_COMBINER_HINDEXED,
        ARGUMENTS(COUNTS(1, &count), COUNTS(count, lengths), COUNTS(count, displacements)), 1, &old,
        type);
}

WEFT_API(MPI_Type_create_indexed_block, int count, int length, const int displacements[],
         MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_INDEXED_BLOCK,
                     ARGUMENTS(INTS(1, &count), INTS(1, &length), INTS(count, displacements)), 1,
                     &old, type);
}

WEFT_API(MPI_Type_create_indexed_block_c, MPI_Count count, MPI_Count length,
         const MPI_Count displacements[], MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_INDEXED_BLOCK,
                     ARGUMENTS(COUNTS(1, &count), COUNTS(1, &length), COUNTS(count, displacements)),
                     1, &old, type);
}

WEFT_API(MPI_Type_create_hindexed_block, int count, int length, const MPI_Aint displacements[],
         MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_HINDEXED_BLOCK,
                     ARGUMENTS(INTS(1, &count), INTS(1, &length), AINTS(count, displacements)), 1,
                     &old, type);
}

WEFT_API(MPI_Type_create_hindexed_block_c, MPI_Count count, MPI_Count length,
         const MPI_Count displacements[], MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_HINDEXED_BLOCK,
                     ARGUMENTS(COUNTS(1, &count), COUNTS(1, &length), COUNTS(count, displacements)),
                     1, &old, type);
}

WEFT_API(MPI_Type_create_struct, int count, const int lengths[], const MPI_Aint displacements[],
         const MPI_Datatype types[], MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_STRUCT,
                     ARGUMENTS(INTS(1, &count), INTS(count, lengths), AINTS(count, displacements)),
                     count, types, type);
}

WEFT_API(MPI_Type_create_struct_c, MPI_Count count, const MPI_Count lengths[],
         const MPI_Count displacements[], const MPI_Datatype types[], MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(
        MPI_COMBINER_STRUCT,
        ARGUMENTS(COUNTS(1, &count), COUNTS(count, lengths), COUNTS(count, displacements)), count,
        types, type);
}

WEFT_API(MPI_Type_create_subarray, int dimensions, const int sizes[], const int subsizes[],
         const int starts[], int order, MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_SUBARRAY,
                     ARGUMENTS(INTS(1, &dimensions), INTS(dimensions, sizes),
                               INTS(dimensions, subsizes), INTS(dimensions, starts),
                               INTS(1, &order)),
                     1, &old, type);
}

WEFT_API(MPI_Type_create_subarray_c, int dimensions, const MPI_Count sizes[],
         const MPI_Count subsizes[], const MPI_Count starts[], int order, MPI_Datatype old,
         MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_SUBARRAY,
                     ARGUMENTS(INTS(1, &dimensions), COUNTS(dimensions, sizes),
                               COUNTS(dimensions, subsizes), COUNTS(dimensions, starts),
                               INTS(1, &order)),
                     1, &old, type);
}

WEFT_API(MPI_Type_create_darray, int size, int rank, int dimensions, const int sizes[],
         const int distributions[], const int blocks[], const int grid[], int order,
         MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_DARRAY,
                     ARGUMENTS(INTS(1, &size), INTS(1, &rank), INTS(1, &dimensions),
                               INTS(dimensions, sizes), INTS(dimensions, distributions),
                               INTS(dimensions, blocks), INTS(dimensions, grid), INTS(1, &order)),
                     1, &old, type);
}

WEFT_API(MPI_Type_create_darray_c, int size, int rank, int dimensions, const MPI_Count sizes[],
         const int distributions[], const int blocks[], const int grid[], int order,
         MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_DARRAY,
                     ARGUMENTS(INTS(1, &size), INTS(1, &rank), INTS(1, &dimensions),
                               COUNTS(dimensions, sizes), INTS(dimensions, distributions),
                               INTS(dimensions, blocks), INTS(dimensions, grid), INTS(1, &order)),
                     1, &old, type);
}

WEFT_API(MPI_Type_create_resized, MPI_Datatype old, MPI_Aint lb, MPI_Aint extent,
         MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_RESIZED, ARGUMENTS(AINTS(1, &lb), AINTS(1, &extent)), 1, &old,
                     type);
}

WEFT_API(MPI_Type_create_resized_c, MPI_Datatype old, MPI_Count lb, MPI_Count extent,
         MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_RESIZED, ARGUMENTS(COUNTS(1, &lb), COUNTS(1, &extent)), 1, &old,
                     type);
}

/* MPI-1's names, which older programs still use. */

WEFT_API(MPI_Type_hvector, int count, int length, MPI_Aint stride, MPI_Datatype old,
         MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_HVECTOR,
                     ARGUMENTS(INTS(1, &count), INTS(1, &length), AINTS(1, &stride)), 1, &old,
                     type);
}

WEFT_API(MPI_Type_hindexed, int count, const int lengths[], const MPI_Aint displacements[],
         MPI_Datatype old, MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_HINDEXED,
                     ARGUMENTS(INTS(1, &count), INTS(count, lengths), AINTS(count, displacements)),
                     1, &old, type);
}

WEFT_API(MPI_Type_struct, int count, const int lengths[], const MPI_Aint displacements[],
         const MPI_Datatype types[], MPI_Datatype *type)
{
    WEFT_ENTER;
    return construct(MPI_COMBINER_STRUCT,
                     ARGUMENTS(INTS(1, &count), INTS(count, lengths), AINTS(count, displacements)),
                     count, types, type);
}
