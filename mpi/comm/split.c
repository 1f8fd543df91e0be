/* Communicators made of some members of another, and intercommunicators. */
#include "mpi/comm/create.h"
#include "mpi/info.h"
#include "runtime/job.h"
#include "runtime/memory.h"
#include "transports/engine/node.h"

#include <stdlib.h>

struct choice {
    int color, key;
};

static int by_key(const void *left, const void *right, void *choices)
{
    int a = *(const int *)left, b = *(const int *)right;
    int a_key = ((struct choice *)choices)[a].key, b_key = ((struct choice *)choices)[b].key;
    return a_key != b_key ? (a_key > b_key) - (a_key < b_key) : a - b;
}

/* The members that chose this color, ordered by key and then by rank. */
static struct weft_group *group_of(const struct weft_group *all, struct choice *choices, int color)
{
    int count = 0;
    for (int i = 0; color != MPI_UNDEFINED && i < all->size; i++)
        count += choices[i].color == color;
    struct weft_group *group = weft_group_begin(count);
    int *ranks = group->job_ranks; /* holds old ranks until each is replaced */
    for (int i = 0, next = 0; next < count; i++)
        if (choices[i].color == color)
            ranks[next++] = i;
    qsort_r(ranks, (size_t)count, sizeof *ranks, by_key, choices);
    for (int i = 0; i < count; i++)
        weft_group_add(group, all->job_ranks[ranks[i]]);
    return group;
}

static MPI_Comm split(struct weft_comm *comm, struct choice mine)
{
    uint64_t context = weft_context_for_child(comm);
    size_t size = (size_t)comm->size, remote_size = (size_t)comm->peer_count;
    struct choice *ours = weft_alloc((size + remote_size) * sizeof *ours), *theirs = ours + size;
    weft_allgather(comm->team, weft_numbers(&mine, 2, MPI_INT), ours);
    struct weft_group *group = group_of(comm->group, ours, mine.color), *remote_group = NULL;
    if (comm->remote_group != NULL) {
        weft_swap_sides(comm->team, weft_numbers(ours, 2 * size, MPI_INT),
                        weft_numbers(theirs, 2 * remote_size, MPI_INT), NULL);
        remote_group = group_of(comm->remote_group, theirs, mine.color);
    }
    free(ours);
    return weft_comm_derive(comm, context, group, remote_group, NULL);
}

WEFT_API(MPI_Comm_split, MPI_Comm comm, int color, int key, MPI_Comm *result)
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_comm(comm, &self) || !weft_check_pointer(result, "newcomm") ||
        !weft_require(color >= 0 || color == MPI_UNDEFINED, MPI_ERR_ARG,
                      "the color %d is negative, and is not MPI_UNDEFINED.", color))
        return weft_raise(self);
    *result = split(self, (struct choice){color, key});
    return MPI_SUCCESS;
}

/* Shared memory is the one resource by which ranks can be split. */
WEFT_API(MPI_Comm_split_type, MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *result)
{
    WEFT_ENTER;
    struct weft_comm *self;
    struct weft_info *hints;
    bool guided = type == MPI_COMM_TYPE_HW_GUIDED || type == MPI_COMM_TYPE_RESOURCE_GUIDED;
    if (!weft_check_comm(comm, &self) || !weft_check_info(info, &hints) ||
        !weft_check_pointer(result, "newcomm") ||
        !weft_require(guided || type == MPI_COMM_TYPE_SHARED || type == MPI_COMM_TYPE_HW_UNGUIDED ||
                          type == MPI_UNDEFINED,
                      MPI_ERR_ARG, "%d is none of the MPI_COMM_TYPE_ values.", type))
        return weft_raise(self);
    const char *resource = guided ? weft_info_get(hints, "mpi_hw_resource_type") : NULL;
    int color = MPI_UNDEFINED;
    if (type == MPI_COMM_TYPE_SHARED || (resource && strcmp(resource, "mpi_shared_memory") == 0))
        color = weft_node.shares_memory ? weft_job.local_ranks[0] : weft_job.rank;
    *result = split(self, (struct choice){color, key});
    return MPI_SUCCESS;
}

static bool check_subgroup(const struct weft_comm *comm, MPI_Group handle,
                           struct weft_group **group)
{
    return weft_check_group(handle, group) &&
           weft_require(*group == comm->group ||
                            weft_group_overlap(*group, comm->group) == (*group)->size,
                        MPI_ERR_GROUP, "the group has members that the communicator lacks.");
}

WEFT_API(MPI_Comm_create, MPI_Comm comm, MPI_Group group, MPI_Comm *result)
{
    WEFT_ENTER;
    struct weft_comm *self;
    struct weft_group *members;
    if (!weft_check_comm(comm, &self) || !check_subgroup(self, group, &members) ||
        !weft_check_pointer(result, "newcomm"))
        return weft_raise(self);
    if (self->remote_group != NULL) {
        int color = members->rank == MPI_UNDEFINED ? MPI_UNDEFINED : 0;
        *result = split(self, (struct choice){color, members->rank});
    } else {
        weft_group_retain(members);
        *result = weft_comm_derive(self, weft_context_for_child(self), members, NULL, NULL);
    }
    return MPI_SUCCESS;
}

