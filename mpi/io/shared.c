/* The shared file pointer: a word in a window of rank 0, which needs no second file and no locks.
 */
#include "mpi/io/file.h"
#include "mpi/rma/origin.h"
#include "runtime/memory.h"

#include <stdlib.h>

static struct weft_buffer as_buffer(MPI_Offset *number)
{
    return weft_numbers(number, 1, MPI_OFFSET);
}

MPI_Offset weft_shared_move(struct weft_file *file, MPI_Offset distance)
{
    MPI_Offset old = file->shared_position;
    if (file->comm->rank == 0) {
        file->shared_position += distance;
        return old;
    }
    struct weft_window_access addition = {WEFT_ACCESS_FETCHING_UPDATE,
                                          WEFT_OP_SUM,
                                          WEFT_ELEMENT_INT64,
                                          .target = {.bytes = sizeof old},
                                          .origin = as_buffer(&distance),
                                          .result = as_buffer(&old)};
    if (file->window->targets[0].swaps_bytes)
        addition.target.layout = weft_datatype_find(weft_number_of(MPI_OFFSET))->layout;
    weft_origin_access(file->window, 0, &addition);
    weft_origin_flush(file->window, 0, WEFT_AT_TARGET);
    return old;
}

MPI_Offset weft_shared_reset(struct weft_file *file, MPI_Offset position)
{
    MPI_Offset old = file->shared_position;
    file->shared_position = position;
    weft_bcast(file->comm->team, as_buffer(&old), 0, NULL);
    return old;
}

MPI_Offset weft_shared_move_in_order(struct weft_file *file, MPI_Offset distance)
{
    const struct weft_comm *comm = file->comm;
    MPI_Offset *distances = weft_alloc_zeroed((size_t)comm->size, sizeof distance);
    MPI_Offset before = 0, total = 0;
    weft_allgather(comm->team, as_buffer(&distance), distances);
    for (int i = 0; i < comm->size; total += distances[i++])
        if (i == comm->rank)
            before = total;
    free(distances);
    return weft_shared_reset(file, file->shared_position + total) + before;
}

WEFT_API(MPI_File_seek_shared, MPI_File handle, MPI_Offset offset, int whence)
{
    WEFT_ENTER;
    struct weft_file *file;
    if (!weft_check_file(handle, &file) || !weft_check_same(file->comm, offset, "the offset") ||
        !weft_check_all(file->comm,
                        file->comm->rank != 0 ||
                            weft_check_seek(file, offset, whence, &file->shared_position)))
        return weft_raise_file(file);
    return MPI_SUCCESS;
}

WEFT_API(MPI_File_get_position_shared, MPI_File handle, MPI_Offset *position)
{
    WEFT_ENTER;
    struct weft_file *file;
    if (!weft_check_file(handle, &file) || !weft_check_pointer(position, "offset"))
        return weft_raise_file(file);
    *position = weft_shared_move(file, 0);
    return MPI_SUCCESS;
}
