/* The table of paths, as the engine's core and the tools see it. */
#ifndef WEFT_ENGINE_PATHS_H
#define WEFT_ENGINE_PATHS_H

#include "transports/engine/path.h"

extern const struct weft_path weft_shm_path, weft_psm2_path, weft_verbs_path, weft_rdmacm_path,
    weft_udapl_path, weft_tcp_path;

/* Opens the paths that this job may need, fences, and lets them settle. */
weft_status weft_paths_open(void);

/* Starts the best path to `rank`; weft_peer_attach follows, or the job ends. Call it once. */
void weft_paths_connect(int rank);

extern bool (*weft_paths_progress)(void);

/* As struct weft_path's arm and idle, over all paths. */
int weft_paths_arm(void);
bool weft_paths_idle(void);

/* For when every rank is known to be finalizing. Makes progress until all peers on other nodes
 * have what was sent to them, prints the report if it was asked for, and closes the paths. */
void weft_paths_close(void);

void weft_timers_close(void);

/* What this rank has received from its own node, for the report. */
extern uint64_t weft_shm_bytes;

/* For weft-info; needs no job. Shows each rail of each network path, best path first. A path with
 * none is shown once, as an unusable rail with no name and the reason for a note. */
weft_status weft_paths_survey(void (*show)(const char *path, const struct weft_rail *rail));

#endif
