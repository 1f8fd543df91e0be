/* Info objects: ordered lists of keys and values. */
#ifndef WEFT_MPI_INFO_H
#define WEFT_MPI_INFO_H

#include "mpi/error.h"

struct weft_info;

/* MPI_INFO_NULL passes, and gives NULL, which the functions below read as an empty list. */
bool weft_check_info(MPI_Info handle, struct weft_info **info);

/* The same, for a call that heeds no hint. */
bool weft_check_ignored_info(MPI_Info handle);

/* NULL if the key is not set. */
const char *weft_info_get(const struct weft_info *info, const char *key);

/* A new object, for the user to free. */
struct weft_info *weft_info_copy(const struct weft_info *info);
void weft_info_set(struct weft_info *info, const char *key, const char *value);
MPI_Info weft_info_handle(const struct weft_info *info);

#endif
