/* Calls whose Fortran form does not follow from the C prototype. */
#include "mpi/fortran/arguments.h"

WEFT_FORTRAN(void, pcontrol, const int *level)
{
    MPI_Pcontrol(*level);
}

/* Only mpi_f08 passes somewhere to put the address; the others pass the buffer itself. */
WEFT_EXPORTED void pmpi_buffer_detach_(const void *unused, int *size, MPI_Fint *ierror)
{
    *ierror = MPI_Buffer_detach((void *)&unused, size);
}
WEFT_ALSO_NAMED(mpi_buffer_detach_, pmpi_buffer_detach_);

static void detach_to_pointer(void *address, int *size, MPI_Fint *ierror)
{
    weft_give(ierror, MPI_Buffer_detach(address, size));
}
WEFT_F08_NAMES(buffer_detach, detach_to_pointer);

/* C's `room` counts the NUL. */
WEFT_FORTRAN(void, info_get_string, const MPI_Info *info, const char *key, int *room, char *value,
             int *flag, MPI_Fint *ierror, size_t key_characters, size_t value_characters)
{
    char *c_key = weft_c_text(key, key_characters, false);
    WEFT_TEXT_ROOM(c_value);
    int c_room = *room > MPI_MAX_INFO_VAL ? MPI_MAX_INFO_VAL + 1 : *room + (*room > 0);
    int code = MPI_Info_get_string(*info, c_key, &c_room, c_value, flag);
    if (code == MPI_SUCCESS && *flag)
        *room = c_room - 1;
    weft_fortran_text(value, value_characters, c_value);
    free(c_key);
    weft_give(ierror, code);
}

/* MPI-1's datatype calls, whose addresses are plain integers. */

static MPI_Aint *widen(const int *displacements, int count)
{
    MPI_Aint *wide = weft_fortran_alloc(count > 0 ? (size_t)count * sizeof *wide : 0);
    for (int i = 0; i < count; i++)
        wide[i] = displacements[i];
    return wide;
}

WEFT_FORTRAN(void, type_hvector, const int *count, const int *length, const int *stride,
             const MPI_Datatype *old, MPI_Datatype *type, MPI_Fint *ierror)
{
    weft_give(ierror, MPI_Type_hvector(*count, *length, *stride, *old, type));
}

WEFT_FORTRAN(void, type_hindexed, const int *count, const int *lengths, const int *displacements,
             const MPI_Datatype *old, MPI_Datatype *type, MPI_Fint *ierror)
{
    MPI_Aint *wide = widen(displacements, *count);
    weft_give(ierror, MPI_Type_hindexed(*count, lengths, wide, *old, type));
    free(wide);
}

WEFT_FORTRAN(void, type_struct, const int *count, const int *lengths, const int *displacements,
             const MPI_Datatype *types, MPI_Datatype *type, MPI_Fint *ierror)
{
    MPI_Aint *wide = widen(displacements, *count);
    weft_give(ierror, MPI_Type_struct(*count, lengths, wide, types, type));
    free(wide);
}

static void narrow(int code, const MPI_Aint *wide, int *result, MPI_Fint *ierror)
{
    if (code == MPI_SUCCESS && (*result = (int)*wide) != *wide) {
        code = MPI_ERR_VALUE_TOO_LARGE;
        PMPI_Comm_call_errhandler(MPI_COMM_WORLD, code);
    }
    weft_give(ierror, code);
}

#define NARROW_BOUND(name, call)                                                                   \
    WEFT_FORTRAN(void, name, const MPI_Datatype *type, int *bound, MPI_Fint *ierror)               \
    {                                                                                              \
        MPI_Aint wide;                                                                             \
        narrow(call(*type, &wide), &wide, bound, ierror);                                          \
    }
NARROW_BOUND(type_extent, MPI_Type_extent)
NARROW_BOUND(type_lb, MPI_Type_lb)
NARROW_BOUND(type_ub, MPI_Type_ub)

WEFT_FORTRAN(void, address, void *location, int *address, MPI_Fint *ierror)
{
    MPI_Aint wide;
    narrow(MPI_Address(weft_c_buffer(location), &wide), &wide, address, ierror);
}

/* What the modules declare beyond the calls. */

/* Every compiler's array descriptor starts so. */
struct descriptor {
    void *base;
    size_t element_bytes;
};

WEFT_EXPORTED void weft_fortran_sizeof(const struct descriptor *x, int *size, MPI_Fint *ierror)
{
    *size = (int)x->element_bytes;
    weft_give(ierror, MPI_SUCCESS);
}

/* The call itself is the point: the compiler must assume that it changes the buffer. */
WEFT_EXPORTED void weft_fortran_sync_reg(const void *buffer)
{
    (void)buffer;
}
WEFT_ALSO_NAMED(mpi_f_sync_reg_, weft_fortran_sync_reg);

static int same(const MPI_Fint *a, const MPI_Fint *b)
{
    return *a == *b;
}

static int differ(const MPI_Fint *a, const MPI_Fint *b)
{
    return *a != *b;
}

#define COMPARABLE(kind)                                                                           \
    WEFT_ALSO_NAMED(weft_##kind##_same_, same);                                                    \
    WEFT_ALSO_NAMED(weft_##kind##_differ_, differ)
COMPARABLE(comm);
COMPARABLE(datatype);
COMPARABLE(errhandler);
COMPARABLE(file);
COMPARABLE(group);
COMPARABLE(info);
COMPARABLE(message);
COMPARABLE(op);
COMPARABLE(request);
COMPARABLE(session);
COMPARABLE(win);
