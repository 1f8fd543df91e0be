/* The tool information interface, with the empty sets of variables that the standard allows.
 * Its calls return their errors, and never invoke a handler. */
#include "mpi/entry.h"

#include <stdatomic.h>
#include <stddef.h>

/* With no variables, no index or handle is valid, and the other arguments are never reached. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

static atomic_int users;

#ifndef MPI_ABI
static int marker;
struct MPIR_T_pvar_handle_s *const MPI_T_PVAR_ALL_HANDLES = (MPI_T_pvar_handle)&marker;
#endif

static int once_initialized(int code)
{
    return users > 0 ? code : MPI_T_ERR_NOT_INITIALIZED;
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

#define GIVES(name, Pointer, value)                                                                \
    WEFT_API(name, Pointer result)                                                                 \
    {                                                                                              \
        if (result != NULL)                                                                        \
            *result = (value);                                                                     \
        return once_initialized(result != NULL ? MPI_SUCCESS : MPI_T_ERR_INVALID);                 \
    }

GIVES(MPI_T_cvar_get_num, int *, 0)
GIVES(MPI_T_pvar_get_num, int *, 0)
GIVES(MPI_T_category_get_num, int *, 0)
GIVES(MPI_T_category_changed, int *, 0)
GIVES(MPI_T_pvar_session_create, MPI_T_pvar_session *, (MPI_T_pvar_session)&users)
GIVES(MPI_T_pvar_session_free, MPI_T_pvar_session *, MPI_T_PVAR_SESSION_NULL)

#define RETURNS(code, name, ...)                                                                   \
    WEFT_API(name, __VA_ARGS__)                                                                    \
    {                                                                                              \
        return once_initialized(code);                                                             \
    }
#define BY_NAME(...) RETURNS(MPI_T_ERR_INVALID_NAME, __VA_ARGS__)
#define BY_INDEX(...) RETURNS(MPI_T_ERR_INVALID_INDEX, __VA_ARGS__)
#define BY_HANDLE(...) RETURNS(MPI_T_ERR_INVALID_HANDLE, __VA_ARGS__)
#define ON_ALL(name)                                                                               \
    RETURNS(handle == MPI_T_PVAR_ALL_HANDLES ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE, name,       \
            MPI_T_pvar_session session, MPI_T_pvar_handle handle)

BY_NAME(MPI_T_cvar_get_index, const char *name, int *index)
BY_NAME(MPI_T_pvar_get_index, const char *name, int kind, int *index)
BY_NAME(MPI_T_category_get_index, const char *name, int *index)
BY_INDEX(MPI_T_cvar_get_info, int index, char *name, int *name_length, int *verbosity,
         MPI_Datatype *type, MPI_T_enum *names, char *text, int *text_length, int *bind, int *scope)
BY_INDEX(MPI_T_pvar_get_info, int index, char *name, int *name_length, int *verbosity, int *kind,
         MPI_Datatype *type, MPI_T_enum *names, char *text, int *text_length, int *bind,
         int *read_only, int *continuous, int *atomic)
BY_INDEX(MPI_T_category_get_info, int index, char *name, int *name_length, char *text,
         int *text_length, int *cvars, int *pvars, int *categories)
BY_INDEX(MPI_T_category_get_cvars, int index, int room, int indexes[])
BY_INDEX(MPI_T_category_get_pvars, int index, int room, int indexes[])
BY_INDEX(MPI_T_category_get_categories, int index, int room, int indexes[])
BY_INDEX(MPI_T_cvar_handle_alloc, int index, void *object, MPI_T_cvar_handle *handle, int *count)
BY_INDEX(MPI_T_pvar_handle_alloc, MPI_T_pvar_session session, int index, void *object,
         MPI_T_pvar_handle *handle, int *count)
BY_HANDLE(MPI_T_enum_get_info, MPI_T_enum names, int *count, char *name, int *name_length)
BY_HANDLE(MPI_T_enum_get_item, MPI_T_enum names, int index, int *value, char *name,
          int *name_length)
BY_HANDLE(MPI_T_cvar_handle_free, MPI_T_cvar_handle *handle)
BY_HANDLE(MPI_T_cvar_read, MPI_T_cvar_handle handle, void *value)
BY_HANDLE(MPI_T_cvar_write, MPI_T_cvar_handle handle, const void *value)
BY_HANDLE(MPI_T_pvar_handle_free, MPI_T_pvar_session session, MPI_T_pvar_handle *handle)
BY_HANDLE(MPI_T_pvar_read, MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *value)
BY_HANDLE(MPI_T_pvar_readreset, MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *value)
BY_HANDLE(MPI_T_pvar_write, MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *value)
ON_ALL(MPI_T_pvar_start)
ON_ALL(MPI_T_pvar_stop)
ON_ALL(MPI_T_pvar_reset)
