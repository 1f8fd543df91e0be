/* Which of mpirun's CPUs each rank of this host gets. */
#ifndef WEFT_MPIRUN_BINDING_H
#define WEFT_MPIRUN_BINDING_H

int binding_count_cores(void);

void binding_prepare(int ranks);

/* Binds the calling process. */
void binding_apply(int local_rank);

/* "cpus 0-3" or "unbound", to be freed. */
char *binding_describe(int local_rank);

#endif
