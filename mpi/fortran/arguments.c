#include "mpi/fortran/arguments.h"

#include <stdio.h>
#include <string.h>

/* Tentative, since the modules' object file and each program define the same blocks. */
#define COMMON __attribute__((common, aligned(16)))
COMMON struct weft_common_first mpipriv1_;
COMMON struct weft_common_second mpipriv2_;
COMMON WEFT_EXPORTED char mpiprivc_[2];
COMMON MPI_Fint mpifcmb5_;
COMMON MPI_Fint mpifcmb9_;
COMMON MPI_Fint mpifcmba_;

__attribute__((constructor)) static void show_ignored_statuses_to_c(void)
{
    MPI_F_STATUS_IGNORE = (MPI_Fint *)&mpipriv1_.status_ignore;
    MPI_F_STATUSES_IGNORE = (MPI_Fint *)&mpipriv2_.statuses_ignore;
}

void *weft_fortran_alloc(size_t bytes)
{
    void *memory = malloc(bytes ? bytes : 1);
    if (!memory) {
        (void)fprintf(stderr, "weft: no memory for %zu bytes of a Fortran call's arguments\n",
                      bytes);
        PMPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        abort();
    }
    return memory;
}

void weft_count_from_one(int code, int *indexes, int count)
{
    int error_class = MPI_SUCCESS;
    if (code != MPI_SUCCESS)
        PMPI_Error_class(code, &error_class);
    /* Refused arguments leave the results unset; a request that failed still has its index. */
    if (error_class == MPI_ERR_ARG || error_class == MPI_ERR_COUNT ||
        error_class == MPI_ERR_REQUEST)
        return;
    for (int i = 0; i < count; i++)
        indexes[i] += indexes[i] != MPI_UNDEFINED;
}

MPI_Aint *weft_widen(const int *displacements, int count)
{
    MPI_Aint *wide = weft_fortran_alloc(count > 0 ? (size_t)count * sizeof *wide : 0);
    for (int i = 0; i < count; i++)
        wide[i] = displacements[i];
    return wide;
}

int weft_narrow(int code, MPI_Aint wide, int *result)
{
    if (code != MPI_SUCCESS || (*result = (int)wide) == wide)
        return code;
    PMPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_VALUE_TOO_LARGE);
    return MPI_ERR_VALUE_TOO_LARGE;
}

char *weft_c_text(const char *text, size_t characters, bool keeps_leading)
{
    while (characters > 0 && text[characters - 1] == ' ')
        characters--;
    for (; !keeps_leading && characters > 0 && *text == ' '; text++)
        characters--;
    char *copy = weft_fortran_alloc(characters + 1);
    memcpy(copy, text, characters);
    copy[characters] = '\0';
    return copy;
}

void weft_fortran_text(char *text, size_t characters, const char *room)
{
    if (room[0] == WEFT_UNWRITTEN)
        return;
    size_t length = strnlen(room, characters);
    memcpy(text, room, length);
    memset(text + length, ' ', characters - length);
}
