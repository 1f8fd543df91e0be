/* What communicators, datatypes, windows and files have in common: each begins with an object. */
#ifndef WEFT_MPI_OBJECT_H
#define WEFT_MPI_OBJECT_H

#include "mpi/handle.h"

enum weft_kind { WEFT_COMM, WEFT_DATATYPE, WEFT_WINDOW, WEFT_FILE, WEFT_KINDS };

struct weft_object {
    uint32_t handle;
    enum weft_kind kind;
    size_t references;
    struct weft_errhandler *errhandler; /* NULL: errors are fatal */
    struct weft_attribute *attributes;
    char *name;
};

extern WEFT_INTERNAL struct weft_handles weft_objects[WEFT_KINDS];

/* Gives a zeroed object its handle and its first reference. */
void weft_object_open(struct weft_object *object, enum weft_kind kind);

/* Runs the delete callbacks, as the user's free call must; false, as a check, if one refuses. */
bool weft_object_delete_attributes(struct weft_object *object);

/* Takes the handle out of use. The object may live on for operations that are pending. */
static inline void weft_object_hide(struct weft_object *object)
{
    weft_handle_remove(&weft_objects[object->kind], object->handle);
}

/* Lets go of the name, the error handler and remaining attributes, before the memory is freed. */
void weft_object_close(struct weft_object *object);

/* Sets a predefined attribute, such as MPI_WIN_SIZE, to the pointer that C programs get. */
void weft_object_preset(struct weft_object *object, int keyval, void *value);

/* Finds an object of any kind; false, as a check, if there is none. */
bool weft_check_object(enum weft_kind kind, uint32_t number, struct weft_object **object);

/* Runs the copy callbacks; false, as a check, if one refuses. */
bool weft_object_copy_attributes(struct weft_object *from, struct weft_object *to);

/* Removes all attributes, and runs no callback. */
void weft_object_drop_attributes(struct weft_object *object);

void weft_object_set_errhandler(struct weft_object *object, struct weft_errhandler *handler);

/* Holds the error handler of MPI_FILE_NULL, which new files inherit. */
extern WEFT_INTERNAL struct weft_object weft_null_file;

/* A copy for the caller to free, cut to fit in `room` bytes. */
char *weft_copy_text(const char *text, size_t room);

#endif
