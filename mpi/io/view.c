/* Views, and the individual file pointer. */
#include "mpi/info.h"
#include "mpi/io/file.h"
#include "mpi/types/external.h"
#include "mpi/types/recipe.h"
#include "runtime/memory.h"

/* Offsets stay below this, so that sums of them cannot overflow. */
#define FARTHEST (PTRDIFF_MAX / 4)

MPI_Offset weft_view_offset(const struct weft_buffer *view, size_t place)
{
    struct iovec piece;
    size_t count = 1;
    weft_buffer_pieces(view, place, 1, &piece, &count);
    return (MPI_Offset)(uintptr_t)piece.iov_base;
}

size_t weft_view_place(const struct weft_buffer *view, size_t low, size_t high, MPI_Offset offset)
{
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (weft_view_offset(view, middle) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static MPI_Offset offset_of(const struct weft_view *view, MPI_Offset position)
{
    return view->bytes.bytes == 0 ? view->displacement
                                  : weft_view_offset(&view->bytes, (size_t)position * view->unit);
}

/* In etypes of the view. */
static bool find_end(const struct weft_file *file, MPI_Offset *position)
{
    const struct weft_view *view = &file->view;
    MPI_Offset size;
    if (!weft_file_size(file, &size))
        return false;
    size_t place = weft_view_place(&view->bytes, 0, view->bytes.bytes, size);
    *position = (MPI_Offset)((place + view->unit - 1) / view->unit);
    return true;
}

void weft_view_open(struct weft_view *view)
{
    struct weft_datatype *byte = weft_datatype_find(weft_number_of(MPI_BYTE));
    *view = (struct weft_view){.etype = byte,
                               .filetype = byte,
                               .representation = "native",
                               .unit = 1,
                               .bytes = weft_plain_buffer(NULL, FARTHEST)};
}

void weft_view_close(struct weft_view *view)
{
    weft_datatype_release(view->etype);
    weft_datatype_release(view->filetype);
    weft_layout_release(view->bytes.layout);
}

/* A new reference to the type that has this one's shape in the file. */
static struct weft_datatype *as_stored(const struct weft_view *view, struct weft_datatype *type)
{
    return view->external ? weft_external_shape(type) : weft_datatype_retain(type);
}

static struct weft_buffer tile(const struct weft_datatype *type, MPI_Offset displacement)
{
    void *start = weft_displace(NULL, displacement);
    if (type->dense)
        return weft_plain_buffer(weft_displace(start, type->true_lb), type->size ? FARTHEST : 0);
    size_t tiles = type->extent > 0 ? FARTHEST / weft_max((size_t)type->extent, type->size) : 1;
    return (struct weft_buffer){start, tiles * type->size, weft_layout_unconverted(type->layout)};
}

static bool check_representation(const char *name, struct weft_view *view)
{
    static const char *const names[] = {"native", "internal", "external32"};
    for (size_t i = 0; name != NULL && i < weft_countof(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            view->representation = names[i];
    view->external = view->representation == names[2];
    return weft_require(view->representation != NULL, MPI_ERR_UNSUPPORTED_DATAREP,
                        "the representation is not \"native\", \"internal\" or \"external32\".");
}

static bool check_order(const struct weft_file *file, const struct weft_datatype *type)
{
    struct weft_buffer one = {NULL, type->size, type->layout};
    return weft_require(type->true_lb >= 0 && type->extent >= 0, MPI_ERR_IO,
                        "a type of the view has a negative displacement or extent.") &&
           weft_require((file->mode & MPI_MODE_RDONLY) || weft_buffer_ascends(&one), MPI_ERR_IO,
                        "the blocks of a view that may be written overlap or go backwards.");
}

static bool check_view(const struct weft_file *file, MPI_Datatype etype, MPI_Datatype filetype,
                       struct weft_view *view)
{
    bool sequential = file->mode & MPI_MODE_SEQUENTIAL;
    MPI_Offset displacement = view->displacement;
    return weft_check_committed(etype, &view->etype) &&
           weft_check_committed(filetype, &view->filetype) &&
           weft_require(view->etype->size > 0 && view->filetype->size % view->etype->size == 0,
                        MPI_ERR_TYPE, "the filetype is not made of whole etypes.") &&
           check_order(file, view->etype) && check_order(file, view->filetype) &&
           weft_require(sequential ? displacement == MPI_DISPLACEMENT_CURRENT
                                   : displacement >= 0 && displacement < FARTHEST,
                        MPI_ERR_ARG,
                        "the displacement is MPI_DISPLACEMENT_CURRENT for a sequential file, and "
                        "an offset for any other.") &&
           weft_require(!file->split_open, MPI_ERR_IO, "a split collective access is still open.");
}

WEFT_API(MPI_File_set_view, MPI_File handle, MPI_Offset displacement, MPI_Datatype etype,
         MPI_Datatype filetype, const char *representation, MPI_Info info)
{
    WEFT_ENTER;
    struct weft_file *file;
    struct weft_info *hints = NULL;
    struct weft_view view = {.displacement = displacement};
    if (!weft_check_file(handle, &file) ||
        !weft_check_all(file->comm, check_representation(representation, &view) &&
                                        check_view(file, etype, filetype, &view) &&
                                        weft_check_info(info, &hints)))
        return weft_raise_file(file);

    weft_file_take_hints(file, hints);
    MPI_Offset shared = weft_shared_reset(file, 0);
    if (displacement == MPI_DISPLACEMENT_CURRENT)
        view.displacement = offset_of(&file->view, shared);
    struct weft_datatype *stored = as_stored(&view, view.filetype);
    view.bytes = tile(stored, view.displacement);
    view.unit = view.external ? view.etype->external_size : view.etype->size;
    weft_datatype_release(stored);
    weft_datatype_retain(view.etype);
    weft_datatype_retain(view.filetype);
    weft_view_close(&file->view);
    file->view = view;
    file->position = 0;
    return MPI_SUCCESS;
}

WEFT_API(MPI_File_get_view, MPI_File handle, MPI_Offset *displacement, MPI_Datatype *etype,
         MPI_Datatype *filetype, char *representation)
{
    WEFT_ENTER;
    struct weft_file *file;
    if (!weft_check_file(handle, &file) ||
        !weft_require(displacement && etype && filetype && representation, MPI_ERR_ARG,
                      "an argument is NULL."))
        return weft_raise_file(file);
    *displacement = file->view.displacement;
    *etype = weft_datatype_publish(weft_datatype_retain(file->view.etype));
    *filetype = weft_datatype_publish(weft_datatype_retain(file->view.filetype));
    memcpy(representation, file->view.representation, strlen(file->view.representation) + 1);
    return MPI_SUCCESS;
}

#define EXTENT_CALL(name, Pointer)                                                                 \
    WEFT_API(name, MPI_File handle, MPI_Datatype datatype, Pointer extent)                         \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        struct weft_file *file;                                                                    \
        struct weft_datatype *type;                                                                \
        if (!weft_check_file(handle, &file) || !weft_check_datatype(datatype, &type) ||            \
            !weft_check_pointer(extent, "extent"))                                                 \
            return weft_raise_file(file);                                                          \
        type = as_stored(&file->view, type);                                                       \
        *extent = type->extent;                                                                    \
        weft_datatype_release(type);                                                               \
        return MPI_SUCCESS;                                                                        \
    }

EXTENT_CALL(MPI_File_get_type_extent, MPI_Aint *)
EXTENT_CALL(MPI_File_get_type_extent_c, MPI_Count *)

WEFT_API(MPI_File_get_byte_offset, MPI_File handle, MPI_Offset position, MPI_Offset *offset)
{
    WEFT_ENTER;
    struct weft_file *file;
    if (!weft_check_file(handle, &file) || !weft_check_pointer(offset, "disp") ||
        !weft_check_position(file, position, 0))
        return weft_raise_file(file);
    *offset = offset_of(&file->view, position);
    return MPI_SUCCESS;
}

bool weft_check_position(const struct weft_file *file, MPI_Offset position, size_t bytes)
{
    size_t room = file->view.bytes.bytes;
    return weft_require(position >= 0, MPI_ERR_ARG, "the offset %lld is negative.",
                        (long long)position) &&
           weft_require(bytes <= room && (size_t)position <= (room - bytes) / file->view.unit,
                        MPI_ERR_ARG, "the view has no %zu bytes at the offset %lld.", bytes,
                        (long long)position);
}

bool weft_check_seek(const struct weft_file *file, MPI_Offset offset, int whence,
                     MPI_Offset *position)
{
    MPI_Offset base = whence == MPI_SEEK_CUR ? *position : 0, target;
    if (!weft_check_seekable(file) ||
        !weft_require(whence == MPI_SEEK_SET || whence == MPI_SEEK_CUR || whence == MPI_SEEK_END,
                      MPI_ERR_ARG, "%d is none of the MPI_SEEK_ values.", whence) ||
        (whence == MPI_SEEK_END && !find_end(file, &base)) ||
        !weft_check_position(file, __builtin_add_overflow(base, offset, &target) ? -1 : target, 0))
        return false;
    *position = target;
    return true;
}

WEFT_API(MPI_File_seek, MPI_File handle, MPI_Offset offset, int whence)
{
    WEFT_ENTER;
    struct weft_file *file;
    if (!weft_check_file(handle, &file) || !weft_check_seek(file, offset, whence, &file->position))
        return weft_raise_file(file);
    return MPI_SUCCESS;
}

WEFT_API(MPI_File_get_position, MPI_File handle, MPI_Offset *position)
{
    WEFT_ENTER;
    struct weft_file *file;
    if (!weft_check_file(handle, &file) || !weft_check_seekable(file) ||
        !weft_check_pointer(position, "offset"))
        return weft_raise_file(file);
    *position = file->position;
    return MPI_SUCCESS;
}
