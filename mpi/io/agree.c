/* Errors of files, and how ranks come to share them. */
#include "mpi/io/file.h"
#include "runtime/memory.h"

#include <errno.h>
#include <stdio.h>

static const int classes_of_errno[] = {
    [ENOENT] = MPI_ERR_NO_SUCH_FILE, [EEXIST] = MPI_ERR_FILE_EXISTS,
    [EACCES] = MPI_ERR_ACCESS,       [EPERM] = MPI_ERR_ACCESS,
    [EROFS] = MPI_ERR_READ_ONLY,     [ENOSPC] = MPI_ERR_NO_SPACE,
    [EDQUOT] = MPI_ERR_QUOTA,        [EBUSY] = MPI_ERR_FILE_IN_USE,
    [ETXTBSY] = MPI_ERR_FILE_IN_USE, [EISDIR] = MPI_ERR_BAD_FILE,
    [ELOOP] = MPI_ERR_BAD_FILE,      [ENAMETOOLONG] = MPI_ERR_BAD_FILE,
    [ENOTDIR] = MPI_ERR_BAD_FILE};

bool weft_check_system(bool succeeded, const char *action, const char *path)
{
    int number = errno;
    int class = (size_t)number < weft_countof(classes_of_errno) ? classes_of_errno[number] : 0;
    return weft_require(succeeded, class ? class : MPI_ERR_IO, "cannot %s '%.300s': %s.", action,
                        path, strerror(number));
}

bool weft_check_all(const struct weft_comm *comm, bool passed)
{
    int first = passed ? comm->size : comm->rank, class = weft_recorded_class();
    struct weft_buffer number = weft_numbers(&first, 1, MPI_INT);
    char reason[MPI_MAX_ERROR_STRING] = "";
    if (!passed)
        (void)snprintf(reason, sizeof reason, "%s", weft_reason());
    weft_allreduce(comm->team, number, number, WEFT_OP_MIN, WEFT_ELEMENT_INT32);
    if (first == comm->size)
        return true;
    weft_bcast(comm->team, weft_numbers(&class, 1, MPI_INT), first, NULL);
    weft_bcast(comm->team, weft_plain_buffer(reason, sizeof reason), first, NULL);
    if (first == comm->rank)
        return weft_misuse(class, "%s", reason);
    return weft_misuse(class, "on rank %d of the file, %s", first, reason);
}

bool weft_check_same(const struct weft_comm *comm, int64_t value, const char *what)
{
    int64_t extremes[] = {value, ~value};
    struct weft_buffer both = weft_numbers(extremes, 2, MPI_INT64_T);
    weft_allreduce(comm->team, both, both, WEFT_OP_MAX, WEFT_ELEMENT_INT64);
    return weft_require(extremes[0] == ~extremes[1], MPI_ERR_NOT_SAME,
                        "the ranks give different values for %s.", what);
}
