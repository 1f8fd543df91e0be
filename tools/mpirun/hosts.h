/* Lists of hosts, as people and schedulers write them. */
#ifndef WEFT_MPIRUN_HOSTS_H
#define WEFT_MPIRUN_HOSTS_H

#include "runtime/status.h"
#include "runtime/table.h"

#include <stdbool.h>

enum { MOST_HOSTS = 1 << 16, MOST_RANKS = 1 << 20 };

/* In order of first mention; a repeated name adds slots. A zeroed list is empty. */
struct hosts {
    struct host {
        char *name; /* lower case, after any "user@" */
        int slots;
        int ranks, number; /* for the planner: dealt so far, and the index in its plan */
    } * items;
    int count;
    struct weft_table index;
};

/* "a,b:4,node[01-16]" */
weft_status hosts_parse_list(struct hosts *hosts, const char *list);

/* The content of a host file; `name` is for messages. */
weft_status hosts_parse_file(struct hosts *hosts, const char *name, const char *text, size_t bytes);
weft_status hosts_read_file(struct hosts *hosts, const char *path);

/* Adds the hosts of the Slurm, PBS or LSF job that this process is in, if any. */
weft_status hosts_read_allocation(struct hosts *hosts);

bool host_is_local(const char *name);

void hosts_free(struct hosts *hosts);

#endif
