/* external32, the standard's portable form of data: big-endian, and of fixed sizes. */
#ifndef WEFT_MPI_EXTERNAL_H
#define WEFT_MPI_EXTERNAL_H

#include "mpi/types/datatype.h"

/* These move whole elements. Encoding is false, as a check, if a value does not fit. */
bool weft_external_encode(const struct weft_buffer *from, const struct weft_datatype *type,
                          void *out);
void weft_external_decode(const struct weft_buffer *to, const struct weft_datatype *type,
                          const void *in);

/* A new reference to the type that is built like this one, but of external32's sizes. */
struct weft_datatype *weft_external_shape(struct weft_datatype *type);

#endif
