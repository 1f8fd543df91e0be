/* How a derived datatype was made: its constructor and all of the arguments. The type is built from
 * this, decoded from it, and its sequence of basic types is read from it. */
#ifndef WEFT_MPI_RECIPE_H
#define WEFT_MPI_RECIPE_H

#include "mpi/types/datatype.h"

/* A number, or an array of them. */
struct weft_argument {
    struct weft_integers values;
    MPI_Count count;
};

#define WEFT_ARRAY(values, count) ((struct weft_argument){WEFT_INTEGERS(values), count})
#define WEFT_SCALAR(value) WEFT_ARRAY(&(value), 1)

enum { WEFT_MOST_ARGUMENTS = 8 };

struct weft_recipe {
    int combiner;
    bool large; /* from a _c call, whose wide arguments are counts and not addresses */
    MPI_Count type_count;
    struct weft_argument arguments[WEFT_MOST_ARGUMENTS]; /* the unused ones are empty */
    struct weft_datatype **types;
};

static inline MPI_Count weft_recipe_at(const struct weft_recipe *recipe, int argument, MPI_Count i)
{
    return weft_integer_at(recipe->arguments[argument].values, i);
}

static inline MPI_Count weft_recipe_number(const struct weft_recipe *recipe, int argument)
{
    return weft_recipe_at(recipe, argument, 0);
}

/* A type's stream is each of its recipe's types in turn, this many times over. */
static inline size_t weft_part_count(const struct weft_datatype *type, MPI_Count part)
{
    const struct weft_recipe *recipe = type->recipe;
    if (recipe->types[part]->size == 0)
        return 0;
    return recipe->type_count == 1 ? type->size / recipe->types[0]->size
                                   : (size_t)weft_recipe_at(recipe, 1, part);
}

static inline bool weft_has_parts(const struct weft_datatype *type)
{
    return type->recipe != NULL && type->recipe->type_count > 0;
}

/* Copies the model's arguments, and leaves room for its types. One free releases it. */
struct weft_recipe *weft_recipe_copy(const struct weft_recipe *model);

/* The first reference to a type with no handle, made from a model whose types are given apart;
 * NULL as a failed check. */
struct weft_datatype *weft_datatype_construct(const struct weft_recipe *model,
                                              const MPI_Datatype *types);

/* The same from a whole recipe, which it takes over with a reference to each of its types. */
struct weft_datatype *weft_datatype_build(struct weft_recipe *recipe);

/* Frees what a type holds, but not its memory. */
void weft_datatype_empty(struct weft_datatype *type);

/* A handle for the program to free, which takes over the caller's reference. */
MPI_Datatype weft_datatype_publish(struct weft_datatype *type);

#endif
