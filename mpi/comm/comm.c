/* The life of a communicator, and what may be asked of it. */
#include "mpi/comm/create.h"
#include "mpi/info.h"
#include "runtime/job.h"
#include "runtime/memory.h"
#include "transports/engine/stall.h"

#include <stdio.h>
#include <stdlib.h>

/* A context is the job rank of the process that reserved it, above that process's counter. */
enum { COUNTER_BITS = 42, CHILDREN_AT_ONCE = 64 };
static uint64_t counter;

uint64_t weft_contexts_reserve(uint64_t count)
{
    uint64_t first = (uint64_t)weft_job.rank << COUNTER_BITS | counter;
    counter += count * WEFT_CONTEXTS;
    if (counter >> COUNTER_BITS != 0)
        weft_die(1, "this process has made more communicators than it can number.");
    return first;
}

uint64_t weft_context_for_child(struct weft_comm *parent)
{
    if (parent->contexts_left == 0) {
        uint64_t ours = parent->rank == 0 ? weft_contexts_reserve(CHILDREN_AT_ONCE) : 0;
        uint64_t theirs = UINT64_MAX;
        weft_bcast(parent->team, weft_numbers(&ours, 1, MPI_UINT64_T), 0, NULL);
        if (parent->remote_group != NULL)
            weft_swap_sides(parent->team, weft_numbers(&ours, 1, MPI_UINT64_T),
                            weft_numbers(&theirs, 1, MPI_UINT64_T), NULL);
        parent->next_context = weft_min(ours, theirs);
        parent->contexts_left = CHILDREN_AT_ONCE;
    }
    parent->contexts_left--;
    parent->next_context += WEFT_CONTEXTS;
    return parent->next_context - WEFT_CONTEXTS;
}

struct weft_comm *weft_comm_create(const struct weft_comm *parent, struct weft_group *group,
                                   struct weft_group *remote_group)
{
    const struct weft_group *peers = remote_group ? remote_group : group;
    struct weft_comm *comm = weft_alloc(sizeof *comm);
    *comm = (struct weft_comm){.object = {.kind = WEFT_COMM, .references = 1},
                               .peers = peers->job_ranks,
                               .peer_count = peers->size,
                               .rank = group->rank,
                               .size = group->size,
                               .group = group,
                               .remote_group = remote_group};
    if (parent != NULL)
        weft_object_set_errhandler(&comm->object, parent->object.errhandler);
    return comm;
}

void weft_comm_connect(struct weft_comm *comm, uint64_t context)
{
    comm->context = context;
    comm->team = weft_team_create(context, comm->rank, comm->size, comm->group->job_ranks);
    if (comm->remote_group != NULL)
        weft_team_set_remote(comm->team, comm->peer_count, comm->peers);
}

MPI_Comm weft_comm_publish(struct weft_comm *comm)
{
    comm->object.handle = weft_handle_add(&weft_objects[WEFT_COMM], comm);
    return weft_handle_as(MPI_Comm, comm->object.handle);
}

MPI_Comm weft_comm_derive(const struct weft_comm *parent, uint64_t context,
                          struct weft_group *group, struct weft_group *remote_group,
                          struct weft_topology *topology)
{
    struct weft_comm *comm = weft_comm_create(parent, group, remote_group);
    comm->topology = topology;
    if (comm->rank == MPI_UNDEFINED || comm->peer_count == 0) {
        weft_comm_destroy(comm);
        return MPI_COMM_NULL;
    }
    weft_comm_connect(comm, context);
    return weft_comm_publish(comm);
}

void weft_comm_destroy(struct weft_comm *comm)
{
    if (comm->team != NULL)
        weft_team_release(comm->team);
    if (comm->topology != NULL && --comm->topology->references == 0)
        free(comm->topology);
    weft_group_release(comm->group);
    weft_group_release(comm->remote_group);
    weft_object_close(&comm->object);
    free(comm);
}

static struct weft_comm *open_predefined(uint32_t handle, const char *name, uint64_t context,
                                         int first_rank, int size)
{
    struct weft_group *group = weft_group_begin(size);
    for (int i = 0; i < size; i++)
        weft_group_add(group, first_rank + i);
    struct weft_comm *comm = weft_comm_create(NULL, group, NULL);
    weft_comm_connect(comm, context);
    comm->object.handle = handle;
    comm->object.name = weft_copy_text(name, MPI_MAX_OBJECT_NAME);
    weft_handle_preset(&weft_objects[WEFT_COMM], handle, comm);
    return comm;
}

/* Puts an envelope in the program's terms, for the report of a deadlock. */
static bool explain(struct weft_envelope envelope, struct weft_envelope_facts *facts)
{
    const struct weft_handles *comms = &weft_objects[WEFT_COMM];
    for (uint32_t i = 0; i < comms->count; i++) {
        const struct weft_comm *comm = comms->objects[i];
        if (comm == NULL || comm->team == NULL || envelope.context - comm->context >= WEFT_CONTEXTS)
            continue;
        if (comm->object.name != NULL)
            (void)snprintf(facts->communicator, sizeof facts->communicator, "%s",
                           comm->object.name);
        else
            (void)snprintf(facts->communicator, sizeof facts->communicator,
                           "an unnamed communicator of %d ranks", comm->size);
        facts->is_users = envelope.context == comm->context;
        /* Other messages name their source by its rank in the job. */
        facts->rank = facts->is_users && envelope.source != WEFT_ANY ? comm->peers[envelope.source]
                                                                     : envelope.source;
        return true;
    }
    return false;
}

