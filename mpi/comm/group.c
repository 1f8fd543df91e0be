/* Groups. Each handle that the program gets holds one reference. */
#include "mpi/comm/group.h"

#include "runtime/job.h"
#include "runtime/memory.h"

#include <stdlib.h>

static struct weft_handles groups = {.first = WEFT_FIRST_GROUP + 1};
static struct weft_group empty = {.references = 1, .rank = MPI_UNDEFINED};

struct weft_group *weft_group_begin(int most)
{
    struct weft_group *group = weft_alloc(sizeof *group + (size_t)most * sizeof(int));
    *group = (struct weft_group){.references = 1, .rank = MPI_UNDEFINED};
    return group;
}

void weft_group_add(struct weft_group *group, int job_rank)
{
    if (job_rank == weft_job.rank)
        group->rank = group->size;
    group->job_ranks[group->size++] = job_rank;
}

void weft_group_add_all(struct weft_group *group, int count, const int *job_ranks)
{
    for (int i = 0; i < count; i++)
        weft_group_add(group, job_ranks[i]);
}

void weft_group_release(struct weft_group *group)
{
    if (group != NULL && --group->references == 0 && group != &empty)
        free(group);
}

bool weft_check_group(MPI_Group handle, struct weft_group **group)
{
    *group = handle == MPI_GROUP_EMPTY ? &empty : weft_handle_find(&groups, weft_number_of(handle));
    return weft_check_handle(*group != NULL, MPI_ERR_GROUP, "group", handle, MPI_GROUP_NULL);
}

MPI_Group weft_group_handle(struct weft_group *group)
{
    if (group->size == 0)
        return MPI_GROUP_EMPTY;
    return weft_handle_as(MPI_Group, weft_handle_add(&groups, weft_group_retain(group)));
}

int *weft_group_translate(const struct weft_group *from, const struct weft_group *to)
{
    int *ranks = weft_alloc_zeroed((size_t)from->size + (size_t)weft_job.size, sizeof(int));
    int *rank_after = ranks + from->size; /* by job rank; 0 for one that is not in `to` */
    for (int i = 0; i < to->size; i++)
        rank_after[to->job_ranks[i]] = i + 1;
    for (int i = 0; i < from->size; i++) {
        int after = rank_after[from->job_ranks[i]];
        ranks[i] = after > 0 ? after - 1 : MPI_UNDEFINED;
    }
    return ranks;
}

int weft_group_overlap(const struct weft_group *a, const struct weft_group *b)
{
    int *ranks = weft_group_translate(a, b), common = 0;
    for (int i = 0; i < a->size; i++)
        common += ranks[i] != MPI_UNDEFINED;
    free(ranks);
    return common;
}

int weft_group_compare(const struct weft_group *a, const struct weft_group *b)
{
    if (a->size != b->size)
        return MPI_UNEQUAL;
    if (memcmp(a->job_ranks, b->job_ranks, (size_t)a->size * sizeof(int)) == 0)
        return MPI_IDENT;
    return weft_group_overlap(a, b) == a->size ? MPI_SIMILAR : MPI_UNEQUAL;
}

static bool check_member(const struct weft_group *group, long rank)
{
    return weft_require(rank >= 0 && rank < group->size, MPI_ERR_RANK,
                        "there is no rank %ld in a group of %d.", rank, group->size);
}

WEFT_API(MPI_Group_size, MPI_Group group, int *size)
{
    WEFT_ENTER;
    struct weft_group *self;
    if (!weft_check_group(group, &self))
        return weft_raise(NULL);
    return weft_answer(NULL, size, "size", self->size);
}

WEFT_API(MPI_Group_rank, MPI_Group group, int *rank)
{
    WEFT_ENTER;
    struct weft_group *self;
    if (!weft_check_group(group, &self))
        return weft_raise(NULL);
    return weft_answer(NULL, rank, "rank", self->rank);
}

WEFT_API(MPI_Group_compare, MPI_Group first, MPI_Group second, int *result)
{
    WEFT_ENTER;
    struct weft_group *a, *b;
    if (!weft_check_group(first, &a) || !weft_check_group(second, &b))
        return weft_raise(NULL);
    return weft_answer(NULL, result, "result", weft_group_compare(a, b));
}

