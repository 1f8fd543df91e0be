/* Starting and ending MPI. */
#include "mpi/comm/comm.h"
#include "mpi/p2p/request.h"
#include "mpi/rma/window.h"
#include "mpi/types/datatype.h"
#include "transports/engine/engine.h"

#include <pthread.h>
#include <stdatomic.h>

static _Atomic enum { NOT_STARTED, RUNNING, FINALIZED } stage;
static int thread_level;
static pthread_t main_thread;

bool weft_check_running(void)
{
    return weft_require(stage == RUNNING, MPI_ERR_OTHER, "%s",
                        stage == NOT_STARTED ? "MPI is not running yet. Call MPI_Init first."
                                             : "MPI_Finalize has already been called.");
}

static int start(int level)
{
    if (!weft_require(stage == NOT_STARTED, MPI_ERR_OTHER,
                      "a process can initialize MPI only once. Ask MPI_Initialized first.") ||
        !weft_require(level == MPI_THREAD_SINGLE || level == MPI_THREAD_FUNNELED ||
                          level == MPI_THREAD_SERIALIZED || level == MPI_THREAD_MULTIPLE,
                      MPI_ERR_ARG, "%d is none of the MPI_THREAD_ levels.", level))
        return weft_raise(NULL);
    thread_level = level;
    main_thread = pthread_self();
    if (level == MPI_THREAD_MULTIPLE)
        weft_lock_enable();

    WEFT_LOCK_SCOPE;
    if (!weft_check_status(weft_engine_open()))
        return weft_raise(NULL);
    weft_datatypes_open();
    weft_comms_open();
    stage = RUNNING;
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Init, (WEFT_UNUSED int *argc, WEFT_UNUSED char ***argv), start(MPI_THREAD_SINGLE))

WEFT_API(MPI_Init_thread, WEFT_UNUSED int *argc, WEFT_UNUSED char ***argv, int required,
         int *provided)
{
    WEFT_ENTER;
    if (provided != NULL)
        *provided = required;
    return start(required);
}

WEFT_API(MPI_Finalize, void)
{
    WEFT_ENTER;
    struct weft_comm *self, *world;
    if (!weft_check_comm(MPI_COMM_SELF, &self) || !weft_check_comm(MPI_COMM_WORLD, &world))
        return weft_raise(NULL);
    /* Libraries clean up in these callbacks, with all of MPI still at hand. */
    int code = MPI_SUCCESS;
    if (!weft_object_delete_attributes(&self->object))
        code = weft_raise(self);
    if (!weft_object_delete_attributes(&world->object))
        code = weft_raise(world);

    weft_current_call = "MPI_Finalize";
    weft_p2p_finalize();
    weft_comms_close();
    weft_windows_close();
    weft_engine_close();
    weft_requests_close();
    weft_datatypes_close();
    stage = FINALIZED;
    return code;
}

/* Takes no lock: another thread may hold it for ever. */
WEFT_API(MPI_Abort, WEFT_UNUSED MPI_Comm comm, int code)
{
    weft_current_call = "MPI_Abort";
    weft_die(code, "the program ended the job with the code %d.", code);
}

/* These two take no lock either, since any thread may call them while another is in MPI_Init. */
WEFT_API(MPI_Initialized, int *flag)
{
    weft_current_call = "MPI_Initialized";
    return weft_answer(NULL, flag, "flag", stage != NOT_STARTED);
}

WEFT_API(MPI_Finalized, int *flag)
{
    weft_current_call = "MPI_Finalized";
    return weft_answer(NULL, flag, "flag", stage == FINALIZED);
}

WEFT_API(MPI_Query_thread, int *provided)
{
    WEFT_ENTER;
    if (!weft_check_running())
        return weft_raise(NULL);
    return weft_answer(NULL, provided, "provided", thread_level);
}

WEFT_API(MPI_Is_thread_main, int *flag)
{
    WEFT_ENTER;
    if (!weft_check_running())
        return weft_raise(NULL);
    return weft_answer(NULL, flag, "flag", pthread_equal(main_thread, pthread_self()) != 0);
}
