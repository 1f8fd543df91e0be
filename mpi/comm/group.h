/* Groups: immutable lists of the job's ranks, counted by reference. */
#ifndef WEFT_MPI_GROUP_H
#define WEFT_MPI_GROUP_H

#include "mpi/error.h"

struct weft_group {
    size_t references;
    int size;
    int rank; /* this process's, or MPI_UNDEFINED */
    int job_ranks[];
};

/* An empty group with room for so many members, which are added before any other use. */
struct weft_group *weft_group_begin(int most);
void weft_group_add(struct weft_group *group, int job_rank);
void weft_group_add_all(struct weft_group *group, int count, const int *job_ranks);

static inline struct weft_group *weft_group_retain(struct weft_group *group)
{
    group->references++;
    return group;
}

void weft_group_release(struct weft_group *group);

bool weft_check_group(MPI_Group handle, struct weft_group **group);

/* A new handle for the user to free, which holds a reference of its own. */
MPI_Group weft_group_handle(struct weft_group *group);

/* The rank in `to` of each member of `from`, or MPI_UNDEFINED; for the caller to free. */
int *weft_group_translate(const struct weft_group *from, const struct weft_group *to);

/* How many members they have in common. */
int weft_group_overlap(const struct weft_group *a, const struct weft_group *b);

/* MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL. */
int weft_group_compare(const struct weft_group *a, const struct weft_group *b);

#endif
