/* Opening and closing the engine. */
#include "transports/engine/engine.h"

#include "runtime/job.h"
#include "transports/engine/lock.h"
#include "transports/engine/node.h"
#include "transports/engine/paths.h"
#include "transports/engine/progress.h"
#include "transports/engine/receive.h"
#include "transports/engine/stall.h"
#include "transports/engine/transfer.h"

#include <unistd.h>

static const atomic_uint no_sleepers;
struct weft_node weft_node = {.sleepers = &no_sleepers};
bool weft_engine_closing;

weft_status weft_engine_open(void)
{
    weft_status status = weft_job_join();
    if (status == WEFT_OK)
        status = weft_progress_open();
    if (status == WEFT_OK)
        status = weft_lock_open();
    if (status != WEFT_OK)
        return status;
    weft_node.crowded = weft_job.local_size > sysconf(_SC_NPROCESSORS_ONLN);
    weft_stall_open();
    weft_peers_open();
    return weft_paths_open();
}

static void send_signal(int rank)
{
    struct weft_op op;
    struct weft_buffer nothing = {0};
    weft_send_start(&op, rank, (struct weft_envelope){WEFT_CLOSING_CONTEXT, weft_job.rank, 0}, 0,
                    &nothing, WEFT_SEND_ATTENDED);
    weft_wait(&op);
}

static void await_signal(int rank)
{
    struct weft_op op;
    struct weft_buffer nothing = {0};
    weft_recv_start(&op, (struct weft_envelope){WEFT_CLOSING_CONTEXT, rank, 0}, &nothing);
    weft_wait(&op);
}

/* Up a tree and down again, so that few ranks meet for the first time only to say goodbye. */
static void meet_all_ranks(void)
{
    enum { FAN = 4 };
    int parent = (weft_job.rank - 1) / FAN;
    int first = FAN * weft_job.rank + 1;
    for (int child = first; child < first + FAN && child < weft_job.size; child++)
        await_signal(child);
    if (weft_job.rank > 0) {
        send_signal(parent);
        await_signal(parent);
    }
    for (int child = first; child < first + FAN && child < weft_job.size; child++)
        send_signal(child);
}

void weft_engine_close(void)
{
    weft_engine_closing = true;
    meet_all_ranks();
    weft_paths_close();
    weft_receive_close();
    weft_transfers_close();
    weft_peers_close();
    weft_lock_close();
    weft_stall_close();
    weft_progress_close();
    weft_job_leave();
}
