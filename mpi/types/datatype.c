/* The life of a datatype, and what may be asked of it. */
#include "mpi/types/recipe.h"

#include <limits.h>
#include <stdlib.h>

MPI_Datatype weft_datatype_publish(struct weft_datatype *type)
{
    if (type->object.handle == 0)
        type->object.handle = weft_handle_add(&weft_objects[WEFT_DATATYPE], type);
    type->users++;
    return weft_handle_as(MPI_Datatype, type->object.handle);
}

void weft_datatype_empty(struct weft_datatype *type)
{
    for (MPI_Count i = 0; type->recipe != NULL && i < type->recipe->type_count; i++)
        weft_datatype_release(type->recipe->types[i]);
    free(type->recipe);
    weft_layout_release(type->layout);
    weft_object_close(&type->object);
}

/* The handle lasts as long as the type, since a pending reduction passes it to the user's code. */
void weft_datatype_release(struct weft_datatype *type)
{
    if (type->predefined || --type->object.references > 0)
        return;
    if (type->object.handle != 0)
        weft_object_hide(&type->object);
    weft_datatype_empty(type);
    free(type);
}

bool weft_check_any_buffer(const void *address, MPI_Count count, MPI_Datatype handle,
                           struct weft_buffer *buffer)
{
    struct weft_datatype *type;
    ptrdiff_t bytes;
    /* Programs pass the null handle with nothing to send, and other libraries let them. */
    if (count == 0 && handle == MPI_DATATYPE_NULL)
        handle = MPI_BYTE;
    if (!weft_check_count(count) || !weft_check_committed(handle, &type) ||
        !weft_require(!__builtin_mul_overflow(count, type->size, &bytes), MPI_ERR_COUNT,
                      "%lld elements of %zu bytes are more than any memory.", (long long)count,
                      type->size) ||
        !weft_require(address != MPI_IN_PLACE || bytes == 0, MPI_ERR_BUFFER,
                      "MPI_IN_PLACE has no meaning for this buffer.") ||
        !weft_require(address != NULL || bytes == 0 || type->true_lb != 0, MPI_ERR_BUFFER,
                      "the buffer is NULL."))
        return false;
    *buffer = weft_typed_buffer(address, (size_t)count, type);
    return true;
}

static size_t amount(const struct weft_datatype *type, bool in_bytes)
{
    return in_bytes ? type->size : type->elements;
}

/* Turns bytes of the stream into basic elements, or back; false if the bytes split an element. */
static bool convert(const struct weft_datatype *type, bool from_bytes, size_t left, size_t *result)
{
    *result = 0;
    while (type->size > 0) {
        *result += left / amount(type, from_bytes) * amount(type, !from_bytes);
        left %= amount(type, from_bytes);
        if (left == 0 || !weft_has_parts(type))
            break;
        struct weft_datatype **parts = type->recipe->types;
        MPI_Count i = 0;
        for (; left >= weft_part_count(type, i) * amount(parts[i], from_bytes); i++) {
            left -= weft_part_count(type, i) * amount(parts[i], from_bytes);
            *result += weft_part_count(type, i) * amount(parts[i], !from_bytes);
        }
        type = parts[i];
    }
    return left == 0;
}

MPI_Count weft_datatype_elements_in(const struct weft_datatype *type, size_t bytes)
{
    size_t elements;
    return convert(type, true, bytes, &elements) ? (MPI_Count)elements : MPI_UNDEFINED;
}

size_t weft_datatype_bytes_of(const struct weft_datatype *type, size_t elements)
{
    size_t bytes;
    convert(type, false, elements, &bytes);
    return bytes;
}

WEFT_API(MPI_Type_commit, MPI_Datatype *datatype)
{
    WEFT_ENTER;
    struct weft_datatype *type;
    if (!weft_check_pointer(datatype, "datatype") || !weft_check_datatype(*datatype, &type))
        return weft_raise(NULL);
    type->committed = true;
    return MPI_SUCCESS;
}

