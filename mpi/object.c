/* Objects' handles and names, and the conversion of handles to integers. */
#include "mpi/types/datatype.h"
#include "runtime/memory.h"

#include <stdlib.h>
#include <string.h>

struct weft_handles weft_objects[WEFT_KINDS] = {
    [WEFT_COMM] = {.first = WEFT_FIRST_COMM},
    [WEFT_DATATYPE] = {.first = WEFT_FIRST_DATATYPE},
    [WEFT_WINDOW] = {.first = WEFT_FIRST_WINDOW},
    [WEFT_FILE] = {.first = WEFT_FIRST_FILE},
};

static const struct {
    const char *name;
    int error_class;
    uint32_t null;
} kinds[WEFT_KINDS] = {
    [WEFT_COMM] = {"communicator", MPI_ERR_COMM, weft_number_of(MPI_COMM_NULL)},
    [WEFT_DATATYPE] = {"datatype", MPI_ERR_TYPE, weft_number_of(MPI_DATATYPE_NULL)},
    [WEFT_WINDOW] = {"window", MPI_ERR_WIN, weft_number_of(MPI_WIN_NULL)},
    [WEFT_FILE] = {"file", MPI_ERR_FILE, weft_number_of(MPI_FILE_NULL)},
};

void weft_object_open(struct weft_object *object, enum weft_kind kind)
{
    object->handle = weft_handle_add(&weft_objects[kind], object);
    object->kind = kind;
    object->references = 1;
}

void weft_object_close(struct weft_object *object)
{
    weft_object_drop_attributes(object);
    weft_object_set_errhandler(object, NULL);
    free(object->name);
    object->name = NULL;
}

bool weft_check_object(enum weft_kind kind, uint32_t number, struct weft_object **object)
{
    *object = kind == WEFT_DATATYPE ? (struct weft_object *)weft_datatype_find(number)
                                    : weft_handle_find(&weft_objects[kind], number);
    return weft_check_handle(*object != NULL, kinds[kind].error_class, kinds[kind].name, number,
                             kinds[kind].null);
}

char *weft_copy_text(const char *text, size_t room)
{
    return weft_copy(text, strnlen(text, room - 1));
}

static int set_name(enum weft_kind kind, uint32_t number, const char *name)
{
    struct weft_object *object;
    if (!weft_check_object(kind, number, &object) || !weft_check_pointer(name, "name"))
        return weft_raise_on(object);
    free(object->name);
    object->name = weft_copy_text(name, MPI_MAX_OBJECT_NAME);
    for (size_t end = strlen(object->name); end > 0 && object->name[end - 1] == ' '; end--)
        object->name[end - 1] = '\0';
    return MPI_SUCCESS;
}

static int get_name(enum weft_kind kind, uint32_t number, const char *null_name, char *name,
                    int *length)
{
    struct weft_object *object;
    if (number == kinds[kind].null)
        return weft_answer_text(NULL, name, length, MPI_MAX_OBJECT_NAME, null_name);
    if (!weft_check_object(kind, number, &object))
        return weft_raise(NULL);
    return weft_answer_text(object, name, length, MPI_MAX_OBJECT_NAME,
                            object->name ? object->name : "");
}

#define NAME_CALLS(Kind, Handle, kind, null_name)                                                  \
    WEFT_FORWARD(MPI_##Kind##_set_name, (Handle handle, const char *name),                         \
                 set_name(kind, weft_number_of(handle), name))                                     \
    WEFT_FORWARD(MPI_##Kind##_get_name, (Handle handle, char *name, int *length),                  \
                 get_name(kind, weft_number_of(handle), null_name, name, length))

NAME_CALLS(Comm, MPI_Comm, WEFT_COMM, "MPI_COMM_NULL")
NAME_CALLS(Type, MPI_Datatype, WEFT_DATATYPE, "MPI_DATATYPE_NULL")
NAME_CALLS(Win, MPI_Win, WEFT_WINDOW, "MPI_WIN_NULL")

#define CONVERSION(Handle, to_integer, from_integer)                                               \
    WEFT_API(to_integer, Handle handle)                                                            \
    {                                                                                              \
        return (int)weft_number_of(handle);                                                        \
    }                                                                                              \
    WEFT_API_RETURNING(Handle, from_integer, (int number))                                         \
    {                                                                                              \
        return weft_handle_as(Handle, (uint32_t)number);                                           \
    }
#define CONVERSIONS(Kind, Handle)                                                                  \
    CONVERSION(Handle, MPI_##Kind##_c2f, MPI_##Kind##_f2c)                                         \
    CONVERSION(Handle, MPI_##Kind##_toint, MPI_##Kind##_fromint)

CONVERSIONS(Comm, MPI_Comm)
CONVERSIONS(Errhandler, MPI_Errhandler)
CONVERSIONS(File, MPI_File)
CONVERSIONS(Group, MPI_Group)
CONVERSIONS(Info, MPI_Info)
CONVERSIONS(Message, MPI_Message)
CONVERSIONS(Op, MPI_Op)
CONVERSIONS(Request, MPI_Request)
CONVERSIONS(Type, MPI_Datatype)
CONVERSIONS(Win, MPI_Win)
