/* How a derived datatype was made: its constructor and all of the arguments. The type is built from
 * this, decoded from it, and its sequence of basic types is read from it. */
#ifndef WEFT_MPI_RECIPE_H
#define WEFT_MPI_RECIPE_H

#include "mpi/types/datatype.h"

/* An argument's C type, which says in which array MPI_Type_get_contents returns it. */
enum weft_width { WEFT_INT, WEFT_AINT, WEFT_COUNT, WEFT_WIDTHS };

/* A number, or an array of them. */
struct weft_argument {
    enum weft_width width;
    MPI_Count count;
    const void *values; /* in a recipe, always of MPI_Count */
};

enum { WEFT_MOST_ARGUMENTS = 8 };

struct weft_recipe {
    int combiner;
    struct weft_argument arguments[WEFT_MOST_ARGUMENTS]; /* the unused ones are empty */
    size_t type_count;
    struct weft_datatype **types;
    MPI_Count storage[];
};

static inline const MPI_Count *weft_recipe_array(const struct weft_recipe *recipe, int argument)
{
    return recipe->arguments[argument].values;
}

static inline MPI_Count weft_recipe_number(const struct weft_recipe *recipe, int argument)
{
    return *weft_recipe_array(recipe, argument);
}

/* A type's stream is each of its recipe's types in turn, this many times over. */
static inline size_t weft_part_count(const struct weft_datatype *type, size_t part)
{
    const struct weft_recipe *recipe = type->recipe;
    if (recipe->types[part]->size == 0)
        return 0;
    return recipe->type_count == 1 ? type->size / recipe->types[0]->size
                                   : (size_t)weft_recipe_array(recipe, 1)[part];
}

static inline bool weft_has_parts(const struct weft_datatype *type)
{
    return type->recipe != NULL && type->recipe->type_count > 0;
}

/* Copies WEFT_MOST_ARGUMENTS arguments, and leaves room for the types; NULL as a failed check. */
struct weft_recipe *weft_recipe_create(int combiner, const struct weft_argument *arguments,
                                       size_t type_count);

/* Makes a type with no handle, and gives its first reference; false as a check. */
bool weft_datatype_construct(int combiner, const struct weft_argument *arguments,
                             MPI_Count type_count, const MPI_Datatype *types,
                             struct weft_datatype **type);

/* Gives a zeroed type the shape that its recipe describes; false as a check. */
bool weft_datatype_build(struct weft_datatype *type);

/* Frees what a type holds, but not its memory. */
void weft_datatype_empty(struct weft_datatype *type);

/* A handle for the program to free, which takes over the caller's reference. */
MPI_Datatype weft_datatype_publish(struct weft_datatype *type);

#endif
