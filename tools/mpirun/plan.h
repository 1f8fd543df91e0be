/* All that an agent needs to know of the job. The root makes it, and every agent gets a copy. */
#ifndef WEFT_MPIRUN_PLAN_H
#define WEFT_MPIRUN_PLAN_H

#include "tools/mpirun/buffer.h"
#include "tools/mpirun/hosts.h"

/* What a rank is bound to, and in which order a host's ranks take their places. */
enum binding { BIND_SHARE, BIND_NONE, BIND_THREAD, BIND_CORE, BIND_NUMA, BIND_SOCKET };
enum mapping { MAP_SLOT, MAP_NODE, MAP_CORE, MAP_NUMA, MAP_SOCKET };

/* One part of "A : B". */
struct program {
    int ranks;
    char *directory;
    struct words arguments;
    struct words variables; /* NAME=VALUE, or NAME to unset */
    struct hosts hosts;     /* from the command line; agents do not get them */
};

struct plan {
    int size;
    int *host_of;       /* by rank */
    struct words hosts; /* the first is mpirun's own, and the only one that may have no ranks */
    int program_count;
    struct program *programs;
    int binding, mapping;
    struct words variables;    /* of every program, before its own */
    char *directory;           /* mpirun's own */
    struct words environment;  /* the part of mpirun's that holds on other hosts */
    struct words remote_shell; /* the command that comes before a host's name */
    int uses_srun;
    char *agent; /* the path of mpirun */
};

extern struct plan plan;

/* The host of this process, as an index into plan.hosts. */
extern int this_host;

int plan_program_of(int rank);
int plan_ranks_on(int host);

/* The name of a rank's host. */
const char *plan_host_name(int rank);

void plan_encode(struct buffer *bytes);
bool plan_decode(const char *data, size_t bytes);

#endif
