/* Answers the PMI-1 requests of this host's ranks. Each host keeps a copy of all that was put. */
#ifndef WEFT_MPIRUN_PMI_SERVER_H
#define WEFT_MPIRUN_PMI_SERVER_H

#include "tools/mpirun/rank.h"

void pmi_server_open(struct rank *rank, int fd);

/* Reads the last words of a rank that has ended. */
void pmi_server_close(struct rank *rank);

/* Takes the data of NOTE_RELEASE, and opens the fence. */
void pmi_server_release(const char *data, size_t bytes);

/* Asks each rank where it is. Answers go up as NOTE_ANSWER. */
void pmi_server_ask(int round, bool wants_details);

#endif
