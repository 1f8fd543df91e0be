/* The inside of a team. Algorithms run over a crew: the whole team, its members on one node, or
 * the first member of each node. */
#ifndef WEFT_COLL_CREW_H
#define WEFT_COLL_CREW_H

#include "coll/team.h"
#include "coll/tree.h"

/* In place of a root, or of some other member. */
enum { WEFT_EVERYONE = -1 };

struct weft_crew {
    int rank, size; /* the rank is -1 for one who is not a member */
    struct weft_tree tree;
    int first;    /* members are consecutive ranks of the job, from this one on... */
    int *members; /* ...unless they are listed here */
    bool local;   /* all share memory */
    bool crowded; /* local, and taking turns on CPUs: each round of waiting costs far more */
    struct weft_layers *layers; /* if it spans nodes, some of which hold several members */
    struct weft_board *board;
    unsigned calls_before_board;
};

struct weft_layers {
    struct weft_crew node, leaders;
    int own_node;
    bool in_order; /* each node's members are consecutive, from starts[node] on */
    int starts[];  /* one more than there are nodes */
};

struct weft_team {
    uint64_t context;
    uint32_t calls;
    unsigned references;
    bool placed; /* `all` knows on which nodes its members are */
    struct weft_crew all, remote;
    struct weft_list queue; /* nonblocking calls of a pair, which take turns at its board */
};

static inline int weft_job_rank_of(const struct weft_crew *crew, int member)
{
    return crew->members ? crew->members[member] : crew->first + member;
}

static inline int32_t weft_next_call_number(struct weft_team *team)
{
    return (int32_t)(team->calls++ & INT32_MAX);
}

void weft_team_place(struct weft_team *team);

/* Where a member of a crew with layers is: its node among the leaders, and its rank in the node's
 * crew, which is -1 unless that node is this one. */
struct weft_seat {
    int node, rank;
};

struct weft_seat weft_seat_of(const struct weft_crew *crew, int member);

#endif