/* Messages among only some members of a communicator, apart from the program's own. */
static void send_to(const struct weft_comm *comm, int job_rank, int tag, struct weft_buffer data)
{
    struct weft_op op;
    struct weft_envelope envelope = {comm->context + WEFT_CONTEXT_CREATION, weft_job.rank, tag};
    weft_send_start(&op, job_rank, envelope, 0, &data, WEFT_SEND_ATTENDED);
    weft_wait(&op);
}

static void expect(struct weft_op *op, const struct weft_comm *comm, int job_rank, int tag,
                   struct weft_buffer data)
{
    struct weft_envelope envelope = {comm->context + WEFT_CONTEXT_CREATION, job_rank, tag};
    weft_recv_start(op, envelope, &data);
}

WEFT_API(MPI_Comm_create_group, MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *result)
{
    WEFT_ENTER;
    struct weft_comm *self;
    struct weft_group *members;
    if (!weft_check_intracomm(comm, &self) || !check_subgroup(self, group, &members) ||
        !weft_check_tag(tag) || !weft_check_pointer(result, "newcomm"))
        return weft_raise(self);
    *result = MPI_COMM_NULL;
    if (members->rank == MPI_UNDEFINED)
        return MPI_SUCCESS;

    /* The context goes down a binary tree. */
    weft_group_retain(members);
    int rank = members->rank;
    uint64_t context = rank == 0 ? weft_contexts_reserve(1) : 0;
    struct weft_buffer data = weft_numbers(&context, 1, MPI_UINT64_T);
    if (rank > 0) {
        struct weft_op op;
        expect(&op, self, members->job_ranks[(rank - 1) / 2], tag, data);
        weft_wait(&op);
    }
    for (int child = 2 * rank + 1; child <= 2 * rank + 2 && child < members->size; child++)
        send_to(self, members->job_ranks[child], tag, data);
    *result = weft_comm_derive(self, context, members, NULL, NULL);
    return MPI_SUCCESS;
}

static void swap_with(const struct weft_comm *comm, int job_rank, int tag, struct weft_buffer ours,
                      struct weft_buffer theirs)
{
    struct weft_op op;
    expect(&op, comm, job_rank, tag, theirs);
    send_to(comm, job_rank, tag, ours);
    weft_wait(&op);
}

struct introduction {
    uint64_t context, size;
};

WEFT_API(MPI_Intercomm_create, MPI_Comm local_comm, int local_leader, MPI_Comm peer_comm,
         int remote_leader, int tag, MPI_Comm *result)
{
    WEFT_ENTER;
    struct weft_comm *self, *bridge = NULL;
    if (!weft_check_intracomm(local_comm, &self) || !weft_check_rank(self, local_leader) ||
        !weft_check_pointer(result, "newintercomm") ||
        (self->rank == local_leader &&
         !(weft_check_comm(peer_comm, &bridge) && weft_check_rank(bridge, remote_leader) &&
           weft_check_tag(tag))))
        return weft_raise(self);

    struct introduction other = {0};
    struct weft_buffer about_other = weft_numbers(&other, 2, MPI_UINT64_T);
    if (bridge != NULL) {
        struct introduction own = {weft_contexts_reserve(1), (uint64_t)self->size};
        swap_with(bridge, bridge->peers[remote_leader], tag, weft_numbers(&own, 2, MPI_UINT64_T),
                  about_other);
        other.context = weft_min(own.context, other.context);
    }
    weft_bcast(self->team, about_other, local_leader, NULL);

    struct weft_group *remote = weft_group_begin((int)other.size);
    struct weft_buffer members = weft_numbers(remote->job_ranks, other.size, MPI_INT);
    remote->size = (int)other.size;
    if (bridge != NULL)
        swap_with(bridge, bridge->peers[remote_leader], tag,
                  weft_numbers(self->group->job_ranks, (size_t)self->size, MPI_INT), members);
    weft_bcast(self->team, members, local_leader, NULL);

    if (!weft_require(weft_group_overlap(remote, self->group) == 0, MPI_ERR_COMM,
                      "the two groups have members in common.")) {
        weft_group_release(remote);
        return weft_raise(self);
    }
    *result = weft_comm_derive(self, other.context, weft_group_retain(self->group), remote, NULL);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Intercomm_merge, MPI_Comm comm, int high, MPI_Comm *result)
{
    WEFT_ENTER;
    struct weft_comm *self;
    if (!weft_check_intercomm(comm, &self) || !weft_check_pointer(result, "newintracomm"))
        return weft_raise(self);
    uint64_t context = weft_context_for_child(self);
    bool ours = high != 0, theirs = false;
    weft_swap_sides(self->team, weft_plain_buffer(&ours, 1), weft_plain_buffer(&theirs, 1), NULL);
    bool goes_last = ours != theirs ? ours : self->group->job_ranks[0] > self->peers[0];

    struct weft_group *group = weft_group_begin(self->size + self->peer_count);
    const struct weft_group *sides[] = {self->group, self->remote_group};
    weft_group_add_all(group, sides[goes_last]->size, sides[goes_last]->job_ranks);
    weft_group_add_all(group, sides[!goes_last]->size, sides[!goes_last]->job_ranks);
    *result = weft_comm_derive(self, context, group, NULL, NULL);
    return MPI_SUCCESS;
}
