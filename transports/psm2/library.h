/* libpsm2, opened at run time. */
#ifndef WEFT_PSM2_LIBRARY_H
#define WEFT_PSM2_LIBRARY_H

#include "runtime/library.h"

#include <psm2.h>
#include <psm2_am.h>
#include <psm2_mq.h>
#include <stdatomic.h>

// clang-format off
#define WEFT_PSM2_CALLS(X)                                                                         \
    X(psm2_init) X(psm2_finalize) X(psm2_error_register_handler) X(psm2_error_get_string)          \
    X(psm2_ep_open_opts_get_defaults) X(psm2_ep_open) X(psm2_ep_connect) X(psm2_ep_close)          \
    X(psm2_epaddr_setctxt) X(psm2_epaddr_getctxt) X(psm2_poll) X(psm2_am_register_handlers)        \
    X(psm2_am_get_parameters) X(psm2_am_get_source) X(psm2_am_request_short)                       \
    X(psm2_mq_init) X(psm2_mq_isend) X(psm2_mq_irecv) X(psm2_mq_ipeek) X(psm2_mq_test)
// clang-format on

extern struct weft_psm2_library {
    WEFT_PSM2_CALLS(WEFT_LIBRARY_POINTER)
    /* The library has reported an error, perhaps from its own thread and outside any call. */
    atomic_bool troubled;
} weft_psm2;

/* Loads and starts the library, which reads its environment now. */
weft_status weft_psm2_start(void);

/* The library's own words for its last error, or else for `error`. */
const char *weft_psm2_explain(psm2_error_t error);

#endif
