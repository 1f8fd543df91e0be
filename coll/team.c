#include "coll/board.h"
#include "coll/crew.h"
#include "runtime/job.h"
#include "runtime/memory.h"
#include "transports/engine/node.h"

#include <stdlib.h>
#include <string.h>

static void form_crew(struct weft_crew *crew, int rank, int size, const int *members)
{
    crew->rank = rank;
    crew->size = size;
    crew->tree = weft_tree_of(rank < 0 ? 0 : rank, size);
    crew->calls_before_board = WEFT_CALLS_BEFORE_BOARD;
    if (!members)
        return;
    crew->first = members[0];
    for (int i = 1; i < size; i++) {
        if (members[i] != crew->first + i) {
            size_t bytes = (size_t)size * sizeof *members;
            crew->members = memcpy(weft_alloc(bytes), members, bytes);
            return;
        }
    }
}

static void disband(struct weft_crew *crew)
{
    if (crew->board)
        weft_board_leave(crew->board);
    free(crew->members);
}

struct weft_team *weft_team_create(uint64_t context, int rank, int size, const int *members)
{
    struct weft_team *team = weft_alloc_zeroed(1, sizeof *team);
    team->context = context | WEFT_TEAM_CONTEXT;
    team->references = 1;
    weft_list_init(&team->queue);
    form_crew(&team->all, rank, size, members);
    return team;
}

void weft_team_set_remote(struct weft_team *team, int size, const int *members)
{
    form_crew(&team->remote, -1, size, members);
}

void weft_team_release(struct weft_team *team)
{
    if (--team->references)
        return;
    struct weft_layers *layers = team->all.layers;
    if (layers) {
        disband(&layers->node);
        disband(&layers->leaders);
        free(layers);
    }
    disband(&team->all);
    disband(&team->remote);
    free(team);
}

static int node_of(const struct weft_crew *crew, int member)
{
    return weft_job.node_of[weft_job_rank_of(crew, member)];
}

static void place_on_one_node(struct weft_crew *crew)
{
    crew->local = weft_node.shares_memory;
    crew->crowded = crew->local && weft_node.crowded;
}

static void place_on_nodes(struct weft_crew *all)
{
    size_t most_nodes = weft_min((size_t)all->size, (size_t)weft_job.node_count);
    struct weft_layers *layers =
        weft_alloc_zeroed(1, sizeof *layers + (most_nodes + 1) * sizeof *layers->starts);
    bool *seen = weft_alloc_zeroed((size_t)weft_job.node_count, sizeof *seen);
    int *leaders = weft_alloc(most_nodes * sizeof *leaders);
    int *mates = weft_alloc((size_t)weft_job.local_size * sizeof *mates);
    int own_node = node_of(all, all->rank), nodes = 0, mate_count = 0, own_seat = 0;

    layers->in_order = true;
    for (int member = 0; member < all->size; member++) {
        int node = node_of(all, member);
        if (!seen[node]) {
            seen[node] = true;
            if (node == own_node)
                layers->own_node = nodes;
            layers->starts[nodes] = member;
            leaders[nodes++] = weft_job_rank_of(all, member);
        } else if (node != node_of(all, member - 1)) {
            layers->in_order = false;
        }
        if (member == all->rank)
            own_seat = mate_count;
        if (node == own_node)
            mates[mate_count++] = weft_job_rank_of(all, member);
    }
    layers->starts[nodes] = all->size;

    if (nodes > 1 && nodes < all->size) {
        form_crew(&layers->node, own_seat, mate_count, mates);
        place_on_one_node(&layers->node);
        form_crew(&layers->leaders, own_seat ? -1 : layers->own_node, nodes, leaders);
        all->layers = layers;
    } else {
        if (nodes == 1)
            place_on_one_node(all);
        free(layers);
    }
    free(mates);
    free(leaders);
    free(seen);
}

void weft_team_place(struct weft_team *team)
{
    team->placed = true;
    if (weft_job.node_count > 1)
        place_on_nodes(&team->all);
    else
        place_on_one_node(&team->all);
}

struct weft_seat weft_seat_of(const struct weft_crew *crew, int member)
{
    const struct weft_layers *layers = crew->layers;
    struct weft_seat seat = {0, -1};
    while (node_of(&layers->leaders, seat.node) != node_of(crew, member))
        seat.node++;
    if (seat.node == layers->own_node) {
        do
            seat.rank++;
        while (weft_job_rank_of(&layers->node, seat.rank) != weft_job_rank_of(crew, member));
    }
    return seat;
}
