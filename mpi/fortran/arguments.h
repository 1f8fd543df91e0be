/* How Fortran's arguments become C's. In MPICH's binary interface, handles other than files,
 * statuses and logicals need no change. */
#ifndef WEFT_FORTRAN_ARGUMENTS_H
#define WEFT_FORTRAN_ARGUMENTS_H

#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>

#define WEFT_EXPORTED __attribute__((visibility("default")))
#define WEFT_ALSO_NAMED(name, original)                                                            \
    extern __typeof__(original) name __attribute__((weak, alias(#original))) WEFT_EXPORTED

#define WEFT_F08_NAMES(name, original)                                                             \
    WEFT_ALSO_NAMED(mpi_##name##_f08_, original);                                                  \
    WEFT_ALSO_NAMED(pmpi_##name##_f08_, original)

/* Begins the definition of a call, under the names that mpif.h and both modules give it. */
#define WEFT_FORTRAN(type, name, ...)                                                              \
    WEFT_EXPORTED type pmpi_##name##_(__VA_ARGS__);                                                \
    WEFT_ALSO_NAMED(mpi_##name##_, pmpi_##name##_);                                                \
    WEFT_F08_NAMES(name, pmpi_##name##_);                                                          \
    type pmpi_##name##_(__VA_ARGS__)

/* Common blocks, whose members mean something by their addresses alone. */
extern WEFT_EXPORTED struct weft_common_first {
    MPI_Fint bottom, in_place;
    MPI_Status status_ignore;
} mpipriv1_;
extern WEFT_EXPORTED struct weft_common_second {
    MPI_Status statuses_ignore;
    MPI_Fint errcodes_ignore;
} mpipriv2_;
extern WEFT_EXPORTED MPI_Fint mpifcmb5_, mpifcmb9_, mpifcmba_;

static inline void *weft_c_buffer(void *buffer)
{
    return buffer == &mpipriv1_.in_place ? MPI_IN_PLACE
           : buffer == &mpipriv1_.bottom ? MPI_BOTTOM
           : buffer == &mpifcmba_        ? MPI_BUFFER_AUTOMATIC
                                         : buffer;
}

static inline MPI_Status *weft_c_status(MPI_Status *status)
{
    bool ignored = status == &mpipriv1_.status_ignore || status == &mpipriv2_.statuses_ignore;
    return ignored ? MPI_STATUS_IGNORE : status;
}

static inline int *weft_c_weights(int *weights)
{
    return weights == &mpifcmb5_   ? MPI_UNWEIGHTED
           : weights == &mpifcmb9_ ? MPI_WEIGHTS_EMPTY
                                   : weights;
}

/* Under mpi_f08 the program may leave `ierror` out. */
static inline void weft_give(MPI_Fint *ierror, int code)
{
    if (ierror)
        *ierror = code;
}

/* For the indexes of completed requests, after a call that returned `code`. */
void weft_count_from_one(int code, int *indexes, int count);

/* For MPI-1's addresses, which are plain integers. The first gives a copy for the caller to free;
 * the second follows a call that returned `code`, and returns the code to give. */
MPI_Aint *weft_widen(const int *displacements, int count);
int weft_narrow(int code, MPI_Aint wide, int *result);

/* For the caller to free; without trailing blanks, and without leading ones unless kept. */
char *weft_c_text(const char *text, size_t characters, bool keeps_leading);

/* Room for any text that a call returns, marked so as to show whether the call wrote one. */
#define WEFT_UNWRITTEN '\x7f'
#define WEFT_TEXT_ROOM(name)                                                                       \
    char name[MPI_MAX_LIBRARY_VERSION_STRING];                                                     \
    name[0] = WEFT_UNWRITTEN

/* Copies what the call wrote, if anything, cut or padded with blanks. */
void weft_fortran_text(char *text, size_t characters, const char *room);

/* Ends the job if there is no memory. */
void *weft_fortran_alloc(size_t bytes);

#endif
