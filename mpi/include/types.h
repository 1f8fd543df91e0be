/* The types of both binary interfaces, after constants.h. Tags matter, since C++ mangles them. */
#ifndef WEFT_MPI_TYPES_H
#define WEFT_MPI_TYPES_H

#include <stdint.h>

typedef WEFT_ABI(long, intptr_t) MPI_Aint;
typedef WEFT_ABI(long long, int64_t) MPI_Offset;
typedef WEFT_ABI(long long, int64_t) MPI_Count;

typedef WEFT_ABI(int, struct MPI_ABI_Comm *) MPI_Comm;
typedef WEFT_ABI(int, struct MPI_ABI_Datatype *) MPI_Datatype;
typedef WEFT_ABI(int, struct MPI_ABI_Errhandler *) MPI_Errhandler;
typedef WEFT_ABI(struct ADIOI_FileD *, struct MPI_ABI_File *) MPI_File;
typedef WEFT_ABI(int, struct MPI_ABI_Group *) MPI_Group;
typedef WEFT_ABI(int, struct MPI_ABI_Info *) MPI_Info;
typedef WEFT_ABI(int, struct MPI_ABI_Message *) MPI_Message;
typedef WEFT_ABI(int, struct MPI_ABI_Op *) MPI_Op;
typedef WEFT_ABI(int, struct MPI_ABI_Request *) MPI_Request;
typedef WEFT_ABI(int, struct MPI_ABI_Session *) MPI_Session;
typedef WEFT_ABI(int, struct MPI_ABI_Win *) MPI_Win;
typedef struct WEFT_ABI(MPIR_T_cvar_handle_s, MPI_T_cvar_handle_t) * MPI_T_cvar_handle;
typedef struct WEFT_ABI(MPIR_T_pvar_handle_s, MPI_T_pvar_handle_t) * MPI_T_pvar_handle;
typedef struct WEFT_ABI(MPIR_T_pvar_session_s, MPI_T_pvar_session_t) * MPI_T_pvar_session;
typedef struct WEFT_ABI(MPIR_T_enum_s, MPI_T_enum_t) * MPI_T_enum;

#ifdef MPI_ABI
typedef struct {
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
    int MPI_internal[5];
} MPI_Status;
#else
typedef struct MPI_Status {
    int MPI_internal[2];
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
} MPI_Status;
#endif

typedef int MPI_Fint;

typedef void MPI_User_function(void *in, void *inout, int *count, MPI_Datatype *type);
typedef void MPI_User_function_c(void *in, void *inout, MPI_Count *count, MPI_Datatype *type);

typedef int MPI_Grequest_query_function(void *state, MPI_Status *status);
typedef int MPI_Grequest_free_function(void *state);
typedef int MPI_Grequest_cancel_function(void *state, int complete);

typedef int MPI_Comm_copy_attr_function(MPI_Comm comm, int keyval, void *state, void *value,
                                        void *copy, int *flag);
typedef int MPI_Type_copy_attr_function(MPI_Datatype type, int keyval, void *state, void *value,
                                        void *copy, int *flag);
typedef int MPI_Win_copy_attr_function(MPI_Win win, int keyval, void *state, void *value,
                                       void *copy, int *flag);
typedef int MPI_Comm_delete_attr_function(MPI_Comm comm, int keyval, void *value, void *state);
typedef int MPI_Type_delete_attr_function(MPI_Datatype type, int keyval, void *value, void *state);
typedef int MPI_Win_delete_attr_function(MPI_Win win, int keyval, void *value, void *state);
typedef MPI_Comm_copy_attr_function MPI_Copy_function;
typedef MPI_Comm_delete_attr_function MPI_Delete_function;

typedef void MPI_Comm_errhandler_function(MPI_Comm *comm, int *code, ...);
typedef void MPI_Win_errhandler_function(MPI_Win *win, int *code, ...);
typedef void MPI_File_errhandler_function(MPI_File *file, int *code, ...);
typedef MPI_Comm_errhandler_function MPI_Comm_errhandler_fn, MPI_Handler_function;
typedef MPI_Win_errhandler_function MPI_Win_errhandler_fn;
typedef MPI_File_errhandler_function MPI_File_errhandler_fn;

#ifndef MPI_ABI
#pragma GCC visibility push(default)
extern int *const MPI_UNWEIGHTED;
extern int *const MPI_WEIGHTS_EMPTY;
extern MPI_Fint *MPI_F_STATUS_IGNORE;
extern MPI_Fint *MPI_F_STATUSES_IGNORE;
extern struct MPIR_T_pvar_handle_s *const MPI_T_PVAR_ALL_HANDLES;
extern MPI_Comm_copy_attr_function MPIR_Dup_fn;
#pragma GCC visibility pop
#endif

#endif
