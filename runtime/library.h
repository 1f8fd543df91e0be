/* Opens a library at run time, so that one build runs on nodes with and without it:
 *
 *     #define VERBS_FUNCTIONS(X) X(ibv_open_device) X(ibv_close_device)
 *     static struct { VERBS_FUNCTIONS(WEFT_LIBRARY_POINTER) } verbs;
 *     weft_library_open("libibverbs.so.1", RTLD_LOCAL, VERBS_FUNCTIONS(WEFT_LIBRARY_NAME), &verbs);
 */
#ifndef WEFT_RUNTIME_LIBRARY_H
#define WEFT_RUNTIME_LIBRARY_H

#include "runtime/status.h"

#include <dlfcn.h>

#define WEFT_LIBRARY_POINTER(function) __typeof__(function) *(function);
#define WEFT_LIBRARY_NAME(function) #function "\0"

/* WEFT_ABSENT if the library is not installed; WEFT_FAILED if it lacks a function. The library
 * stays loaded. `scope` is RTLD_LOCAL, or RTLD_GLOBAL if its plugins need its symbols. */
weft_status weft_library_open(const char *soname, int scope, const char *names, void *table);

#endif