WEFT_API(MPI_Type_free, MPI_Datatype *datatype)
{
    WEFT_ENTER;
    struct weft_datatype *type;
    if (!weft_check_pointer(datatype, "datatype") || !weft_check_datatype(*datatype, &type) ||
        !weft_require(!type->predefined, MPI_ERR_TYPE, "a predefined datatype cannot be freed.") ||
        !weft_require(type->users > 0, MPI_ERR_TYPE, "the datatype is already freed.") ||
        (type->users == 1 && !weft_object_delete_attributes(&type->object)))
        return weft_raise(NULL);
    type->users--;
    weft_datatype_release(type);
    *datatype = MPI_DATATYPE_NULL;
    return MPI_SUCCESS;
}

/* A call that tells one number about a datatype, `type`. */
#define QUERY(name, Pointer, answer, value)                                                        \
    WEFT_API(name, MPI_Datatype datatype, Pointer answer)                                          \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        struct weft_datatype *type;                                                                \
        if (!weft_check_datatype(datatype, &type) || !weft_check_pointer(answer, #answer))         \
            return weft_raise(NULL);                                                               \
        *(answer) = (value);                                                                       \
        return MPI_SUCCESS;                                                                        \
    }

QUERY(MPI_Type_size, int *, size, type->size > INT_MAX ? MPI_UNDEFINED : (int)type->size)
QUERY(MPI_Type_size_x, MPI_Count *, size, (MPI_Count)type->size)
QUERY(MPI_Type_size_c, MPI_Count *, size, (MPI_Count)type->size)

/* MPI-1's calls, which older programs still make. */
QUERY(MPI_Type_extent, MPI_Aint *, extent, type->extent)
QUERY(MPI_Type_lb, MPI_Aint *, bound, type->lb)
QUERY(MPI_Type_ub, MPI_Aint *, bound, type->lb + type->extent)

#define BOUNDS_CALL(name, Pointer, start_field, length_field)                                      \
    WEFT_API(name, MPI_Datatype datatype, Pointer start, Pointer length)                           \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        struct weft_datatype *type;                                                                \
        if (!weft_check_datatype(datatype, &type) || !weft_check_pointer(start, "lb") ||           \
            !weft_check_pointer(length, "extent"))                                                 \
            return weft_raise(NULL);                                                               \
        *start = type->start_field;                                                                \
        *length = type->length_field;                                                              \
        return MPI_SUCCESS;                                                                        \
    }

BOUNDS_CALL(MPI_Type_get_extent, MPI_Aint *, lb, extent)
BOUNDS_CALL(MPI_Type_get_extent_x, MPI_Count *, lb, extent)
BOUNDS_CALL(MPI_Type_get_extent_c, MPI_Count *, lb, extent)
BOUNDS_CALL(MPI_Type_get_true_extent, MPI_Aint *, true_lb, true_extent)
BOUNDS_CALL(MPI_Type_get_true_extent_x, MPI_Count *, true_lb, true_extent)
BOUNDS_CALL(MPI_Type_get_true_extent_c, MPI_Count *, true_lb, true_extent)

static int give_address(const void *location, MPI_Aint *address)
{
    if (!weft_check_pointer(address, "address"))
        return weft_raise(NULL);
    *address = (MPI_Aint)location;
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Get_address, (const void *location, MPI_Aint *address),
             give_address(location, address))
WEFT_FORWARD(MPI_Address, (const void *location, MPI_Aint *address),
             give_address(location, address))

WEFT_API_RETURNING(MPI_Aint, MPI_Aint_add, (MPI_Aint base, MPI_Aint displacement))
{
    return (MPI_Aint)((uintptr_t)base + (uintptr_t)displacement);
}

WEFT_API_RETURNING(MPI_Aint, MPI_Aint_diff, (MPI_Aint first, MPI_Aint second))
{
    return (MPI_Aint)((uintptr_t)first - (uintptr_t)second);
}
