/* Datatypes, and the checks that turn (address, count, datatype) into a buffer. */
#ifndef WEFT_MPI_DATATYPE_H
#define WEFT_MPI_DATATYPE_H

#include "coll/kernels.h"
#include "mpi/error.h"
#include "transports/layout/layout.h"

struct weft_datatype {
    struct weft_object object;
    size_t size;
    ptrdiff_t lb, extent, true_lb, true_extent;
    struct weft_layout *layout; /* never NULL */
    bool predefined, committed;
    bool dense; /* any number of them are their packed stream, which starts at true_lb */

    /* The one predefined type that it is made of, a pair counting as one; NULL if several. */
    struct weft_datatype *basic;
    enum weft_element element; /* that type, as the reduction kernels know it */

    /* The rest is for mpi/types/. */
    bool sticky_lb, sticky_ub; /* set by resizing, and not by the data */
    size_t alignment;
    size_t elements;
    size_t word;            /* of a basic type: the size of each number in it */
    size_t external_size;   /* in external32 */
    size_t users;           /* handles that the program has still to free */
    const char *unportable; /* names a part that has no form common to all hosts */
    struct weft_recipe *recipe;
};

/* An array of counts or displacements, of whichever width. */
struct weft_integers {
    const void *array;
    bool wide;
};

#define WEFT_INTEGERS(array) ((struct weft_integers){array, sizeof *(array) > sizeof(int)})

_Static_assert(sizeof(MPI_Aint) == sizeof(MPI_Count), "wide integers are of one width");

static inline MPI_Count weft_integer_at(struct weft_integers integers, MPI_Count index)
{
    typedef MPI_Count __attribute__((may_alias)) wide;
    return integers.wide ? ((const wide *)integers.array)[index]
                         : ((const int *)integers.array)[index];
}

/* Predefined types by the low byte of their handles. Only dense ones have a handle here. */
struct weft_plain_type {
    uint32_t handle, size;
};
extern WEFT_INTERNAL struct weft_plain_type weft_plain_types[256];
extern WEFT_INTERNAL struct weft_datatype *weft_named_types[256];

static inline struct weft_datatype *weft_datatype_find(uint32_t number)
{
    struct weft_datatype *type = weft_named_types[number & 0xff];
    if (weft_likely(type != NULL && type->object.handle == number))
        return type;
    return weft_handle_find(&weft_objects[WEFT_DATATYPE], number);
}

/* Passes any datatype, committed or not. */
static inline bool weft_check_datatype(MPI_Datatype handle, struct weft_datatype **type)
{
    *type = weft_datatype_find(weft_number_of(handle));
    return weft_check_handle(*type != NULL, MPI_ERR_TYPE, "datatype", handle, MPI_DATATYPE_NULL);
}

/* Passes a datatype that may be used to communicate. */
static inline bool weft_check_committed(MPI_Datatype handle, struct weft_datatype **type)
{
    return weft_check_datatype(handle, type) &&
           weft_require((*type)->committed, MPI_ERR_TYPE,
                        "the datatype is not committed. Call MPI_Type_commit first.") &&
           weft_require((*type)->unportable == NULL, MPI_ERR_TYPE,
                        "%s cannot be converted between the byte orders of this job's hosts. "
                        "Use a type of fixed format, such as MPI_DOUBLE.",
                        (*type)->unportable);
}

/* The buffer of arguments that are already checked. It borrows the type's layout. */
static inline struct weft_buffer weft_typed_buffer(const void *address, size_t count,
                                                   const struct weft_datatype *type)
{
    if (weft_likely(type->dense))
        return weft_plain_buffer(weft_displace(address, type->true_lb), count * type->size);
    return (struct weft_buffer){(void *)address, count * type->size,
                                count * type->size == 0 ? NULL : type->layout};
}

/* Whether an address is above NULL and is not MPI_IN_PLACE, in one comparison. */
static inline bool weft_is_ordinary_address(const void *address)
{
    return (uintptr_t)address + 1 > 2;
}

/* Checks all three arguments. MPI_IN_PLACE fails: test for it first where it may be. */
bool weft_check_any_buffer(const void *address, MPI_Count count, MPI_Datatype handle,
                           struct weft_buffer *buffer);

/* Gives the buffer in the common case, which can fail no check. */
static inline bool weft_is_plain_buffer(const void *address, MPI_Count count, MPI_Datatype handle,
                                        struct weft_buffer *buffer)
{
    struct weft_plain_type plain = weft_plain_types[weft_number_of(handle) & 0xff];
    if (weft_unlikely(plain.handle != weft_number_of(handle) || (uint64_t)count > INT32_MAX ||
                      !weft_is_ordinary_address(address)))
        return false;
    *buffer = weft_plain_buffer(address, (size_t)count * plain.size);
    return true;
}

static inline bool weft_check_buffer(const void *address, MPI_Count count, MPI_Datatype handle,
                                     struct weft_buffer *buffer)
{
    return weft_is_plain_buffer(address, count, handle, buffer) ||
           weft_check_any_buffer(address, count, handle, buffer);
}

static inline struct weft_datatype *weft_datatype_retain(struct weft_datatype *type)
{
    type->object.references++;
    return type;
}

void weft_datatype_release(struct weft_datatype *type);

/* The basic elements in so many bytes of the type's stream; MPI_UNDEFINED if that splits one. */
MPI_Count weft_datatype_elements_in(const struct weft_datatype *type, size_t bytes);

/* The bytes of the stream that so many basic elements take. */
size_t weft_datatype_bytes_of(const struct weft_datatype *type, size_t elements);

/* For MPI_Init and MPI_Finalize. */
void weft_datatypes_open(void);
void weft_datatypes_close(void);

#endif
