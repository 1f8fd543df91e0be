/* libdat2, opened at run time. */
#ifndef WEFT_UDAPL_LIBRARY_H
#define WEFT_UDAPL_LIBRARY_H

#include "runtime/library.h"

#include <dat2/udat.h>

// clang-format off
#define WEFT_DAT_CALLS(X)                                                                          \
    X(dat_registry_list_providers) X(dat_strerror) X(dat_ia_openv) X(dat_ia_query) X(dat_ia_close) \
    X(dat_pz_create) X(dat_lmr_create) X(dat_lmr_free)                                             \
    X(dat_cno_create) X(dat_cno_modify_agent) X(dat_cno_wait)                                      \
    X(dat_evd_create) X(dat_evd_dequeue) X(dat_evd_enable) X(dat_evd_disable)                      \
    X(dat_psp_create) X(dat_cr_query) X(dat_cr_accept) X(dat_cr_reject)                            \
    X(dat_ep_create) X(dat_ep_connect) X(dat_ep_disconnect) X(dat_ep_free)                         \
    X(dat_ep_post_recv) X(dat_ep_post_send) X(dat_ep_post_rdma_write)
// clang-format on

extern struct weft_dat_library {
    WEFT_DAT_CALLS(WEFT_LIBRARY_POINTER)
} weft_dat;

weft_status weft_dat_load(void);

/* Fails with the call's name and the decoded error, unless `result` is success. */
weft_status weft_dat_check(const char *call, DAT_RETURN result);

#define WEFT_DAT_TRY(call, ...) weft_dat_check(#call, weft_dat.call(__VA_ARGS__))

#endif
