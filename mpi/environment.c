/* Versions, names, clocks and memory. */
#include "mpi/info.h"
#include "runtime/clock.h"
#include "runtime/job.h"
#include "runtime/memory.h"

#include <stdlib.h>

#ifndef MPI_ABI
static int markers[3];
int *const MPI_UNWEIGHTED = &markers[0];
int *const MPI_WEIGHTS_EMPTY = &markers[1];
MPI_Fint *MPI_F_STATUS_IGNORE = &markers[2];
MPI_Fint *MPI_F_STATUSES_IGNORE = &markers[2];
#endif

static int give_version(int *major, int *minor, int major_value, int minor_value)
{
    if (!weft_check_pointer(major, "version") || !weft_check_pointer(minor, "subversion"))
        return weft_raise(NULL);
    *major = major_value;
    *minor = minor_value;
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Get_version, (int *version, int *subversion),
             give_version(version, subversion, MPI_VERSION, MPI_SUBVERSION))
WEFT_FORWARD(MPI_Abi_get_version, (int *version, int *subversion),
             give_version(version, subversion, WEFT_ABI(-1, MPI_ABI_VERSION),
                          WEFT_ABI(-1, MPI_ABI_SUBVERSION)))

WEFT_API(MPI_Abi_get_info, MPI_Info *info)
{
    WEFT_ENTER;
    _Static_assert(sizeof(MPI_Aint) == 8 && sizeof(MPI_Count) == 8 && sizeof(MPI_Offset) == 8,
                   "Weft needs a 64-bit host");
    if (!weft_check_pointer(info, "info"))
        return weft_raise(NULL);
    struct weft_info *sizes = weft_info_copy(NULL);
    weft_info_set(sizes, "mpi_aint_size", "8");
    weft_info_set(sizes, "mpi_count_size", "8");
    weft_info_set(sizes, "mpi_offset_size", "8");
    *info = weft_info_handle(sizes);
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Get_library_version, (char *version, int *length),
             weft_answer_text(NULL, version, length, MPI_MAX_LIBRARY_VERSION_STRING,
                              PACKAGE_STRING WEFT_ABI(" (MPICH ABI)", " (standard ABI)")))

WEFT_API(MPI_Get_processor_name, char *name, int *length)
{
    WEFT_ENTER;
    if (!weft_check_running())
        return weft_raise(NULL);
    return weft_answer_text(NULL, name, length, MPI_MAX_PROCESSOR_NAME, weft_job.host);
}

WEFT_API_RETURNING(double, MPI_Wtime, (void))
{
    return (double)(int64_t)weft_now_ns() * 1e-9;
}

WEFT_API_RETURNING(double, MPI_Wtick, (void))
{
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC, &tick);
    return (double)tick.tv_sec + (double)tick.tv_nsec * 1e-9;
}

WEFT_API(MPI_Alloc_mem, MPI_Aint size, MPI_Info info, void *address)
{
    WEFT_ENTER;
    enum { LINE = 64, PAGE = 4096 };
    struct weft_info *hints;
    if (!weft_check_info(info, &hints) || !weft_check_pointer(address, "address") ||
        !weft_require(size >= 0, MPI_ERR_ARG, "the size %ld is negative.", size))
        return weft_raise(NULL);
    const char *hint = weft_info_get(hints, "mpi_minimum_memory_alignment");
    size_t alignment = weft_max(size < PAGE ? LINE : PAGE, hint ? strtoul(hint, NULL, 10) : 0);
    if (!weft_require((alignment & (alignment - 1)) == 0, MPI_ERR_INFO_VALUE,
                      "the alignment %zu is not a power of two.", alignment) ||
        !weft_require(posix_memalign(address, alignment, weft_max((size_t)size, 1)) == 0,
                      MPI_ERR_NO_MEM, "there is no memory for %ld bytes.", size))
        return weft_raise(NULL);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Free_mem, void *address)
{
    free(address);
    return MPI_SUCCESS;
}

/* Only a profiling library gives this a meaning. */
WEFT_API(MPI_Pcontrol, WEFT_UNUSED int level, ...)
{
    return MPI_SUCCESS;
}
