/* The shared file pointer. Rank 0 keeps it and answers the others from inside any MPI call, which
 * needs no second file and no locks. */
#include "mpi/io/file.h"
#include "runtime/memory.h"

#include "mpi/io/calls.def"

#include <stdlib.h>

enum { ASK, ANSWER };

static struct weft_envelope envelope(const struct weft_file *file, int source, int tag)
{
    return (struct weft_envelope){file->comm->context + WEFT_CONTEXT_SPARE, source, tag};
}

static struct weft_buffer as_buffer(MPI_Offset *number)
{
    return weft_numbers(number, 1, MPI_OFFSET);
}

static MPI_Offset move_here(struct weft_file *file, MPI_Offset distance)
{
    file->shared.position += distance;
    return file->shared.position - distance;
}

/* Runs whenever the one op is done: a question is followed by its answer, and that by listening. */
static void serve(struct weft_task *task)
{
    struct weft_file *file = weft_container_of(task, struct weft_file, shared.serve);
    struct weft_op *op = &file->shared.op;
    struct weft_buffer number = as_buffer(&file->shared.number);
    do {
        if (file->shared.listens) {
            file->shared.number = move_here(file, file->shared.number);
            weft_send_start(op, file->comm->peers[op->envelope.source], envelope(file, 0, ANSWER),
                            0, &number, 0);
        } else {
            weft_recv_start(op, envelope(file, WEFT_ANY, ASK), &number);
        }
        file->shared.listens = !file->shared.listens;
    } while (op->done);
    op->wakes = task;
}

static bool serves(const struct weft_file *file)
{
    return file->comm->rank == 0 && file->comm->size > 1;
}

void weft_shared_open(struct weft_file *file)
{
    file->shared.position = file->position;
    file->shared.serve.run = serve;
    if (serves(file))
        serve(&file->shared.serve);
}

void weft_shared_close(struct weft_file *file)
{
    if (!serves(file))
        return;
    file->shared.op.wakes = NULL;
    weft_task_cancel(&file->shared.serve);
    if (file->shared.listens)
        weft_cancel(&file->shared.op);
    weft_wait(&file->shared.op);
}

MPI_Offset weft_shared_move(struct weft_file *file, MPI_Offset distance)
{
    if (file->comm->rank == 0)
        return move_here(file, distance);
    MPI_Offset old;
    struct weft_buffer question = as_buffer(&distance), answer = as_buffer(&old);
    struct weft_op asking, hearing;
    weft_recv_start(&hearing, envelope(file, 0, ANSWER), &answer);
    weft_send_start(&asking, file->comm->peers[0], envelope(file, file->comm->rank, ASK), 0,
                    &question, 0);
    weft_wait(&asking);
    weft_wait(&hearing);
    return old;
}

MPI_Offset weft_shared_reset(struct weft_file *file, MPI_Offset position)
{
    MPI_Offset old = file->shared.position;
    file->shared.position = position;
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
    return weft_shared_reset(file, file->shared.position + total) + before;
}

WEFT_API(MPI_File_seek_shared, MPI_File handle, MPI_Offset offset, int whence)
{
    WEFT_ENTER;
    struct weft_file *file;
    if (!weft_check_file(handle, &file) || !weft_check_same(file->comm, offset, "the offset") ||
        !weft_check_all(file->comm,
                        file->comm->rank != 0 ||
                            weft_check_seek(file, offset, whence, &file->shared.position)))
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
