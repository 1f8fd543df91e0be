/* Tells mpirun, when it asks, whether this rank is blocked and on what. From the answers of all
 * ranks it finds deadlocks. Nothing here runs until a rank is about to sleep or has been asked. */
#ifndef WEFT_ENGINE_STALL_H
#define WEFT_ENGINE_STALL_H

#include "transports/engine/engine.h"

/* Between weft_progress_open and weft_progress_close. */
void weft_stall_open(void);
void weft_stall_close(void);

/* Comes just before a sleep, after a round of progress that found nothing and left the wait
 * unsatisfied. `since_ns` must change with every new wait and whenever progress finds work.
 * `op` is what weft_wait was given, or NULL. */
void weft_stall_idle(uint64_t since_ns, const struct weft_op *op);

/* What the layer above knows of an envelope. */
struct weft_envelope_facts {
    char communicator[80]; /* "MPI_COMM_WORLD", "an unnamed communicator of 4 ranks" */
    int rank;              /* the job's number for the source; WEFT_ANY for a wildcard */
    bool is_users;         /* a point-to-point message, not the inside of a collective */
};

/* Set by that layer; false if the context is not known here. */
extern bool (*weft_stall_explain)(struct weft_envelope envelope, struct weft_envelope_facts *facts);

/* Of the paths between nodes: totals, in any one unit, of the frames that this rank has handed to
 * them and has been handed. False while anything else is under way that could wake a rank. */
bool weft_paths_traffic(uint64_t *sent, uint64_t *received);

#endif
