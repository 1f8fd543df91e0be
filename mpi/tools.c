/* The tool information interface, with the empty set of variables that the standard allows.
 * Its calls return their errors, and never invoke a handler. */
#include "mpi/entry.h"

#include "mpi/calls.def"

#include <stdatomic.h>
#include <stddef.h>

static atomic_int users;

static int once_initialized(int code)
{
    return users > 0 ? code : MPI_T_ERR_NOT_INITIALIZED;
}

static int count_none(int *count)
{
    if (count == NULL)
        return once_initialized(MPI_T_ERR_INVALID);
    *count = 0;
    return once_initialized(MPI_SUCCESS);
}

WEFT_API(MPI_T_init_thread, int required, int *provided)
{
    if (provided != NULL)
        *provided = required;
    users++;
    return MPI_SUCCESS;
}

WEFT_API(MPI_T_finalize, void)
{
    int code = once_initialized(MPI_SUCCESS);
    if (code == MPI_SUCCESS)
        users--;
    return code;
}

WEFT_API(MPI_T_cvar_get_num, int *count)
{
    return count_none(count);
}

WEFT_API(MPI_T_pvar_get_num, int *count)
{
    return count_none(count);
}

WEFT_API(MPI_T_category_get_num, int *count)
{
    return count_none(count);
}

WEFT_API(MPI_T_cvar_get_index, WEFT_UNUSED const char *name, WEFT_UNUSED int *index)
{
    return once_initialized(MPI_T_ERR_INVALID_NAME);
}

WEFT_API(MPI_T_cvar_handle_alloc, WEFT_UNUSED int index, WEFT_UNUSED void *object,
         WEFT_UNUSED MPI_T_cvar_handle *handle, WEFT_UNUSED int *count)
{
    return once_initialized(MPI_T_ERR_INVALID_INDEX);
}

WEFT_API(MPI_T_cvar_handle_free, WEFT_UNUSED MPI_T_cvar_handle *handle)
{
    return once_initialized(MPI_T_ERR_INVALID_HANDLE);
}

WEFT_API(MPI_T_cvar_read, WEFT_UNUSED MPI_T_cvar_handle handle, WEFT_UNUSED void *value)
{
    return once_initialized(MPI_T_ERR_INVALID_HANDLE);
}

WEFT_API(MPI_T_cvar_write, WEFT_UNUSED MPI_T_cvar_handle handle, WEFT_UNUSED const void *value)
{
    return once_initialized(MPI_T_ERR_INVALID_HANDLE);
}
