/* Tells a program how a datatype was made. */
#include "mpi/types/recipe.h"

struct envelope {
    MPI_Count numbers[WEFT_WIDTHS], types;
    int combiner;
};

static bool check_envelope(MPI_Datatype handle, bool takes_counts, struct weft_datatype **type,
                           struct envelope *envelope)
{
    *envelope = (struct envelope){.combiner = MPI_COMBINER_NAMED};
    if (!weft_check_datatype(handle, type))
        return false;
    const struct weft_recipe *recipe = (*type)->recipe;
    if (recipe == NULL || recipe->combiner == MPI_COMBINER_NAMED)
        return true;
    for (int i = 0; i < WEFT_MOST_ARGUMENTS; i++)
        envelope->numbers[recipe->arguments[i].width] += recipe->arguments[i].count;
    envelope->types = (MPI_Count)recipe->type_count;
    envelope->combiner = recipe->combiner;
    return weft_require(takes_counts || envelope->numbers[WEFT_COUNT] == 0, MPI_ERR_TYPE,
                        "the datatype was made with large counts. Use the _c form of this call.");
}

WEFT_API(MPI_Type_get_envelope, MPI_Datatype datatype, int *integers, int *addresses, int *types,
         int *combiner)
{
    WEFT_ENTER;
    struct weft_datatype *type;
    struct envelope envelope;
    if (!check_envelope(datatype, false, &type, &envelope) ||
        !weft_require(integers && addresses && types && combiner, MPI_ERR_ARG,
                      "an argument is NULL."))
        return weft_raise(NULL);
    *integers = (int)envelope.numbers[WEFT_INT];
    *addresses = (int)envelope.numbers[WEFT_AINT];
    *types = (int)envelope.types;
    *combiner = envelope.combiner;
    return MPI_SUCCESS;
}

WEFT_API(MPI_Type_get_envelope_c, MPI_Datatype datatype, MPI_Count *integers, MPI_Count *addresses,
         MPI_Count *counts, MPI_Count *types, int *combiner)
{
    WEFT_ENTER;
    struct weft_datatype *type;
    struct envelope envelope;
    if (!check_envelope(datatype, true, &type, &envelope) ||
        !weft_require(integers && addresses && counts && types && combiner, MPI_ERR_ARG,
                      "an argument is NULL."))
        return weft_raise(NULL);
    *integers = envelope.numbers[WEFT_INT];
    *addresses = envelope.numbers[WEFT_AINT];
    *counts = envelope.numbers[WEFT_COUNT];
    *types = envelope.types;
    *combiner = envelope.combiner;
    return MPI_SUCCESS;
}

static bool check_room(const void *array, MPI_Count room, MPI_Count needed, const char *what)
{
    return weft_require(needed == 0 || (array != NULL && room >= needed), MPI_ERR_ARG,
                        "there must be room for %lld %s.", (long long)needed, what);
}

static int give_contents(MPI_Datatype handle, bool takes_counts, struct envelope room,
                         int *integers, MPI_Aint *addresses, MPI_Count *counts, MPI_Datatype *types)
{
    struct weft_datatype *type;
    struct envelope needed;
    if (!check_envelope(handle, takes_counts, &type, &needed) ||
        !weft_require(needed.combiner != MPI_COMBINER_NAMED, MPI_ERR_TYPE,
                      "a named datatype has no contents.") ||
        !check_room(integers, room.numbers[WEFT_INT], needed.numbers[WEFT_INT], "integers") ||
        !check_room(addresses, room.numbers[WEFT_AINT], needed.numbers[WEFT_AINT], "addresses") ||
        !check_room(counts, room.numbers[WEFT_COUNT], needed.numbers[WEFT_COUNT], "counts") ||
        !check_room(types, room.types, needed.types, "datatypes"))
        return weft_raise(NULL);

    const struct weft_recipe *recipe = type->recipe;
    for (int i = 0; i < WEFT_MOST_ARGUMENTS; i++) {
        for (MPI_Count j = 0; j < recipe->arguments[i].count; j++) {
            MPI_Count value = weft_recipe_array(recipe, i)[j];
            if (recipe->arguments[i].width == WEFT_INT)
                *integers++ = (int)value;
            else if (recipe->arguments[i].width == WEFT_AINT)
                *addresses++ = value;
            else
                *counts++ = value;
        }
    }
    for (size_t i = 0; i < recipe->type_count; i++)
        types[i] = weft_datatype_publish(weft_datatype_retain(recipe->types[i]));
    return MPI_SUCCESS;
}

WEFT_API(MPI_Type_get_contents, MPI_Datatype datatype, int max_integers, int max_addresses,
         int max_types, int integers[], MPI_Aint addresses[], MPI_Datatype types[])
{
    WEFT_ENTER;
    struct envelope room = {.numbers = {max_integers, max_addresses}, .types = max_types};
    return give_contents(datatype, false, room, integers, addresses, NULL, types);
}

WEFT_API(MPI_Type_get_contents_c, MPI_Datatype datatype, MPI_Count max_integers,
         MPI_Count max_addresses, MPI_Count max_counts, MPI_Count max_types, int integers[],
         MPI_Aint addresses[], MPI_Count counts[], MPI_Datatype types[])
{
    WEFT_ENTER;
    struct envelope room = {.numbers = {max_integers, max_addresses, max_counts},
                            .types = max_types};
    return give_contents(datatype, true, room, integers, addresses, counts, types);
}
