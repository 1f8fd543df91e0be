/* The target's side of accesses by ranks that do not have its memory mapped. */
#ifndef WEFT_MPI_RMA_SERVE_H
#define WEFT_MPI_RMA_SERVE_H

#include "mpi/rma/window.h"

void weft_serve_open(struct weft_window *window);

/* Once every origin has had all its replies. */
void weft_serve_close(struct weft_window *window);

#endif
