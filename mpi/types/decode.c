/* Tells a program how a datatype was made. */
#include "mpi/types/recipe.h"

/* The arrays in which MPI_Type_get_contents returns a constructor's arguments. */
enum list { INTEGERS, ADDRESSES, COUNTS, TYPES, LISTS };

struct envelope {
    const struct weft_recipe *recipe;
    MPI_Count lengths[LISTS];
};

static enum list list_of(const struct weft_recipe *recipe, int argument)
{
    return !recipe->arguments[argument].values.wide ? INTEGERS : recipe->large ? COUNTS : ADDRESSES;
}

static bool check_envelope(MPI_Datatype handle, bool takes_counts, struct envelope *envelope)
{
    static const struct weft_recipe named = {.combiner = MPI_COMBINER_NAMED};
    struct weft_datatype *type;
    if (!weft_check_datatype(handle, &type))
        return false;
    const struct weft_recipe *recipe =
        type->recipe && type->recipe->combiner != MPI_COMBINER_NAMED ? type->recipe : &named;
    *envelope = (struct envelope){recipe, {[TYPES] = recipe->type_count}};
    for (int i = 0; i < WEFT_MOST_ARGUMENTS; i++)
        envelope->lengths[list_of(recipe, i)] += recipe->arguments[i].count;
    return weft_require(takes_counts || !recipe->large, MPI_ERR_TYPE,
                        "the datatype was made with large counts. Use the _c form of this call.");
}

WEFT_API(MPI_Type_get_envelope, MPI_Datatype datatype, int *integers, int *addresses, int *types,
         int *combiner)
{
    WEFT_ENTER;
    struct envelope envelope;
    if (!check_envelope(datatype, false, &envelope) ||
        !weft_require(integers && addresses && types, MPI_ERR_ARG, "an argument is NULL."))
        return weft_raise(NULL);
    *integers = (int)envelope.lengths[INTEGERS];
    *addresses = (int)envelope.lengths[ADDRESSES];
    *types = (int)envelope.lengths[TYPES];
    return weft_answer(NULL, combiner, "combiner", envelope.recipe->combiner);
}

WEFT_API(MPI_Type_get_envelope_c, MPI_Datatype datatype, MPI_Count *integers, MPI_Count *addresses,
         MPI_Count *counts, MPI_Count *types, int *combiner)
{
    WEFT_ENTER;
    struct envelope envelope;
    if (!check_envelope(datatype, true, &envelope) ||
        !weft_require(integers && addresses && counts && types, MPI_ERR_ARG,
                      "an argument is NULL."))
        return weft_raise(NULL);
    *integers = envelope.lengths[INTEGERS];
    *addresses = envelope.lengths[ADDRESSES];
    *counts = envelope.lengths[COUNTS];
    *types = envelope.lengths[TYPES];
    return weft_answer(NULL, combiner, "combiner", envelope.recipe->combiner);
}

static bool check_room(const void *array, MPI_Count room, MPI_Count needed, const char *what)
{
    return weft_require(needed == 0 || (array != NULL && room >= needed), MPI_ERR_ARG,
                        "there must be room for %lld %s.", (long long)needed, what);
}

static int give_contents(MPI_Datatype handle, bool takes_counts, const MPI_Count room[LISTS],
                         int *integers, MPI_Aint *addresses, MPI_Count *counts, MPI_Datatype *types)
{
    struct envelope envelope;
    if (!check_envelope(handle, takes_counts, &envelope) ||
        !weft_require(envelope.recipe->combiner != MPI_COMBINER_NAMED, MPI_ERR_TYPE,
                      "a named datatype has no contents.") ||
        !check_room(integers, room[INTEGERS], envelope.lengths[INTEGERS], "integers") ||
        !check_room(addresses, room[ADDRESSES], envelope.lengths[ADDRESSES], "addresses") ||
        !check_room(counts, room[COUNTS], envelope.lengths[COUNTS], "counts") ||
        !check_room(types, room[TYPES], envelope.lengths[TYPES], "datatypes"))
        return weft_raise(NULL);

    const struct weft_recipe *recipe = envelope.recipe;
    for (int i = 0; i < WEFT_MOST_ARGUMENTS; i++) {
        for (MPI_Count j = 0; j < recipe->arguments[i].count; j++) {
            if (list_of(recipe, i) == INTEGERS)
                *integers++ = (int)weft_recipe_at(recipe, i, j);
            else if (list_of(recipe, i) == ADDRESSES)
                *addresses++ = weft_recipe_at(recipe, i, j);
            else
                *counts++ = weft_recipe_at(recipe, i, j);
        }
    }
    for (MPI_Count i = 0; i < recipe->type_count; i++)
        types[i] = weft_datatype_publish(weft_datatype_retain(recipe->types[i]));
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Type_get_contents,
             (MPI_Datatype datatype, int max_integers, int max_addresses, int max_types,
              int integers[], MPI_Aint addresses[], MPI_Datatype types[]),
             give_contents(datatype, false,
                           (MPI_Count[]){max_integers, max_addresses, 0, max_types}, integers,
                           addresses, NULL, types))
WEFT_FORWARD(MPI_Type_get_contents_c,
             (MPI_Datatype datatype, MPI_Count max_integers, MPI_Count max_addresses,
              MPI_Count max_counts, MPI_Count max_types, int integers[], MPI_Aint addresses[],
              MPI_Count counts[], MPI_Datatype types[]),
             give_contents(datatype, true,
                           (MPI_Count[]){max_integers, max_addresses, max_counts, max_types},
                           integers, addresses, counts, types))
