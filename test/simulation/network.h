/* Runs the real collective code of every rank of a job in one process, over a modelled network. */
#ifndef WEFT_TEST_SIMULATION_NETWORK_H
#define WEFT_TEST_SIMULATION_NETWORK_H

#include "coll/collective.h"

/* A message costs its sender and its receiver `overhead` each, and arrives `latency` after its last
 * byte has left. A rank sends one message at a time, and receives one at a time. */
struct link {
    double latency_us, overhead_us, bytes_per_us;
};

struct machine {
    int ranks;
    const int *node_of;
    struct link between_nodes, in_node;
    bool crowded;
    bool carries_data; /* without, ranks may share their buffers */
};

/* Each is the most over all ranks. */
struct cost {
    int rounds; /* the longest chain of messages */
    size_t bytes;
    double microseconds;
};

/* `parts` has each rank's description. Fails the test on a hang or a stray message. */
struct cost simulate(const struct machine *machine, const struct weft_collective *parts);

#endif
