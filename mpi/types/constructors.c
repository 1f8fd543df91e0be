/* The constructors of datatypes. Each lists its arguments, and shape.c gives them their meaning. */
#include "mpi/types/recipe.h"
#include "runtime/memory.h"

static size_t bytes_of(const struct weft_argument *argument)
{
    return (size_t)argument->count * (argument->values.wide ? sizeof(MPI_Count) : sizeof(int));
}

struct weft_recipe *weft_recipe_copy(const struct weft_recipe *model)
{
    size_t total = sizeof *model + (size_t)model->type_count * sizeof(void *);
    for (int i = 0; i < WEFT_MOST_ARGUMENTS; i++)
        total += weft_round_up(bytes_of(&model->arguments[i]), sizeof(MPI_Count));
    struct weft_recipe *recipe = weft_alloc(total);
    *recipe = *model;
    recipe->types = (struct weft_datatype **)(recipe + 1);
    char *next = (char *)(recipe->types + recipe->type_count);
    for (int i = 0; i < WEFT_MOST_ARGUMENTS; i++) {
        size_t bytes = bytes_of(&model->arguments[i]);
        if (bytes > 0)
            memcpy(next, model->arguments[i].values.array, bytes);
        recipe->arguments[i].values.array = next;
        next += weft_round_up(bytes, sizeof(MPI_Count));
    }
    return recipe;
}

static bool check_array(const void *values, MPI_Count count)
{
    return weft_check_count(count) &&
           weft_require(count < PTRDIFF_MAX / 1024, MPI_ERR_COUNT, "no array has %lld elements.",
                        (long long)count) &&
           weft_require(values != NULL || count == 0, MPI_ERR_ARG, "an array argument is NULL.");
}

struct weft_datatype *weft_datatype_construct(const struct weft_recipe *model,
                                              const MPI_Datatype *types)
{
    struct weft_datatype *part;
    bool valid = check_array(types, model->type_count);
    for (int i = 0; valid && i < WEFT_MOST_ARGUMENTS; i++)
        valid = check_array(model->arguments[i].values.array, model->arguments[i].count);
    for (MPI_Count i = 0; valid && i < model->type_count; i++)
        valid = weft_check_datatype(types[i], &part);
    if (!valid)
        return NULL;
    struct weft_recipe *recipe = weft_recipe_copy(model);
    for (MPI_Count i = 0; i < model->type_count; i++)
        recipe->types[i] = weft_datatype_retain(weft_datatype_find(weft_number_of(types[i])));
    return weft_datatype_build(recipe);
}

static int construct(const struct weft_recipe *model, const MPI_Datatype *types,
                     MPI_Datatype *handle)
{
    if (!weft_check_running() || !weft_check_pointer(handle, "newtype"))
        return weft_raise(NULL);
    struct weft_datatype *type = weft_datatype_construct(model, types);
    if (type == NULL)
        return weft_raise(NULL);
    *handle = weft_datatype_publish(type);
    if (model->combiner != MPI_COMBINER_DUP)
        return MPI_SUCCESS;

    struct weft_datatype *original = type->recipe->types[0];
    type->committed = original->committed;
    if (weft_object_copy_attributes(&original->object, &type->object))
        return MPI_SUCCESS;
    weft_datatype_release(type);
    *handle = MPI_DATATYPE_NULL;
    return weft_raise(NULL);
}

/* The body of a constructor whose counts are of type Count, and whose result is `type`. */
#define FROM_TYPES(types, type_count, Count, combiner, ...)                                        \
    construct(&(struct weft_recipe){combiner, sizeof(Count) > sizeof(int), type_count,             \
                                    .arguments = {__VA_ARGS__}},                                   \
              types, type)
#define FROM_OLD(...) FROM_TYPES(&old, 1, __VA_ARGS__)

WEFT_FORWARD(MPI_Type_dup, (MPI_Datatype old, MPI_Datatype *type),
             FROM_OLD(int, MPI_COMBINER_DUP, {.count = 0}))

/* These three also have MPI-1's names, which older programs still use. */
#define RENAMED_CONSTRUCTORS(hvector, hindexed, structure, Count, Aint)                            \
    WEFT_FORWARD(hvector,                                                                          \
                 (Count count, Count length, Aint stride, MPI_Datatype old, MPI_Datatype * type),  \
                 FROM_OLD(Count, MPI_COMBINER_HVECTOR, WEFT_SCALAR(count), WEFT_SCALAR(length),    \
                          WEFT_SCALAR(stride)))                                                    \
    WEFT_FORWARD(hindexed,                                                                         \
                 (Count count, const Count lengths[], const Aint displacements[],                  \
                  MPI_Datatype old, MPI_Datatype *type),                                           \
                 FROM_OLD(Count, MPI_COMBINER_HINDEXED, WEFT_SCALAR(count),                        \
                          WEFT_ARRAY(lengths, count), WEFT_ARRAY(displacements, count)))           \
    WEFT_FORWARD(structure,                                                                        \
                 (Count count, const Count lengths[], const Aint displacements[],                  \
                  const MPI_Datatype types[], MPI_Datatype *type),                                 \
                 FROM_TYPES(types, count, Count, MPI_COMBINER_STRUCT, WEFT_SCALAR(count),          \
                            WEFT_ARRAY(lengths, count), WEFT_ARRAY(displacements, count)))