WEFT_API(MPI_Group_translate_ranks, MPI_Group first, int count, const int ranks[], MPI_Group second,
         int translated[])
{
    WEFT_ENTER;
    struct weft_group *from, *to;
    if (!weft_check_group(first, &from) || !weft_check_group(second, &to) ||
        !weft_check_array(ranks, count, "ranks1") || !weft_check_array(translated, count, "ranks2"))
        return weft_raise(NULL);
    for (int i = 0; i < count; i++)
        if (ranks[i] != MPI_PROC_NULL && !check_member(from, ranks[i]))
            return weft_raise(NULL);
    int *all = weft_group_translate(from, to);
    for (int i = 0; i < count; i++)
        translated[i] = ranks[i] == MPI_PROC_NULL ? MPI_PROC_NULL : all[ranks[i]];
    free(all);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Group_free, MPI_Group *group)
{
    WEFT_ENTER;
    struct weft_group *self;
    if (!weft_check_pointer(group, "group") || !weft_check_group(*group, &self))
        return weft_raise(NULL);
    if (*group != MPI_GROUP_EMPTY) {
        weft_handle_remove(&groups, weft_number_of(*group));
        weft_group_release(self);
    }
    *group = MPI_GROUP_NULL;
    return MPI_SUCCESS;
}

enum combination { UNION, INTERSECTION, DIFFERENCE };

static int combine(enum combination how, MPI_Group first, MPI_Group second, MPI_Group *result)
{
    struct weft_group *a, *b;
    if (!weft_check_group(first, &a) || !weft_check_group(second, &b) ||
        !weft_check_pointer(result, "newgroup"))
        return weft_raise(NULL);
    struct weft_group *group = weft_group_begin(a->size + b->size);
    if (how == UNION)
        weft_group_add_all(group, a->size, a->job_ranks);
    /* A union goes on with the difference the other way round. */
    const struct weft_group *from = how == UNION ? b : a;
    int *in_other = weft_group_translate(from, how == UNION ? a : b);
    for (int i = 0; i < from->size; i++)
        if ((in_other[i] != MPI_UNDEFINED) == (how == INTERSECTION))
            weft_group_add(group, from->job_ranks[i]);
    free(in_other);
    *result = weft_group_handle(group);
    weft_group_release(group);
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Group_union, (MPI_Group first, MPI_Group second, MPI_Group *result),
             combine(UNION, first, second, result))
WEFT_FORWARD(MPI_Group_intersection, (MPI_Group first, MPI_Group second, MPI_Group *result),
             combine(INTERSECTION, first, second, result))
WEFT_FORWARD(MPI_Group_difference, (MPI_Group first, MPI_Group second, MPI_Group *result),
             combine(DIFFERENCE, first, second, result))

/* Adds the members from `first` to `last`, none of which may be listed already. */
static bool list_range(const struct weft_group *from, int first, int last, int stride, bool *listed,
                       struct weft_group *to)
{
    if (!weft_require(stride > 0 ? first <= last : stride < 0 && first >= last, MPI_ERR_ARG,
                      "a stride of %d does not lead from %d to %d.", stride, first, last))
        return false;
    for (long rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride) {
        if (!check_member(from, rank) ||
            !weft_require(!listed[rank], MPI_ERR_RANK, "the rank %ld is listed twice.", rank))
            return false;
        listed[rank] = true;
        weft_group_add(to, from->job_ranks[rank]);
    }
    return true;
}

/* Takes either `ranks` or `ranges`. */
static int select_members(MPI_Group handle, int count, const int *ranks, int ranges[][3],
                          bool excludes, MPI_Group *result)
{
    struct weft_group *from;
    if (!weft_check_group(handle, &from) || !weft_check_pointer(result, "newgroup") ||
        !weft_check_array(ranks ? (const void *)ranks : ranges, count, "ranks"))
        return weft_raise(NULL);
    bool *listed = weft_alloc_zeroed((size_t)from->size + 1, sizeof *listed), valid = true;
    struct weft_group *group = weft_group_begin(from->size);
    for (int i = 0; valid && i < count; i++)
        valid = ranks ? list_range(from, ranks[i], ranks[i], 1, listed, group)
                      : list_range(from, ranges[i][0], ranges[i][1], ranges[i][2], listed, group);
    if (excludes) {
        group->size = 0;
        group->rank = MPI_UNDEFINED;
        for (int i = 0; i < from->size; i++)
            if (!listed[i])
                weft_group_add(group, from->job_ranks[i]);
    }
    if (valid)
        *result = weft_group_handle(group);
    weft_group_release(group);
    free(listed);
    return valid ? MPI_SUCCESS : weft_raise(NULL);
}

WEFT_FORWARD(MPI_Group_incl, (MPI_Group group, int count, const int ranks[], MPI_Group *result),
             select_members(group, count, ranks, NULL, false, result))
WEFT_FORWARD(MPI_Group_excl, (MPI_Group group, int count, const int ranks[], MPI_Group *result),
             select_members(group, count, ranks, NULL, true, result))
WEFT_FORWARD(MPI_Group_range_incl, (MPI_Group group, int count, int ranges[][3], MPI_Group *result),
             select_members(group, count, NULL, ranges, false, result))
WEFT_FORWARD(MPI_Group_range_excl, (MPI_Group group, int count, int ranges[][3], MPI_Group *result),
             select_members(group, count, NULL, ranges, true, result))