void weft_comms_open(void)
{
    weft_stall_explain = explain;
    /* Every process reserves alike, so each knows what rank 0 got. */
    weft_contexts_reserve(1 + CHILDREN_AT_ONCE);
    struct weft_comm *world =
        open_predefined(weft_number_of(MPI_COMM_WORLD), "MPI_COMM_WORLD", 0, 0, weft_job.size);
    world->next_context = WEFT_CONTEXTS;
    world->contexts_left = CHILDREN_AT_ONCE;
    open_predefined(weft_number_of(MPI_COMM_SELF), "MPI_COMM_SELF", weft_contexts_reserve(1),
                    weft_job.rank, 1);
}

void weft_comms_close(void)
{
    struct weft_handles *comms = &weft_objects[WEFT_COMM];
    for (uint32_t i = 0; i < comms->count; i++)
        if (comms->objects[i] != NULL)
            weft_comm_release(comms->objects[i]);
    weft_handles_clear(comms);
}

static int free_comm(MPI_Comm *handle, bool synchronizes)
{
    struct weft_comm *comm = NULL;
    if (!weft_check_pointer(handle, "comm") || !weft_check_comm(*handle, &comm) ||
        !weft_require(*handle != MPI_COMM_WORLD && *handle != MPI_COMM_SELF, MPI_ERR_COMM,
                      "a predefined communicator cannot be freed.") ||
        (comm->object.attributes != NULL && !weft_object_delete_attributes(&comm->object)))
        return weft_raise(comm);
    if (synchronizes)
        weft_barrier(comm->team);
    weft_object_hide(&comm->object);
    weft_comm_release(comm);
    *handle = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Comm_free, (MPI_Comm * comm), free_comm(comm, false))
WEFT_FORWARD(MPI_Comm_disconnect, (MPI_Comm * comm), free_comm(comm, true))

WEFT_API(MPI_Comm_get_parent, MPI_Comm *parent)
{
    WEFT_ENTER;
    if (!weft_check_running() || !weft_check_pointer(parent, "parent"))
        return weft_raise(NULL);
    *parent = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

/* A call that tells one thing about a communicator, `self`, which must pass `check`. */
#define QUERY(name, check, Pointer, answer, value)                                                 \
    WEFT_API(name, MPI_Comm comm, Pointer answer)                                                  \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        struct weft_comm *self;                                                                    \
        if (!check(comm, &self) || !weft_check_pointer(answer, #answer))                           \
            return weft_raise(self);                                                               \
        *(answer) = (value);                                                                       \
        return MPI_SUCCESS;                                                                        \
    }

QUERY(MPI_Comm_rank, weft_check_comm, int *, rank, self->rank)
QUERY(MPI_Comm_size, weft_check_comm, int *, size, self->size)
QUERY(MPI_Comm_group, weft_check_comm, MPI_Group *, group, weft_group_handle(self->group))
QUERY(MPI_Comm_test_inter, weft_check_comm, int *, flag, self->remote_group != NULL)
QUERY(MPI_Comm_remote_size, weft_check_intercomm, int *, size, self->peer_count)
QUERY(MPI_Comm_remote_group, weft_check_intercomm, MPI_Group *, group,
      weft_group_handle(self->remote_group))
QUERY(MPI_Topo_test, weft_check_comm, int *, kind,
      self->topology ? self->topology->kind : MPI_UNDEFINED)

static int compare(const struct weft_comm *a, const struct weft_comm *b)
{
    if (a == b)
        return MPI_IDENT;
    if ((a->remote_group == NULL) != (b->remote_group == NULL))
        return MPI_UNEQUAL;
    int local = weft_group_compare(a->group, b->group);
    int remote = a->remote_group ? weft_group_compare(a->remote_group, b->remote_group) : MPI_IDENT;
    int worse = local > remote ? local : remote;
    return worse == MPI_IDENT ? MPI_CONGRUENT : worse;
}

WEFT_API(MPI_Comm_compare, MPI_Comm first, MPI_Comm second, int *result)
{
    WEFT_ENTER;
    struct weft_comm *a, *b;
    if (!weft_check_comm(first, &a) || !weft_check_comm(second, &b))
        return weft_raise(a);
    return weft_answer(a, result, "result", compare(a, b));
}

/* No hint changes what a communicator does, and the standard reports only the hints in use. */
WEFT_API(MPI_Comm_set_info, MPI_Comm comm, MPI_Info info)
{
    WEFT_ENTER;
    struct weft_comm *self;
    return weft_check_comm(comm, &self) && weft_check_ignored_info(info) ? MPI_SUCCESS
                                                                         : weft_raise(self);
}

QUERY(MPI_Comm_get_info, weft_check_comm, MPI_Info *, info, weft_info_handle(weft_info_copy(NULL)))