RENAMED_CONSTRUCTORS(MPI_Type_hvector, MPI_Type_hindexed, MPI_Type_struct, int, MPI_Aint)

#define CONSTRUCTORS(width, Count, Aint)                                                           \
    RENAMED_CONSTRUCTORS(MPI_Type_create_hvector##width, MPI_Type_create_hindexed##width,          \
                         MPI_Type_create_struct##width, Count, Aint)                               \
    WEFT_FORWARD(MPI_Type_contiguous##width, (Count count, MPI_Datatype old, MPI_Datatype * type), \
                 FROM_OLD(Count, MPI_COMBINER_CONTIGUOUS, WEFT_SCALAR(count)))                     \
    WEFT_FORWARD(MPI_Type_vector##width,                                                           \
                 (Count count, Count length, Count stride, MPI_Datatype old, MPI_Datatype * type), \
                 FROM_OLD(Count, MPI_COMBINER_VECTOR, WEFT_SCALAR(count), WEFT_SCALAR(length),     \
                          WEFT_SCALAR(stride)))                                                    \
    WEFT_FORWARD(MPI_Type_indexed##width,                                                          \
                 (Count count, const Count lengths[], const Count displacements[],                 \
                  MPI_Datatype old, MPI_Datatype *type),                                           \
                 FROM_OLD(Count, MPI_COMBINER_INDEXED, WEFT_SCALAR(count),                         \
                          WEFT_ARRAY(lengths, count), WEFT_ARRAY(displacements, count)))           \
    WEFT_FORWARD(MPI_Type_create_indexed_block##width,                                             \
                 (Count count, Count length, const Count displacements[], MPI_Datatype old,        \
                  MPI_Datatype *type),                                                             \
                 FROM_OLD(Count, MPI_COMBINER_INDEXED_BLOCK, WEFT_SCALAR(count),                   \
                          WEFT_SCALAR(length), WEFT_ARRAY(displacements, count)))                  \
    WEFT_FORWARD(MPI_Type_create_hindexed_block##width,                                            \
                 (Count count, Count length, const Aint displacements[], MPI_Datatype old,         \
                  MPI_Datatype *type),                                                             \
                 FROM_OLD(Count, MPI_COMBINER_HINDEXED_BLOCK, WEFT_SCALAR(count),                  \
                          WEFT_SCALAR(length), WEFT_ARRAY(displacements, count)))                  \
    WEFT_FORWARD(MPI_Type_create_subarray##width,                                                  \
                 (int dimensions, const Count sizes[], const Count subsizes[],                     \
                  const Count starts[], int order, MPI_Datatype old, MPI_Datatype *type),          \
                 FROM_OLD(Count, MPI_COMBINER_SUBARRAY, WEFT_SCALAR(dimensions),                   \
                          WEFT_ARRAY(sizes, dimensions), WEFT_ARRAY(subsizes, dimensions),         \
                          WEFT_ARRAY(starts, dimensions), WEFT_SCALAR(order)))                     \
    WEFT_FORWARD(MPI_Type_create_darray##width,                                                    \
                 (int size, int rank, int dimensions, const Count sizes[],                         \
                  const int distributions[], const int blocks[], const int grid[], int order,      \
                  MPI_Datatype old, MPI_Datatype *type),                                           \
                 FROM_OLD(Count, MPI_COMBINER_DARRAY, WEFT_SCALAR(size), WEFT_SCALAR(rank),        \
                          WEFT_SCALAR(dimensions), WEFT_ARRAY(sizes, dimensions),                  \
                          WEFT_ARRAY(distributions, dimensions), WEFT_ARRAY(blocks, dimensions),   \
                          WEFT_ARRAY(grid, dimensions), WEFT_SCALAR(order)))                       \
    WEFT_FORWARD(MPI_Type_create_resized##width,                                                   \
                 (MPI_Datatype old, Aint lb, Aint extent, MPI_Datatype * type),                    \
                 FROM_OLD(Count, MPI_COMBINER_RESIZED, WEFT_SCALAR(lb), WEFT_SCALAR(extent)))

CONSTRUCTORS(, int, MPI_Aint)
CONSTRUCTORS(_c, MPI_Count, MPI_Count)
