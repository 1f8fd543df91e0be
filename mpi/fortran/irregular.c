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
