/* The one table of calls that prebuilt programs import and Weft lacks. They exist so that those
 * programs load, are not declared in mpi.h, and fail through the default error handler. */
#include "mpi/error.h"

#define UNSUPPORTED(name, why) WEFT_FORWARD(name, (void), refuse(#name, why))

static int refuse(const char *name, const char *why)
{
    weft_record_error(MPI_ERR_UNSUPPORTED_OPERATION, "Weft does not support %s: %s.", name, why);
    return weft_raise(NULL);
}

#define ONE_JOB "all processes start together. Start every program with 'mpirun A : B'"
#define HOST_ONLY "it has no GPU streams. Use the call without _enqueue, on host memory"
#define BUILT_IN_FORMS "use the representation \"native\" or \"external32\""

UNSUPPORTED(MPI_Close_port, ONE_JOB)
UNSUPPORTED(MPI_Comm_accept, ONE_JOB)
UNSUPPORTED(MPI_Comm_connect, ONE_JOB)
UNSUPPORTED(MPI_Comm_join, ONE_JOB)
UNSUPPORTED(MPI_Comm_spawn, ONE_JOB)
UNSUPPORTED(MPI_Comm_spawn_multiple, ONE_JOB)
UNSUPPORTED(MPI_Lookup_name, ONE_JOB)
UNSUPPORTED(MPI_Open_port, ONE_JOB)
UNSUPPORTED(MPI_Publish_name, ONE_JOB)
UNSUPPORTED(MPI_Unpublish_name, ONE_JOB)
UNSUPPORTED(MPI_Register_datarep, BUILT_IN_FORMS)
UNSUPPORTED(MPI_Register_datarep_c, BUILT_IN_FORMS)
UNSUPPORTED(MPIX_Irecv_enqueue, HOST_ONLY)
UNSUPPORTED(MPIX_Isend_enqueue, HOST_ONLY)
UNSUPPORTED(MPIX_Waitall_enqueue, HOST_ONLY)
